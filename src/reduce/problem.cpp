#include "reduce/problem.hpp"

#include <algorithm>
#include <bitset>
#include <span>

#include "ops/recipes.hpp"

namespace samebits {
namespace detail {
namespace {

using AxisSet = std::bitset<kMaxRank>;

AxisSet reduced_axes(const Axes& axes, int rank) {
  if (!axes.list()) return AxisSet{}.set();
  AxisSet set;
  for (const int64_t axis : *axes.list()) {
    const int index = checked_axis(axis, rank);
    if (set[index]) {
      throw std::invalid_argument("axis " + std::to_string(index) + " is repeated in " +
                                  to_string(*axes.list()));
    }
    set.set(index);
  }
  return set;
}

void make_forward(PerAxis<Axis>& axes, Problem& problem) {
  for (Axis& axis : axes) {
    if (axis.in_stride >= 0) continue;
    problem.input += (axis.extent - 1) * axis.in_stride;
    problem.output += (axis.extent - 1) * axis.out_stride;
    axis = {axis.extent, -axis.in_stride, -axis.out_stride};
  }
}

// The inputs have one shape.
void set_geometry(Problem& problem, std::span<const View* const> inputs, AxisSet is_reduced,
                  const View& output) {
  const Dims& shape = inputs[0]->shape;
  const bool keepdims = output.shape.size() == shape.size();
  // The strides of an empty array mean nothing and have not been checked.
  const bool no_input = problem.input_range.begin == problem.input_range.end;
  PerAxis<Axis> kept;
  PerAxis<Axis> reduced;
  int out_axis = output.shape.size();
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (keepdims || !is_reduced[axis]) --out_axis;
    if (shape[axis] == 1) continue;
    Axis own{shape[axis], 0, is_reduced[axis] ? 0 : output.byte_strides[out_axis]};
    for (int i = 0; i < std::ssize(inputs) && !no_input; ++i) {
      own.*kOperandStrides[i] = inputs[i]->byte_strides[axis];
    }
    (is_reduced[axis] ? reduced : kept).push_back(own);
  }
  if (element_count(kept) == 0) kept = {{0, 0, 0}};
  const bool alone = inputs.size() == 1;
  if (alone) make_forward(kept, problem);
  sort_by_memory(kept);
  if (problem.operation.any_order || problem.exact) {
    if (alone) make_forward(reduced, problem);
    sort_by_memory(reduced);
  }
  problem.geometry.kept = merged(kept, "kept");
  problem.geometry.reduced = merged(reduced, "reduced");
}

View checked_mask(const View& mask, const View& input) {
  if (mask.dtype != DType::bool8) {
    throw DTypeError(std::string("where must have the dtype bool, not ") + name_of(mask.dtype));
  }
  return broadcast(mask, input.shape, "where");
}

// With a `factor` of the input's shape, the problem is over their products.
Problem problem_for(const Recipe& recipe, DType requested, const View& input, const View* factor,
                    const Axes& axes, const View& out, DType result, const Options& options) {
  Problem problem;
  problem.input_range = checked_range_of_any_dtype(input, "the input");
  check_output(out, result_shape(input.shape, axes, options.keepdims), result, input.device);
  const ByteRange out_range = checked_range(out, "out");
  check_no_overlap(input, problem.input_range, out, out_range);
  check_order(recipe, options.order);
  problem.family = recipe.family;
  // The tree's sum of integers is exact already.
  problem.exact =
      options.order == Order::exact && (!is_integral(requested) || recipe.result == Result::mean);

  const View* inputs[kMaxOperands] = {&input};
  int count = 1;
  const auto add_operand = [&](const View& view, const char* name, Conversion conversion) {
    if (view.device != input.device) {
      refuse(std::string(name) + " is on the device " + to_string(view.device) +
             " but the input is on " + to_string(input.device));
    }
    check_no_overlap(view, checked_range_of_any_dtype(view, name), out, out_range, name);
    problem.others[count - 1] = {static_cast<const char*>(view.data), conversion};
    inputs[count++] = &view;
  };
  View mask;
  if (factor != nullptr) {
    const bool weighs = recipe.family == Family::average;
    problem.map = weighs ? MapKind::weighing : MapKind::product;
    add_operand(*factor, weighs ? "weights" : "y", conversion_of(factor->dtype, requested));
  }
  if (options.where != nullptr) {
    problem.map = factor != nullptr ? MapKind::selected_product : MapKind::selection;
    mask = checked_mask(*options.where, input);
    add_operand(mask, "where", {DType::uint8, DType::uint8});
  }

  problem.name = recipe.name;
  problem.input_dtype = input.dtype;
  problem.conversion = conversion_of(input.dtype, requested);
  const AxisSet is_reduced = reduced_axes(axes, input.shape.size());
  int64_t length = 1;
  for (int axis = 0; axis < input.shape.size(); ++axis) {
    if (is_reduced[axis]) length *= input.shape[axis];
  }
  problem.operation =
      find_operation(recipe.family_for(requested, length), requested, has_mask(problem.map));
  problem.written = without_sign(out.dtype);
  problem.device = input.device;
  problem.input = static_cast<const char*>(input.data);
  problem.output = static_cast<char*>(const_cast<void*>(out.data));
  problem.second = {};
  set_geometry(problem, std::span(inputs, count), is_reduced, out);

  if (length == 0 && !options.initial) check_has_empty_value(recipe, options.ord);
  problem.settings = settings_for(recipe, requested, length, options);
  if (options.initial) set_initial(problem.settings, recipe, result, *options.initial);
  // Joining up to three blocks from left to right is the same as the tree.
  problem.chained = options.order == Order::inner_tree && problem.operation.chains &&
                    length > 3 * kInnerTreeBlock;
  return problem;
}

// The shape of x * y, and the place of the reduced axis in it.
struct ProductShape {
  Dims shape;
  int axis;
};

Dims without_axis(const Dims& dims, int axis) {
  Dims rest;
  for (int i = 0; i < dims.size(); ++i) {
    if (i != axis) rest.push_back(dims[i]);
  }
  return rest;
}

Dims with_axis(const Dims& dims, int axis, int64_t value) {
  Dims more(dims.begin(), dims.begin() + axis);
  more.push_back(value);
  for (int i = axis; i < dims.size(); ++i) more.push_back(dims[i]);
  return more;
}

// As in NumPy, `axis` names an axis of each operand, and their other axes broadcast.
ProductShape product_shape(const Dims& x, const Dims& y, int64_t axis) {
  if (x.empty() || y.empty()) refuse("vecdot needs x and y of at least one dimension");
  const int x_axis = checked_axis(axis, x.size());
  const int y_axis = checked_axis(axis, y.size());
  const auto refuse_shapes = [&](const char* cause) {
    refuse("x has the shape " + to_string(x) + " and y has " + to_string(y) + ", which " + cause);
  };
  if (x[x_axis] != y[y_axis]) refuse_shapes("differ along the axis");
  const bool x_is_longer = x.size() >= y.size();
  Dims rest = x_is_longer ? without_axis(x, x_axis) : without_axis(y, y_axis);
  const Dims other = x_is_longer ? without_axis(y, y_axis) : without_axis(x, x_axis);
  for (int i = 0; i < other.size(); ++i) {
    int64_t& extent = rest[rest.size() - other.size() + i];
    if (extent == 1) extent = other[i];
    if (other[i] != 1 && other[i] != extent) refuse_shapes("do not broadcast");
  }
  const int place = x_is_longer ? x_axis : y_axis;
  return {with_axis(rest, place, x[x_axis]), place};
}

View as_factor(const View& view, int64_t axis, const ProductShape& product, const char* name) {
  checked_range_of_any_dtype(view, name);
  const int own = checked_axis(axis, view.shape.size());
  // The other axes broadcast by themselves, and then the reduced one takes its place among them.
  View factor = view;
  const int missing = product.shape.size() - view.shape.size();
  const Dims extents = without_axis(view.shape, own);
  const Dims strides = without_axis(view.byte_strides, own);
  Dims repeated;
  for (int i = -missing; i < extents.size(); ++i)
    repeated.push_back(i < 0 || extents[i] == 1 ? 0 : strides[i]);
  factor.shape = product.shape;
  factor.byte_strides = with_axis(repeated, product.axis, view.byte_strides[own]);
  return factor;
}

// Whether both are aligned, and their strides in elements are the same.
bool are_laid_out_alike(const View& a, const View& b) {
  const int a_size = size_of(a.dtype);
  const int b_size = size_of(b.dtype);
  bool alike = reinterpret_cast<std::uintptr_t>(b.data) % b_size == 0;
  for (int axis = 0; axis < a.shape.size(); ++axis) {
    alike = alike && (a.shape[axis] <= 1 ||
                      (a.byte_strides[axis] % a_size == 0 && b.byte_strides[axis] % b_size == 0 &&
                       a.byte_strides[axis] / a_size == b.byte_strides[axis] / b_size));
  }
  return alike;
}

}  // namespace

bool input_is_aligned(const Problem& problem, int bytes, int operand) {
  const Stride stride = kOperandStrides[operand];
  const uint64_t bits = reinterpret_cast<std::uintptr_t>(problem.operand(operand).data) |
                        stride_bits(problem.geometry.kept, 0, stride) |
                        stride_bits(problem.geometry.reduced, 0, stride);
  return bits % bytes == 0;
}

Source input_source(const Problem& problem, int operand) {
  const auto [data, conversion] = problem.operand(operand);
  return {.data = data,
          .end = operand == 0 ? reinterpret_cast<const char*>(problem.input_range.end) : nullptr,
          .plain = !conversion.narrows() &&
                   input_is_aligned(problem, size_of(conversion.stored), operand),
          .conversion = conversion};
}

Problem make_problem(Reduction reduction, const View& input, const Axes& axes,
                     const MutableView& output, const Options& options) {
  return problem_for(recipe_for(reduction, options.ord),
                     requested_dtype(reduction, input.dtype, options.dtype), input, nullptr, axes,
                     output, result_dtype(reduction, input.dtype, options.dtype), options);
}

std::pair<Problem, std::optional<Problem>> make_pair_problems(Reduction reduction,
                                                              const View& input, const Axes& axes,
                                                              const MutableView& first,
                                                              const MutableView& second,
                                                              const Options& options) {
  Recipe recipe = recipe_for(reduction);
  const auto dtype = second_dtype(reduction, input.dtype, options.dtype);
  if (!recipe.second || !dtype)
    throw std::invalid_argument(std::string(recipe.name) + " has one result");
  recipe.result = *recipe.second;
  Problem one = make_problem(reduction, input, axes, first, options);
  const Problem other =
      problem_for(recipe, one.conversion.requested, input, nullptr, axes, second, *dtype, options);
  check_no_overlap(first, checked_range(first, "out"), second, checked_range(second, "out"),
                   "the other output");
  if (!are_laid_out_alike(first, second)) return {one, other};
  one.second = {other.output, other.written, recipe.result,
                std::countr_zero<unsigned>(size_of(second.dtype) / size_of(first.dtype))};
  return {one, std::nullopt};
}

Problem make_vecdot(const View& x, const View& y, int64_t axis, const MutableView& output,
                    const Options& options) {
  const DType dtype = vecdot_dtype(x.dtype, y.dtype, options.dtype);
  const ProductShape product = product_shape(x.shape, y.shape, axis);
  const View first = as_factor(x, axis, product, "x");
  const View second = as_factor(y, axis, product, "y");
  Recipe recipe = recipe_for(Reduction::sum);
  recipe.name = "vecdot";
  return problem_for(recipe, dtype, first, &second, {product.axis}, output, dtype, options);
}

Problem make_average(const View& x, const View& weights, const Axes& axes,
                     const MutableView& output, const Options& options) {
  if (is_complex(x.dtype) || is_complex(weights.dtype))
    throw DTypeError("average with weights takes no complex dtype");
  if (!is_real(output.dtype))
    throw DTypeError(std::string("average needs a real floating-point dtype for its result, not ") +
                     name_of(output.dtype));
  if (options.where != nullptr || options.dtype) refuse("average takes no where and no dtype");
  const View factor = broadcast(weights, x.shape, "weights");
  const DType pair = output.dtype == DType::float64 ? DType::complex128 : DType::complex64;
  return problem_for({"average", Family::average, Takes::reals}, pair, x, &factor, axes, output,
                     output.dtype, options);
}

}  // namespace detail

Dims vecdot_shape(const Dims& x, const Dims& y, std::int64_t axis, bool keepdims) {
  const auto [shape, place] = detail::product_shape(x, y, axis);
  return result_shape(shape, {place}, keepdims);
}

DType vecdot_dtype(DType x, DType y, std::optional<DType> dtype) {
  if (!dtype && x != y) {
    throw DTypeError(std::string("x has the dtype ") + name_of(x) + " and y has " + name_of(y) +
                     "; set dtype to convert them");
  }
  detail::requested_dtype(Reduction::sum, y, dtype);  // which refuses to drop an imaginary part
  return detail::requested_dtype(Reduction::sum, x, dtype);
}

Dims result_shape(const Dims& shape, const Axes& axes, bool keepdims) {
  detail::checked_count(shape, "the input");
  const auto is_reduced = detail::reduced_axes(axes, shape.size());
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (keepdims || !is_reduced[axis]) result.push_back(is_reduced[axis] ? 1 : shape[axis]);
  }
  return result;
}

}  // namespace samebits
