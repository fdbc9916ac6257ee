// The scatter, index and segment reductions of samebits._core.
#include "samebits/groups.hpp"

#include <nanobind/stl/optional.h>

#include <utility>

#include "call.hpp"
#include "plan/groups.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;
using OptionalStream = std::optional<std::uintptr_t>;

// The values of `check`, besides 0.
constexpr int kWait = 1;
constexpr int kAssert = 2;

// A plan, and the arrays of the index's library that it lives in.
struct PlanInArrays {
  LibraryAllocator allocator;
  std::optional<ScatterPlan> plan;

  detail::LastingMemory* memory() const { return plan ? plan->groups().lasting : nullptr; }
  bool is_busy() const { return memory() != nullptr && memory()->is_busy(); }
};

// Dropped plans that other streams still read. Their library would hand their arrays out again at
// once, so they wait here for a later call to find them idle. The GIL guards this list.
auto& dropped_plans = *new std::vector<std::shared_ptr<PlanInArrays>>;

void free_idle_plans() {
  // Freeing an array may let another thread in, so the list is emptied first.
  for (const auto& plan : std::exchange(dropped_plans, {})) {
    if (plan->is_busy()) dropped_plans.push_back(plan);
  }
}

class Plan {
 public:
  explicit Plan(std::shared_ptr<PlanInArrays> held) : held_(std::move(held)) {}
  Plan(Plan&&) = default;
  ~Plan() {
    if (held_ != nullptr && held_->is_busy()) dropped_plans.push_back(held_);
  }
  const ScatterPlan* get() const { return held_->plan ? &*held_->plan : nullptr; }

 private:
  std::shared_ptr<PlanInArrays> held_;
};

Plan make_plan(std::int64_t size, nb::handle index, nb::handle /*out*/, nb::handle empty,
               OptionalStream stream, bool wait) {
  const View view = view_of(index);
  free_idle_plans();
  const auto held = std::make_shared<PlanInArrays>(PlanInArrays{{empty, index}, {}});
  run_released(index, view.device, stream, false,
               [&](Stream queue) { held->plan.emplace(view, size, queue, &held->allocator); });
  held->allocator.drop_free_blocks();
  // A library whose calls wait has no stream that we know, so its arrays are ordered on none.
  if (wait && held->memory() != nullptr) held->memory()->stream_ordered = false;
  return Plan(held);
}

nb::object scatter(int code, nb::handle axis, bool elementwise, bool include_self, int check,
                   nb::handle index, nb::handle x, nb::handle src, nb::object out, nb::handle empty,
                   OptionalStream stream, bool wait) {
  const auto reduction = static_cast<GroupReduction>(code);
  const View original = view_of(x);
  const View source = view_of(src);
  const std::int64_t along = to_axis(axis);
  const ScatterPlan* plan =
      nb::isinstance<Plan>(index) ? nb::inst_ptr<Plan>(index)->get() : nullptr;
  free_idle_plans();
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
  nb::class_<Plan>(module, "Plan", nb::dynamic_attr());  // NOLINT(bugprone-unused-raii)
  module.def("plan", &make_plan, "size"_a, "index"_a, "out"_a.none(), "empty"_a, "stream"_a.none(),
             "wait"_a);
  module.def("scatter", &scatter, "reduction"_a, "axis"_a.none(), "elementwise"_a, "include_self"_a,
             "check"_a, "index"_a, "x"_a, "src"_a, "out"_a.none(), "empty"_a, "stream"_a.none(),
             "wait"_a);
  module.def("segments", &segments, "reduction"_a, "axis"_a.none(), "fill"_a.none(), "check"_a,
             "src"_a, "offsets"_a, "out"_a.none(), "empty"_a, "stream"_a.none(), "wait"_a);
  module.def("check_indices", &check_indices, nb::call_guard<WithoutGil>());
}

}  // namespace samebits::python
