#include "plan/problem.hpp"

#include <algorithm>
#include <bitset>
#include <cstdlib>

#include "plan/memory.hpp"
#include "plan/recipes.hpp"
#include "plan/routes.hpp"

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

void set_geometry(Problem& problem, const View& input, AxisSet is_reduced, const View& output) {
  const bool keepdims = output.shape.size() == input.shape.size();
  const bool no_input = problem.input_range.begin == problem.input_range.end;
  PerAxis<Axis> kept;
  PerAxis<Axis> reduced;
  int out_axis = output.shape.size();
  for (int axis = input.shape.size() - 1; axis >= 0; --axis) {
    if (keepdims || !is_reduced[axis]) --out_axis;
    if (input.shape[axis] == 1) continue;
    // The strides of an empty array mean nothing and have not been checked.
    const int64_t stride = no_input ? 0 : input.byte_strides[axis];
    if (is_reduced[axis]) {
      reduced.push_back({input.shape[axis], stride, 0});
    } else {
      kept.push_back({input.shape[axis], stride, output.byte_strides[out_axis]});
    }
  }
  if (Geometry::count(kept) == 0) kept = {{0, 0, 0}};
  make_forward(kept, problem);
  sort_by_memory(kept);
  if (problem.operation.any_order) {
    make_forward(reduced, problem);
    sort_by_memory(reduced);
  }
  problem.geometry.kept = merged(kept, "kept");
  problem.geometry.reduced = merged(reduced, "reduced");
}

Problem problem_for(const Recipe& recipe, DType requested, const View& input, const Axes& axes,
                    const View& out, DType result, const Options& options) {
  Problem problem;
  problem.input_range = checked_range(input, "the input");
  check_output(out, result_shape(input.shape, axes, options.keepdims), result, input.device);
  check_no_overlap(input, problem.input_range, out, checked_range(out, "out"));
  if (options.order > Order::inner_tree) throw std::invalid_argument("unknown order");
  if (options.order == Order::inner_tree && !recipe.sums_or_multiplies()) {
    throw std::invalid_argument(std::string(recipe.name) + " has no order inner_tree");
  }

  problem.name = recipe.name;
  problem.input_dtype = input.dtype;
  problem.conversion = Conversion::of(input.dtype, requested);
  const AxisSet is_reduced = reduced_axes(axes, input.shape.size());
  int64_t length = 1;
  for (int axis = 0; axis < input.shape.size(); ++axis) {
    if (is_reduced[axis]) length *= input.shape[axis];
  }
  problem.operation = find_operation(recipe.family_for(requested, length), problem.conversion);
  problem.written = without_sign(out.dtype);
  problem.device = input.device;
  problem.input = static_cast<const char*>(input.data);
  problem.output = static_cast<char*>(const_cast<void*>(out.data));
  problem.second = {};
  set_geometry(problem, input, is_reduced, out);

  if (length == 0) check_has_empty_value(recipe, options.ord);
  problem.settings = settings_for(recipe, requested, length, options);
  // Up to three blocks, left to right is the tree.
  problem.chained = options.order == Order::inner_tree && problem.operation.chains &&
                    length > 3 * kInnerTreeBlock;
  return problem;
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

OperationInfo find_operation(Family family, Conversion conversion) {
  const DType accumulator = accumulator_of(conversion.requested);
  OperationInfo info{};
  for_each_entry([&]<class E>(E, int index) {
    using Op = typename E::Op;
    if (E::family != family || kDTypeOf<typename Op::Value> != accumulator) return;
    const bool listed = visit_type(typename E::TunedInputs{}, conversion.stored, [](auto) {});
    info = {index,
            sizeof(typename Op::Value),
            sizeof(typename Op::State),
            kFollowable<Op>,
            Op::any_order,
            Op::chains,
            Positional<Op>,
            listed && !conversion.narrows()};
  });
  if (info.state_bytes == 0) throw DTypeError("unknown dtype");
  return info;
}

DType accumulator_of(DType dtype) {
  if (is_integral(dtype)) return DType::uint64;
  return size_of(dtype) == 2 ? DType::float32 : dtype;
}

DType without_sign(DType dtype) {
  constexpr int kShift = static_cast<int>(DType::uint8) - static_cast<int>(DType::int8);
  return is_signed_integer(dtype) ? static_cast<DType>(static_cast<int>(dtype) + kShift) : dtype;
}

PerAxis<Axis> merged(const PerAxis<Axis>& axes, const char* kind) {
  PerAxis<Axis> result;
  for (const Axis& outer : axes) {
    if (outer.extent == 1) continue;
    Axis* inner = result.empty() ? nullptr : result.end() - 1;
    if (inner != nullptr && outer.in_stride == inner->extent * inner->in_stride &&
        outer.out_stride == inner->extent * inner->out_stride) {
      inner->extent *= outer.extent;
    } else {
      result.push_back(outer);
    }
  }
  if (result.size() > kMaxMergedAxes) {
    throw std::invalid_argument(std::to_string(result.size()) + " " + kind +
                                " axes are left after merging, past the limit of " +
                                std::to_string(kMaxMergedAxes));
  }
  if (result.empty()) result.push_back({1, 0, 0});
  return result;
}

void check_output(const View& output, const Dims& shape, DType dtype, Device device) {
  if (output.device != device) {
    throw std::invalid_argument("out is on the device " + to_string(output.device) +
                                " but the input is on " + to_string(device));
  }
  if (output.dtype != dtype) {
    throw DTypeError(std::string("out has the dtype ") + name_of(output.dtype) +
                     " but the result is " + name_of(dtype));
  }
  if (!(output.shape == shape)) {
    throw std::invalid_argument("out has the shape " + to_string(output.shape) +
                                " but the result has " + to_string(shape));
  }
}

int checked_axis(int64_t axis, int rank) {
  const int bound = std::max(rank, 1);  // as in NumPy and torch, a 0-d array has axis 0 and -1
  if (axis < -bound || axis >= bound) {
    throw std::out_of_range("axis " + std::to_string(axis) + " is out of range for an array of " +
                            std::to_string(rank) + " dimensions");
  }
  return static_cast<int>(axis < 0 ? axis + bound : axis);
}

void sort_by_memory(PerAxis<Axis>& axes) {
  const auto key = [](const Axis& a) { return std::pair(a.in_stride == 0, std::abs(a.in_stride)); };
  std::sort(axes.begin(), axes.end(), [&](const Axis& a, const Axis& b) {
    return key(a) != key(b) ? key(a) < key(b) : a.out_stride < b.out_stride;
  });
}

Problem make_problem(Reduction reduction, const View& input, const Axes& axes,
                     const MutableView& output, const Options& options) {
  return problem_for(recipe_for(reduction, options.ord),
                     requested_dtype(reduction, input.dtype, options.dtype), input, axes, output,
                     result_dtype(reduction, input.dtype, options.dtype), options);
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
      problem_for(recipe, one.conversion.requested, input, axes, second, *dtype, options);
  check_no_overlap(first, checked_range(first, "out"), second, checked_range(second, "out"),
                   "the other output");
  if (!are_laid_out_alike(first, second)) return {one, other};
  one.second = {other.output, other.written, recipe.result,
                std::countr_zero<unsigned>(size_of(second.dtype) / size_of(first.dtype))};
  return {one, std::nullopt};
}

}  // namespace detail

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
