// The scatter, index and segment reductions of samebits._core.
#include "samebits/groups.hpp"

#include <nanobind/stl/optional.h>

#include "call.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;
using OptionalStream = std::optional<std::uintptr_t>;

// The values of `check`, besides 0.
constexpr int kWait = 1;
constexpr int kAssert = 2;

ScatterPlan make_plan(std::int64_t size, nb::handle index, nb::handle /*out*/, nb::handle empty,
                      OptionalStream stream, bool /*wait*/) {
  const View view = view_of(index);
  LibraryAllocator allocator(empty, index);
  std::optional<ScatterPlan> plan;
  run_released(index, view.device, stream, false,
               [&](Stream queue) { plan.emplace(view, size, queue, &allocator); });
  return plan.value();
}

nb::object scatter(int code, nb::handle axis, bool elementwise, bool include_self, int check,
                   nb::handle index, nb::handle x, nb::handle src, nb::object out, nb::handle empty,
                   OptionalStream stream, bool wait) {
  const auto reduction = static_cast<GroupReduction>(code);
  const View original = view_of(x);
  const View source = view_of(src);
  const std::int64_t along = to_axis(axis);
  const ScatterPlan* plan =
      nb::isinstance<ScatterPlan>(index) ? nb::inst_ptr<ScatterPlan>(index) : nullptr;
  const View entries = plan == nullptr ? View(view_of(index)) : View();
  LibraryAllocator allocator(empty, x);
  detail::checked_range(original, "x");
  if (out.is_none()) out = allocator.array(original.shape, original.dtype);
  const MutableView target = view_of(out);
  run_released(x, original.device, stream, wait, [&](Stream queue) {
    const GroupOptions options{include_self, check == kWait, nullptr,
                               queue,        &allocator,     check == kAssert};
    if (plan != nullptr)
      return index_reduce(reduction, original, along, *plan, source, target, options);
    if (elementwise)
      return scatter_reduce(reduction, original, along, entries, source, target, options);
    index_reduce(reduction, original, along, entries, source, target, options);
  });
  return out;
}

nb::object segments(int code, nb::handle axis, const std::optional<nb::bytes>& fill, int check,
                    nb::handle src, nb::handle offsets, nb::object out, nb::handle empty,
                    OptionalStream stream, bool wait) {
  const View source = view_of(src);
  const View bounds = view_of(offsets);
  const std::int64_t along = to_axis(axis);
  const void* filler = fill ? fill->data() : nullptr;
  LibraryAllocator allocator(empty, src);
  detail::checked_range(source, "src");
  detail::checked_range(bounds, "offsets");
  if (out.is_none())
    out = allocator.array(segment_shape(source.shape, along, bounds.shape), source.dtype);
  const MutableView target = view_of(out);
  run_released(src, source.device, stream, wait, [&](Stream queue) {
    segment_reduce(static_cast<GroupReduction>(code), source, along, bounds, target,
                   {false, check == kWait, filler, queue, &allocator, check == kAssert});
  });
  return out;
}

}  // namespace

void bind_groups(nb::module_& module) {
  nb::class_<ScatterPlan>(module, "Plan", nb::dynamic_attr());  // NOLINT(bugprone-unused-raii)
  module.def("plan", &make_plan, "size"_a, "index"_a, "out"_a.none(), "empty"_a, "stream"_a.none(),
             "wait"_a);
  module.def("scatter", &scatter, "reduction"_a, "axis"_a.none(), "elementwise"_a, "include_self"_a,
             "check"_a, "index"_a, "x"_a, "src"_a, "out"_a.none(), "empty"_a, "stream"_a.none(),
             "wait"_a);
  module.def("segments", &segments, "reduction"_a, "axis"_a.none(), "fill"_a.none(), "check"_a,
             "src"_a, "offsets"_a, "out"_a.none(), "empty"_a, "stream"_a.none(), "wait"_a);
  module.def("check_indices", &check_indices, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace samebits::python
