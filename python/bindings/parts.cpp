// The partial reductions of samebits._core. Their states are arrays of the input's own library.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "call.hpp"
#include "ops/recipes.hpp"
#include "shard/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;
using detail::Part;
using Spans = std::vector<std::pair<std::int64_t, std::int64_t>>;

Part part_of(const detail::Task& task, const Spans& spans) {
  std::vector<detail::Span> held;
  for (const auto& [begin, end] : spans) held.push_back({begin, end});
  return {task, held};
}

void make_part(Part* part, std::uint8_t reduction, std::uint8_t input,
               std::optional<std::uint8_t> dtype, double parameter, bool keepdims, int axis,
               const std::vector<std::int64_t>& shape, const Spans& spans, std::uint8_t order) {
  const detail::Task task{static_cast<Reduction>(reduction),
                          static_cast<DType>(input),
                          to_dtype(dtype),
                          parameter,
                          keepdims,
                          axis,
                          Dims(shape.begin(), shape.end()),
                          static_cast<Order>(order)};
  new (part) Part(part_of(task, spans));
}

Spans spans_of(const Part& part) {
  Spans spans;
  for (const auto [begin, end] : part.spans) spans.emplace_back(begin, end);
  return spans;
}

std::optional<int> conversion_of(const Part& part) {
  return part.task.dtype ? std::optional(static_cast<int>(*part.task.dtype)) : std::nullopt;
}

// The states of some parts, as the kernels need them: contiguous and aligned. Others are copied.
class HeldStates {
 public:
  explicit HeldStates(const Context& context) : context_(context) {}

  detail::HeldPart hold(const Part& part, nb::handle states) {
    View view = view_of(states);
    if (view.dtype != DType::uint8 || !(view.shape == Dims{part.bytes})) {
      throw std::invalid_argument("the part is damaged: its states are not " +
                                  std::to_string(part.bytes) + " bytes");
    }
    const bool aligned =
        reinterpret_cast<std::uintptr_t>(view.data) % std::gcd(part.operation.state_bytes, 16) == 0;
    if (part.bytes > 0 && (view.byte_strides[0] != 1 || !aligned)) view = copy_of(states, view);
    return {&part, static_cast<const char*>(view.data), view.device};
  }

 private:
  View copy_of(nb::handle states, const View& view) {
    LibraryAllocator allocator = context_.allocator(states);
    const MutableView copy = view_of(copies_.emplace_back(allocator.array(view.shape, view.dtype)));
    // A reduction over no axis is a copy, on either device.
    context_.run(states, view.device, [&](Stream queue) {
      reduce(Reduction::amax, view, {}, copy, {.stream = queue, .allocator = &allocator});
    });
    return copy;
  }

  const Context& context_;
  std::vector<nb::object> copies_;
};

/// Returns the part and its states.
nb::tuple fold(const Context& context, nb::handle like, const detail::Shard& shard, Device device) {
  LibraryAllocator allocator = context.allocator(like);
  const nb::object states = allocator.array({shard.part.bytes}, DType::uint8);
  auto* memory = static_cast<char*>(view_of(states).data);
  context.run(like, device, [&](Stream queue) { fold_shard(shard, memory, queue, &allocator); });
  return nb::make_tuple(shard.part, states);
}

struct PartialCall : Call {
  PartialCall(int reduction, nb::handle axis, std::int64_t offset, bool keepdims,
              std::optional<int> dtype, double parameter, std::uint8_t order)
      : reduction(static_cast<Reduction>(reduction)),
        axis(to_axis(axis)),
        offset(offset),
        options{.keepdims = keepdims,
                .dtype = to_dtype(dtype),
                .order = static_cast<Order>(order),
                .correction = parameter,
                .ord = parameter} {}

  nb::tuple run(const Context& context, nb::handle shard, nb::handle peak) const {
    const View input = view_of(shard);
    const std::optional<View> peaks = optional_view(peak);
    Options with_peak = options;
    with_peak.peak = peaks ? &*peaks : nullptr;
    return fold(context, shard, detail::make_shard(reduction, input, axis, offset, with_peak),
                input.device);
  }

  Reduction reduction;
  std::int64_t axis;
  std::int64_t offset;
  Options options;
};

// Pickles of format 1 hold the sums of an integer mean in 64 bits, and today's states have 128.
// Taking each old sum as a shard of one input gives the same sum as a state of today.
struct WidenSumsCall : Call {
  explicit WidenSumsCall(Part part) : part(std::move(part)) {}

  nb::object run(const Context& context, nb::handle states) const {
    const View bytes = view_of(states);
    if (bytes.dtype != DType::uint8 || !(bytes.shape == Dims{part.bytes / 2}) ||
        (part.bytes > 0 && bytes.byte_strides[0] != 1)) {
      throw std::invalid_argument("the part is damaged: its states are not " +
                                  std::to_string(part.bytes / 2) + " contiguous bytes");
    }
    const DType sums = detail::is_signed_integer(part.task.input) ? DType::int64 : DType::uint64;
    const View shard(bytes.data, sums, {1, bytes.shape[0] / size_of(sums)}, bytes.device);
    return fold(context, states, detail::make_shard(Reduction::mean, shard, 0, 0, {}),
                bytes.device)[1];
  }

  Part part;
};

struct MergeCall : Call {
  explicit MergeCall(std::vector<Part> parts) : parts(std::move(parts)) {}

  nb::tuple run(const Context& context, const nb::args& states) const {
    std::vector<detail::HeldPart> all;
    all.reserve(parts.size());
    HeldStates held(context);
    for (std::size_t i = 0; i < parts.size(); ++i) all.push_back(held.hold(parts[i], states[i]));
    const auto merged = detail::make_merges(all);
    LibraryAllocator allocator = context.allocator(states[0]);
    const nb::object result = allocator.array({merged.first.bytes}, DType::uint8);
    auto* memory = static_cast<char*>(view_of(result).data);
    context.run(states[0], all[0].device, [&](Stream queue) {
      run_merges(merged.first, merged.second, memory, all[0].device, queue, &allocator);
    });
    return nb::make_tuple(merged.first, result);
  }

  std::vector<Part> parts;
};

struct FinishCall : Call {
  FinishCall(Part part, bool factors) : part(std::move(part)), factors(factors) {}

  nb::object run(const Context& context, nb::handle states) const {
    HeldStates held(context);
    const detail::HeldPart whole = held.hold(part, states);
    const detail::Task& task = part.task;
    DType dtype = result_dtype(task.reduction, task.input, task.dtype);
    auto other = second_dtype(task.reduction, task.input, task.dtype);
    if (factors) other = dtype = detail::accumulator_of(dtype);
    const LibraryAllocator allocator = context.allocator(states);
    nb::object first = allocator.array(task.result_shape(), dtype);
    const nb::object second = other ? allocator.array(task.result_shape(), *other) : nb::none();
    const auto finishings = make_finishings(whole, view_of(first), optional_view(second), factors);
    context.run(states, whole.device, [&](Stream queue) { run_finishings(finishings, queue); });
    return other ? nb::make_tuple(first, second) : first;
  }

  Part part;
  bool factors;
};

}  // namespace

void bind_parts(nb::module_& module) {
  nb::class_<Part>(module, "Part")
      .def("__init__", &make_part, "reduction"_a, "input"_a, "dtype"_a.none(), "parameter"_a,
           "keepdims"_a, "axis"_a, "shape"_a, "spans"_a, "order"_a = 0)
      .def_prop_ro("name", [](const Part& part) { return detail::name_of(part.task.reduction); })
      .def_prop_ro("input", [](const Part& part) { return static_cast<int>(part.task.input); })
      .def_prop_ro("dtype", &conversion_of)
      .def_prop_ro("parameter", [](const Part& part) { return part.task.parameter; })
      .def_prop_ro("keepdims", [](const Part& part) { return part.task.keepdims; })
      .def_prop_ro("axis", [](const Part& part) { return part.task.axis; })
      .def_prop_ro("shape", [](const Part& part) { return to_tuple(part.task.shape); })
      .def_prop_ro("order", [](const Part& part) { return static_cast<int>(part.task.order); })
      .def_prop_ro("spans", &spans_of)
      .def_ro("bytes", &Part::bytes)
      .def("with_spans",
           [](const Part& part, const Spans& spans) { return part_of(part.task, spans); });

  nb::class_<PartialCall, Call>(module, "PartialCall")
      .def(
          nb::init<int, nb::handle, std::int64_t, bool, std::optional<int>, double, std::uint8_t>(),
          "reduction"_a, "axis"_a.none(), "offset"_a, "keepdims"_a, "dtype"_a.none(), "parameter"_a,
          "order"_a)
      .def("run", &PartialCall::run, "context"_a, "shard"_a, "peak"_a = nb::none());
  nb::class_<WidenSumsCall, Call>(module, "WidenSumsCall")
      .def(nb::init<Part>(), "part"_a)
      .def("run", &WidenSumsCall::run, "context"_a, "states"_a);
  nb::class_<MergeCall, Call>(module, "MergeCall")
      .def(nb::init<std::vector<Part>>(), "parts"_a)
      .def("run", &MergeCall::run);
  nb::class_<FinishCall, Call>(module, "FinishCall")
      .def(nb::init<Part, bool>(), "part"_a, "factors"_a = false)
      .def_ro("part", &FinishCall::part)
      .def("run", &FinishCall::run, "context"_a, "states"_a);
}

}  // namespace samebits::python
