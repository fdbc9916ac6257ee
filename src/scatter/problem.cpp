// Validates scatter, index and segment calls, and reduces all three to one GroupProblem.
#include "scatter/problem.hpp"

#include <array>
#include <utility>

#include "ops/recipes.hpp"

namespace samebits {
namespace detail {
namespace {

// As in PyTorch, a 0-d array stands for one of shape (1,).
View with_an_axis(View view) {
  if (view.shape.empty() && view.byte_strides.empty())
    view = View(view.data, view.dtype, {1}, view.device);
  return view;
}

void check_index_type(const View& index, const char* name, bool is_vector) {
  checked_range(index, name);
  if (!visit_type(IndexTypes{}, index.dtype, [](auto) {})) {
    throw DTypeError(std::string(name) +
                     " must be of an integer dtype such as int32 or int64, not " +
                     name_of(index.dtype));
  }
  if (is_vector && index.shape.size() != 1) {
    refuse(std::string(name) + " must have one dimension, not the shape " + to_string(index.shape));
  }
}

// The strides of `axes` are the index's.
Index make_index(const View& view, const PerAxis<Axis>& axes, int64_t length, int64_t size,
                 int64_t inner, int64_t slots) {
  Index index{};
  index.data = static_cast<const char*>(view.data);
  index.dtype = view.dtype;
  index.aligned =
      (reinterpret_cast<std::uintptr_t>(view.data) | stride_bits(axes, 0)) % size_of(view.dtype) ==
      0;
  index.count = element_count(axes);
  index.size = size;
  index.slots = slots;
  index.length = length;
  index.inner = inner;
  index.by_inner = Divisor(inner);
  index.by_length = Divisor(length);
  const PerAxis<Axis> fewest = merged(axes, "index");
  index.is_one_axis = fewest.size() == 1;
  index.layout = Layout(fewest, &Axis::in_stride);
  return index;
}

void check_line(int64_t entries, int64_t slots) {
  if (entries > kMaxIndices) {
    refuse("a line of the index has " + std::to_string(entries) +
           " entries, past the limit of 2^31 - 1");
  }
  if (slots > kMaxSlots) {
    refuse("a line of the index points into " + std::to_string(slots) +
           " slots, past the limit of 2^32 - 1");
  }
}

GroupProblem start_problem(GroupReduction reduction, const View& src, const View& out,
                           const GroupOptions& options) {
  const Order order = options.order;
  const Recipe recipe = recipe_for(dense_reduction(reduction), options.ord);
  check_beside(src, "src", out);
  if (src.dtype != out.dtype) {
    throw DTypeError(std::string("src has the dtype ") + name_of(src.dtype) +
                     " but the result is " + name_of(out.dtype));
  }
  if (order == Order::inner_tree) refuse("groups have no order inner_tree");
  if (order == Order::exact && recipe.family != Family::sum)
    refuse(std::string(recipe.name) + " has no order exact in a grouped call");
  check_order(recipe, order);
  GroupProblem problem{};
  // Integer sums and means are exact already.
  problem.exact = order == Order::exact && !is_integral(src.dtype);
  problem.operation = problem.exact && !is_cpu(out.device)
                          ? find_operation(Family::bracket, src.dtype)
                          : operation_for(reduction, src.dtype, options.ord);
  problem.stored = conversion_of(src.dtype, src.dtype).stored;
  problem.written = without_sign(src.dtype);
  problem.settings =
      settings_for(recipe, src.dtype, 0, {.correction = options.correction, .ord = options.ord});
  problem.device = out.device;
  problem.source = static_cast<const char*>(src.data);
  problem.output = static_cast<char*>(const_cast<void*>(out.data));
  return problem;
}

PerAxis<Axis> in_memory_order(PerAxis<Axis> axes, const char* kind) {
  sort_by_memory(axes);
  return merged(axes, kind);
}

// Pairs the strides of `in` and `out` along each axis except `skipped`, and merges those axes.
PerAxis<Axis> paired(const View& in, const View& out, int skipped = -1) {
  PerAxis<Axis> axes;
  for (int axis = 0; axis < in.shape.size(); ++axis) {
    if (axis != skipped)
      axes.push_back({in.shape[axis], in.byte_strides[axis], out.byte_strides[axis]});
  }
  return in_memory_order(axes, "other");
}

void set_original(GroupProblem& problem, const View& x, const View& out) {
  checked_range(x, "x");
  check_output(out, x.shape, x.dtype, x.device);
  if (x.data == out.data && x.byte_strides == out.byte_strides) return;
  check_beside(x, "x", out);
  problem.original = static_cast<const char*>(x.data);
  problem.copied = paired(x, out);
}

// For a 1-D index or offsets, where each entry moves a whole slice of `src`.
void set_slices(GroupProblem& problem, const View& src, int axis, const View& out) {
  Dims expected = out.shape;
  if (src.shape.size() == expected.size()) expected[axis] = src.shape[axis];
  if (!(src.shape == expected)) {
    refuse("src has the shape " + to_string(src.shape) + ", which differs from " +
           to_string(out.shape) + " outside the axis");
  }
  problem.positions = {{src.shape[axis], src.byte_strides[axis], 0}};
  problem.slots = {{out.shape[axis], 0, out.byte_strides[axis]}};
  problem.columns = paired(src, out, axis);
}

// For an index with an entry for each element. An axis along which it is broadcast becomes an axis
// of columns, so that each entry is sorted only once.
void set_elements(GroupProblem& problem, const View& index, const View& src, int axis,
                  const View& out) {
  const int rank = out.shape.size();
  bool fits = index.shape.size() == rank && src.shape.size() == rank;
  for (int i = 0; fits && i < rank; ++i) {
    fits = index.shape[i] <= src.shape[i] && (i == axis || index.shape[i] <= out.shape[i]);
  }
  if (!fits) {
    refuse("the index has the shape " + to_string(index.shape) + ", which must lie within src's " +
           to_string(src.shape) + " and, outside the axis, within x's " + to_string(out.shape));
  }
  PerAxis<Axis> entries;
  int64_t inner = 1;
  problem.index_shape = index.shape;
  problem.slots = {{out.shape[axis], 0, out.byte_strides[axis]}};
  for (int i = rank - 1; i >= 0; --i) {
    if (i != axis && index.byte_strides[i] == 0 && index.shape[i] > 0) {
      problem.columns.push_back({index.shape[i], src.byte_strides[i], out.byte_strides[i]});
      problem.index_shape[i] = 1;
      continue;
    }
    if (i > axis) inner *= index.shape[i];
    entries.push_back({index.shape[i], index.byte_strides[i], 0});
    problem.positions.push_back({index.shape[i], src.byte_strides[i], 0});
    if (i != axis) problem.slots.push_back({index.shape[i], 0, out.byte_strides[i]});
  }
  if (element_count(problem.slots) > 0) check_line(index.shape[axis], out.shape[axis]);
  problem.index = make_index(index, entries, index.shape[axis], out.shape[axis], inner,
                             element_count(problem.slots));
  problem.positions = merged(problem.positions, "source");
  problem.slots = merged(problem.slots, "target");
  problem.columns = in_memory_order(problem.columns, "other");
}

// Checks the gather index and the weights. Returns how many entries the groups must have.
int64_t checked_entries(GroupReduction reduction, const View& src, int axis, const View& out,
                        const GroupOptions& options) {
  int64_t entries = src.shape[axis];
  if (options.gather != nullptr) {
    check_beside(*options.gather, "gather", out);
    check_index_type(*options.gather, "gather", true);
    entries = options.gather->shape[0];
  }
  if (options.gather != nullptr || options.weights != nullptr) check_line(entries, src.shape[axis]);
  if (options.weights == nullptr) return entries;
  const View& weights = *options.weights;
  check_beside(weights, "weights", out);
  if ((reduction != GroupReduction::sum && reduction != GroupReduction::mean) ||
      options.order != Order::tree)
    refuse("only sum and mean take weights, in the order tree");
  if (!is_real(src.dtype) || weights.dtype != src.dtype) {
    throw DTypeError(
        std::string("weights and src must share a real floating-point dtype, but have ") +
        name_of(weights.dtype) + " and " + name_of(src.dtype));
  }
  if (!(weights.shape == Dims{entries}))
    refuse("weights has the shape " + to_string(weights.shape) + " but there are " +
           std::to_string(entries) + " entries");
  return entries;
}

void check_entries(int64_t of_index, int64_t of_sources, bool is_gathered) {
  if (of_index == of_sources) return;
  refuse("the index has " + std::to_string(of_index) + " entries but " +
         (is_gathered ? "gather" : "src") + " has " + std::to_string(of_sources) +
         (is_gathered ? "" : " along the axis"));
}

void check_positions(GroupReduction reduction, const View& out, const GroupOptions& options,
                     std::initializer_list<const View*> inputs) {
  if (options.positions == nullptr) return;
  const View positions = *options.positions;
  if (reduction != GroupReduction::amax && reduction != GroupReduction::amin)
    refuse("only amax and amin have positions");
  check_output(positions, out.shape, DType::int64, out.device);
  const auto is_row_major = [](const View& view) {
    const Dims strides = contiguous_strides(view.shape, view.dtype);
    for (int axis = 0; axis < strides.size(); ++axis) {
      if (view.shape[axis] > 1 && view.byte_strides[axis] != strides[axis]) return false;
    }
    return true;
  };
  check_beside(out, "the extrema", positions);
  if (checked_count(out.shape, "out") > 0 &&
      (!is_row_major(out) || !is_row_major(positions) ||
       reinterpret_cast<std::uintptr_t>(positions.data) % sizeof(int64_t) != 0))
    refuse("positions must be aligned, and both outputs row-major");
  for (const View* input : inputs) {
    if (input != nullptr) check_beside(*input, "an input", positions);
  }
}

}  // namespace

Reduction dense_reduction(GroupReduction reduction) {
  using enum Reduction;
  constexpr Reduction kDense[kGroupReductions] = {
      sum,    prod,   mean,          amax,           amin,       nansum,     nanprod,     nanmean,
      nanmax, nanmin, var,           Reduction::std, nanvar,     nanstd,     vector_norm, logsumexp,
      any,    all,    count_nonzero, bitwise_and,    bitwise_or, bitwise_xor};
  if (static_cast<int>(reduction) >= kGroupReductions) refuse("unknown reduction");
  return kDense[static_cast<int>(reduction)];
}

void check_beside(const View& view, const char* name, const View& out) {
  if (view.device != out.device) {
    refuse(std::string(name) + " is on the device " + to_string(view.device) +
           " but the result is on " + to_string(out.device));
  }
  check_no_overlap(view, checked_range(view, name), out, checked_range(out, "out"), name);
}

const OperationInfo& operation_for(GroupReduction reduction, DType dtype, double ord) {
  const Reduction dense = dense_reduction(reduction);
  const Recipe recipe = recipe_for(dense, ord);
  if (is_complex(dtype) && !recipe.sums()) {
    throw DTypeError(std::string(name_of(dtype)) +
                     " has only the reductions sum and mean, which may skip NaN");
  }
  if (recipe.takes == Takes::inexact && is_integral(dtype))
    throw DTypeError(std::string(recipe.name) + " needs floating-point sources, not " +
                     name_of(dtype));
  if (const DType result = result_dtype(dense, dtype);
      !recipe.sums_or_multiplies() && result != dtype) {
    throw DTypeError(std::string(recipe.name) + " of " + name_of(dtype) + " gives " +
                     name_of(result) + ", but a slot has its sources' dtype; convert them first");
  }
  // A mean of integers keeps their type, which only this operation can finish into.
  const bool rounds_down = recipe.result == Result::mean && is_integral(dtype);
  return find_operation(rounds_down ? Family::integer_mean : recipe.family_for(dtype, 0), dtype);
}

Index make_plan_index(const View& index, int64_t size) {
  check_index_type(index, "the index", true);
  if (size < 0) refuse("size must not be negative, and is " + std::to_string(size));
  check_line(index.shape[0], size);
  return make_index(index, {{index.shape[0], index.byte_strides[0], 0}}, index.shape[0], size, 1,
                    size);
}

Index make_offsets(const View& offsets, int64_t size) {
  const int64_t count = offsets.shape[0];
  check_line(count, count - 1);
  Index index = make_index(offsets, {{count, offsets.byte_strides[0], 0}}, 1, size, 1, count - 1);
  index.offsets = true;
  return index;
}

Index make_flat_index(const View& index, const char* name, int64_t size) {
  check_index_type(index, name, false);
  const PerAxis<Axis> axes = input_axes(index);
  check_line(element_count(axes), size);
  return make_index(index, axes, element_count(axes), size, 1, size);
}

GroupProblem make_gathered(GroupReduction reduction, const View& src, const View& out) {
  GroupProblem problem = start_problem(reduction, src, out, {});
  set_slices(problem, src, 0, out);
  return problem;
}

GroupProblem make_scatter(GroupReduction reduction, const View& x, int64_t named_axis,
                          const View* index, const Groups* planned, bool elementwise,
                          const View& src, const View& out, const GroupOptions& options) {
  const int axis = checked_axis(named_axis, x.shape.size());
  check_output(out, x.shape, x.dtype, x.device);
  const View source = with_an_axis(src);
  const View output = with_an_axis(out);
  GroupProblem problem = start_problem(reduction, source, output, options);
  problem.include_self = options.include_self;
  set_original(problem, with_an_axis(x), output);
  if (index != nullptr) {
    check_beside(*index, "the index", output);
    check_index_type(*index, "the index", false);
  }
  check_positions(reduction, out, options, {&x, &src, index, options.gather});
  if (elementwise) {
    if (options.gather != nullptr || options.weights != nullptr)
      refuse("scatter_reduce takes no gather and no weights");
    set_elements(problem, with_an_axis(*index), source, axis, output);
    if (options.positions != nullptr) check_line(problem.index.count, problem.index.slots);
    return problem;
  }

  set_slices(problem, source, axis, output);
  if (index != nullptr) {
    problem.index = make_plan_index(with_an_axis(*index), output.shape[axis]);
  } else if (planned->device != out.device || planned->size != output.shape[axis]) {
    refuse("the plan is for " + std::to_string(planned->size) + " slots on " +
           to_string(planned->device) + " but x has " + std::to_string(output.shape[axis]) +
           " on " + to_string(out.device));
  }
  check_entries(index != nullptr ? problem.index.count : planned->sources,
                checked_entries(reduction, source, axis, output, options),
                options.gather != nullptr);
  return problem;
}

void for_each_batch(const GroupProblem& whole, GroupReduction reduction, int64_t axis,
                    const View& index, const View& src, const View& out, int64_t most_entries,
                    const std::function<void(const GroupProblem&)>& run) {
  const int along = checked_axis(axis, out.shape.size());
  const char* original = whole.original;
  // Halves the outermost axis that holds several lines, until the batch is small enough.
  const auto run_halving = [&](auto& self, std::array<View, 3> views) -> void {
    const auto& [entries, sources, outputs] = views;
    GroupProblem batch = make_scatter(reduction, outputs, along, &entries, nullptr, true, sources,
                                      outputs, {.include_self = whole.include_self});
    batch.exact = whole.exact;
    batch.operation = whole.operation;
    batch.settings = whole.settings;
    int cut = 0;
    while (cut < out.shape.size() && (cut == along || batch.index_shape[cut] == 1)) ++cut;
    if (cut == out.shape.size() ||
        (batch.index.count <= most_entries && batch.index.fits_one_sort())) {
      // The first batch copies all of x.
      batch.original = std::exchange(original, nullptr);
      batch.copied = whole.copied;
      return run(batch);
    }
    const int64_t extent = entries.shape[cut];
    const int64_t half = ceil_div(extent, 2);
    for (View& view : views) view.shape[cut] = half;
    self(self, views);
    for (View& view : views) {
      view.data = static_cast<const char*>(view.data) + half * view.byte_strides[cut];
      view.shape[cut] = extent - half;
    }
    self(self, views);
  };
  run_halving(run_halving, {index, src, out});
}

GroupProblem make_segments(GroupReduction reduction, const View& src, int64_t named_axis,
                           const View& offsets, const View& out, const GroupOptions& options) {
  check_index_type(offsets, "offsets", true);
  check_output(out, segment_shape(src.shape, named_axis, offsets.shape), src.dtype, src.device);
  const int axis = checked_axis(named_axis, src.shape.size());
  GroupProblem problem = start_problem(reduction, src, out, options);
  check_beside(offsets, "offsets", out);
  set_slices(problem, src, axis, out);
  check_positions(reduction, out, options, {&src, &offsets, options.gather});
  problem.index = make_offsets(offsets, checked_entries(reduction, src, axis, out, options));
  problem.fills_empty = true;
  visit_type(AllTypes{}, src.dtype, [&]<class T>(T) {
    if constexpr (!kIsFloat8<T>) {
      const T value =
          convert<T>(recipe_for(dense_reduction(reduction)).family == Family::prod ? 1.0F : 0.0F);
      std::memcpy(problem.fill, options.fill != nullptr ? options.fill : &value, sizeof value);
    }
  });
  return problem;
}

GroupProblem make_softmax(const View& src, int64_t named_axis, const View* index,
                          std::optional<int64_t> size, const Groups* planned, const View& out) {
  if (!is_real(src.dtype))
    throw DTypeError(std::string("a softmax needs real floating-point sources, not ") +
                     name_of(src.dtype));
  if (src.shape.empty()) refuse("src must have at least one dimension");
  const int axis = checked_axis(named_axis, src.shape.size());
  check_output(out, src.shape, src.dtype, src.device);
  check_in_place_or_apart(src, checked_range(src, "src"), out, checked_range(out, "out"));
  GroupProblem problem{};
  problem.stored = src.dtype;
  problem.device = src.device;
  problem.source = static_cast<const char*>(src.data);
  problem.output = static_cast<char*>(const_cast<void*>(out.data));
  set_slices(problem, src, axis, out);
  if (planned != nullptr) {
    if (planned->device != src.device)
      refuse("the plan is on " + to_string(planned->device) + " but src is on " +
             to_string(src.device));
    check_entries(planned->sources, src.shape[axis], false);
  } else if (size) {
    check_beside(*index, "the index", out);
    problem.index = make_plan_index(*index, *size);
    check_entries(problem.index.count, src.shape[axis], false);
  } else {
    check_beside(*index, "offsets", out);
    check_index_type(*index, "offsets", true);
    segment_shape(src.shape, axis, index->shape);  // which refuses empty offsets
    problem.index = make_offsets(*index, src.shape[axis]);
  }
  return problem;
}

void throw_fault(const Fault& fault, const Dims& shape) {
  std::string where = std::to_string(fault.position);
  if (shape.size() > 1) {
    Dims coordinates = shape;
    int64_t rest = fault.position;
    for (int axis = shape.size() - 1; axis >= 0; rest /= shape[axis--])
      coordinates[axis] = rest % shape[axis];
    where = to_string(coordinates);
  }
  const std::string value = fault.is_unsigned ? std::to_string(static_cast<uint64_t>(fault.value))
                                              : std::to_string(fault.value);
  const std::string entry = value + " at position " + where;
  if (fault.offsets && fault.value >= 0 && fault.value <= fault.size) {
    refuse("the offset " + entry + " is out of order: it is less than the one before it");
  }
  throw std::out_of_range((fault.offsets ? "the offset " : "the index ") + entry +
                          " is out of range for an axis of " + std::to_string(fault.size));
}

}  // namespace detail

Dims segment_shape(const Dims& source, std::int64_t axis, const Dims& offsets) {
  if (offsets.size() != 1 || offsets[0] < 1) {
    throw std::invalid_argument(
        "offsets must have one dimension and at least one entry, not the shape " +
        detail::to_string(offsets));
  }
  if (source.empty()) throw std::invalid_argument("src must have at least one dimension");
  Dims shape = source;
  shape[detail::checked_axis(axis, source.size())] = offsets[0] - 1;
  return shape;
}

}  // namespace samebits
