// The partial reductions of samebits._core. Their states are arrays of the input's own library.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "call.hpp"
#include "partial.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;
using detail::Part;
using OptionalStream = std::optional<std::uintptr_t>;
using Spans = std::vector<std::pair<std::int64_t, std::int64_t>>;

void make_part(Part* part, std::uint8_t reduction, std::uint8_t input,
               std::optional<std::uint8_t> dtype, double parameter, bool keepdims, int axis,
               const std::vector<std::int64_t>& shape, const Spans& spans) {
  detail::Task task{
      static_cast<Reduction>(reduction), static_cast<DType>(input), {}, parameter, keepdims, axis,
      Dims(shape.begin(), shape.end())};
  if (dtype) task.dtype = static_cast<DType>(*dtype);
  std::vector<detail::Span> held;
  for (const auto& [begin, end] : spans) held.push_back({begin, end});
  new (part) Part(task, held);
}

nb::tuple fields_of(const Part& part) {
  const detail::Task& task = part.task;
  Spans spans;
  for (const auto [begin, end] : part.spans) spans.emplace_back(begin, end);
  return nb::make_tuple(static_cast<int>(task.reduction), static_cast<int>(task.input),
                        task.dtype ? nb::cast(static_cast<int>(*task.dtype)) : nb::none(),
                        task.parameter, task.keepdims, task.axis, to_tuple(task.shape), spans);
}

// The states of some parts, as the kernels need them: contiguous and aligned. Others are copied.
class HeldStates {
 public:
  HeldStates(nb::handle empty, OptionalStream stream, bool wait)
      : empty_(empty), stream_(stream), wait_(wait) {}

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
    LibraryAllocator allocator(empty_, states);
    const MutableView copy = view_of(copies_.emplace_back(allocator.array(view.shape, view.dtype)));
    // A reduction over no axis is a copy, on either device.
    run_released(states, view.device, stream_, wait_, [&](Stream queue) {
      reduce(Reduction::amax, view, {}, copy, {.stream = queue, .allocator = &allocator});
    });
    return copy;
  }

  nb::handle empty_;
  OptionalStream stream_;
  bool wait_;
  std::vector<nb::object> copies_;
};

nb::tuple fold_view(Reduction reduction, const View& input, std::int64_t axis, std::int64_t offset,
                    const Options& options, nb::handle like, nb::handle empty,
                    OptionalStream stream, bool wait) {
  const detail::Shard shard = detail::make_shard(reduction, input, axis, offset, options);
  LibraryAllocator allocator(empty, like);
  const nb::object states = allocator.array({shard.part.bytes}, DType::uint8);
  auto* memory = static_cast<char*>(view_of(states).data);
  run_released(like, input.device, stream, wait,
               [&](Stream queue) { fold_shard(shard, memory, queue, &allocator); });
  return nb::make_tuple(shard.part, states);
}

nb::tuple fold(int code, nb::handle axis, std::int64_t offset, bool keepdims,
               std::optional<int> dtype, double parameter, nb::handle x, nb::handle /*out*/,
               nb::handle empty, OptionalStream stream, bool wait) {
  const View input = view_of(x);
  Options options{.keepdims = keepdims, .correction = parameter, .ord = parameter};
  if (dtype) options.dtype = static_cast<DType>(*dtype);
  return fold_view(static_cast<Reduction>(code), input, to_axis(axis), offset, options, x, empty,
                   stream, wait);
}

// Format 1 held the sums of an integer mean in 64 bits. The state of each, taken as a shard of one
// input, is that sum in 128 bits.
nb::object widen_sums(const Part& part, nb::handle states, nb::handle /*out*/, nb::handle empty,
                      OptionalStream stream, bool wait) {
  const View bytes = view_of(states);
  if (bytes.dtype != DType::uint8 || !(bytes.shape == Dims{part.bytes / 2}) ||
      (part.bytes > 0 && bytes.byte_strides[0] != 1)) {
    throw std::invalid_argument("the part is damaged: its states are not " +
                                std::to_string(part.bytes / 2) + " contiguous bytes");
  }
  const DType sums = detail::is_signed_integer(part.task.input) ? DType::int64 : DType::uint64;
  const View shard(bytes.data, sums, {1, bytes.shape[0] / size_of(sums)}, bytes.device);
  return fold_view(Reduction::mean, shard, 0, 0, {}, states, empty, stream, wait)[1];
}

// After the parts come their states, and then out, empty, stream and wait.
nb::tuple merge(const std::vector<const Part*>& parts, const nb::args& rest) {
  const std::size_t count = parts.size();
  std::vector<detail::HeldPart> all;
  all.reserve(count);
  const auto stream = nb::cast<OptionalStream>(rest[count + 2]);
  const bool wait = nb::cast<bool>(rest[count + 3]);
  HeldStates held(rest[count + 1], stream, wait);
  for (std::size_t i = 0; i < count; ++i) all.push_back(held.hold(*parts[i], rest[i]));
  const auto merged = detail::make_merges(all);
  LibraryAllocator allocator(rest[count + 1], rest[0]);
  const nb::object states = allocator.array({merged.first.bytes}, DType::uint8);
  auto* memory = static_cast<char*>(view_of(states).data);
  run_released(rest[0], all[0].device, stream, wait, [&](Stream queue) {
    run_merges(merged.first, merged.second, memory, all[0].device, queue, &allocator);
  });
  return nb::make_tuple(merged.first, states);
}

nb::object finish(const Part& part, bool factors, nb::handle states, nb::handle /*out*/,
                  nb::handle empty, OptionalStream stream, bool wait) {
  HeldStates held(empty, stream, wait);
  const detail::HeldPart whole = held.hold(part, states);
  const detail::Task& task = part.task;
  DType dtype = result_dtype(task.reduction, task.input, task.dtype);
  auto other = second_dtype(task.reduction, task.input, task.dtype);
  if (factors) other = dtype = detail::accumulator_of(dtype);
  const LibraryAllocator allocator(empty, states);
  nb::object first = allocator.array(task.result_shape(), dtype);
  const nb::object second = other ? allocator.array(task.result_shape(), *other) : nb::none();
  const auto finishings = make_finishings(
      whole, view_of(first), other ? std::optional<View>(view_of(second)) : std::nullopt, factors);
  run_released(states, whole.device, stream, wait,
               [&](Stream queue) { run_finishings(finishings, queue); });
  return other ? nb::make_tuple(first, second) : first;
}

}  // namespace

void bind_parts(nb::module_& module) {
  nb::class_<Part>(module, "Part")
      .def("__init__", &make_part, "reduction"_a, "input"_a, "dtype"_a.none(), "parameter"_a,
           "keepdims"_a, "axis"_a, "shape"_a, "spans"_a)
      .def("fields", &fields_of)
      .def_ro("bytes", &Part::bytes);
  module.def("fold_shard", &fold, "reduction"_a, "axis"_a.none(), "offset"_a, "keepdims"_a,
             "dtype"_a.none(), "parameter"_a, "x"_a, "out"_a.none(), "empty"_a, "stream"_a.none(),
             "wait"_a);
  module.def("widen_sums", &widen_sums, "part"_a, "states"_a, "out"_a.none(), "empty"_a,
             "stream"_a.none(), "wait"_a);
  module.def("merge_parts", &merge);
  module.def("finish_part", &finish, "part"_a, "factors"_a, "states"_a, "out"_a.none(), "empty"_a,
             "stream"_a.none(), "wait"_a);
}

}  // namespace samebits::python
