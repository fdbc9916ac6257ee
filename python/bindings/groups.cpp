// The scatter, index and segment reductions of samebits._core.
#include "samebits/groups.hpp"

#include <utility>

#include "call.hpp"
#include "scatter/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

// In the order of GroupReduction.
constexpr const char* kNames[] = {"sum", "prod", "mean", "amax", "amin"};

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

struct PlanCall : Call {
  explicit PlanCall(std::int64_t size) : size(size) {}

  Plan run(const Context& context, nb::handle index) const {
    const View view = view_of(index);
    free_idle_plans();
    const auto held = std::make_shared<PlanInArrays>(PlanInArrays{context.allocator(index), {}});
    Stream queue = context.stream_for(index, view.device);
    {
      const WithoutGil released;
      held->plan.emplace(view, size, queue, &held->allocator);
    }
    held->allocator.drop_free_blocks();
    // A library whose calls wait hides its streams, so no stream protects the plan's arrays.
    if (context.wait && held->memory() != nullptr) held->memory()->stream_ordered = false;
    return Plan(held);
  }

  std::int64_t size;
};

struct GroupCall : Call {
  GroupCall(int reduction, nb::handle axis, IndexCheck check, std::uint8_t order)
      : reduction(static_cast<GroupReduction>(reduction)),
        axis(to_axis(axis)),
        check(check),
        order(order) {}

  GroupOptions options(bool include_self, const void* fill, Stream queue,
                       Allocator& allocator) const {
    return {include_self,
            check == IndexCheck::wait,
            fill,
            queue,
            &allocator,
            check == IndexCheck::device_assert,
            static_cast<Order>(order)};
  }

  GroupReduction reduction;
  std::int64_t axis;
  IndexCheck check;
  std::uint8_t order;
};

struct ScatterCall : GroupCall {
  ScatterCall(int reduction, nb::handle axis, IndexCheck check, bool elementwise, bool include_self,
              nb::object plan, std::uint8_t order)
      : GroupCall(reduction, axis, check, order),
        elementwise(elementwise),
        include_self(include_self),
        plan(std::move(plan)) {}

  nb::object run(const Context& context, nb::handle x, nb::handle src, nb::handle index,
                 nb::object out) const {
    const View original = view_of(x);
    const View source = view_of(src);
    const ScatterPlan* planned = plan.is_none() ? nullptr : nb::cast<const Plan&>(plan).get();
    free_idle_plans();
    const View entries = planned == nullptr ? View(view_of(index)) : View();
    LibraryAllocator allocator = context.allocator(x);
    detail::checked_range(original, "x");
    if (out.is_none()) out = allocator.array(original.shape, original.dtype);
    const MutableView target = view_of(out);
    context.run(x, original.device, [&](Stream queue) {
      const GroupOptions chosen = options(include_self, nullptr, queue, allocator);
      if (planned != nullptr)
        return index_reduce(reduction, original, axis, *planned, source, target, chosen);
      if (elementwise)
        return scatter_reduce(reduction, original, axis, entries, source, target, chosen);
      index_reduce(reduction, original, axis, entries, source, target, chosen);
    });
    return out;
  }

  nb::object settings() const {
    return dict_of("reduction"_a = static_cast<int>(reduction), "axis"_a = axis,
                   "check"_a = static_cast<int>(check), "elementwise"_a = elementwise,
                   "include_self"_a = include_self, "order"_a = order);
  }

  bool elementwise;
  bool include_self;
  nb::object plan;
};

struct SegmentCall : GroupCall {
  SegmentCall(int reduction, nb::handle axis, IndexCheck check, std::optional<nb::bytes> fill,
              std::uint8_t order)
      : GroupCall(reduction, axis, check, order), fill(std::move(fill)) {}

  nb::object run(const Context& context, nb::handle src, nb::handle offsets, nb::object out) const {
    const View source = view_of(src);
    const View bounds = view_of(offsets);
    const void* filler = fill ? fill->data() : nullptr;
    LibraryAllocator allocator = context.allocator(src);
    detail::checked_range(source, "src");
    detail::checked_range(bounds, "offsets");
    if (out.is_none())
      out = allocator.array(segment_shape(source.shape, axis, bounds.shape), source.dtype);
    const MutableView target = view_of(out);
    context.run(src, source.device, [&](Stream queue) {
      segment_reduce(reduction, source, axis, bounds, target,
                     options(false, filler, queue, allocator));
    });
    return out;
  }

  nb::object settings() const {
    return dict_of("reduction"_a = static_cast<int>(reduction), "axis"_a = axis,
                   "check"_a = static_cast<int>(check), "fill"_a = fill, "order"_a = order);
  }

  std::optional<nb::bytes> fill;
};

}  // namespace

void bind_groups(nb::module_& module) {
  nb::list names;
  for (const char* name : kNames) names.append(name);
  module.attr("GROUP_REDUCTIONS") = nb::tuple(names);

  nb::enum_<IndexCheck>(module, "IndexCheck")
      .value("DEFERRED", IndexCheck::deferred)
      .value("WAIT", IndexCheck::wait)
      .value("DEVICE_ASSERT", IndexCheck::device_assert);
  module.def("check_indices", &check_indices, nb::call_guard<WithoutGil>());

  nb::class_<Plan>(module, "Plan", nb::dynamic_attr());  // NOLINT(bugprone-unused-raii)
  nb::class_<PlanCall, Call>(module, "PlanCall")
      .def(nb::init<std::int64_t>(), "size"_a)
      .def("run", &PlanCall::run, "context"_a, "index"_a);

  nb::class_<GroupCall, Call>(module, "GroupCall")
      .def_prop_ro("name",
                   [](const GroupCall& call) { return kNames[static_cast<int>(call.reduction)]; })
      .def_ro("axis", &GroupCall::axis);
  nb::class_<ScatterCall, GroupCall>(module, "ScatterCall")
      .def(nb::init<int, nb::handle, IndexCheck, bool, bool, nb::object, std::uint8_t>(),
           "reduction"_a, "axis"_a.none(), "check"_a, "elementwise"_a = false,
           "include_self"_a = true, "plan"_a = nb::none(), "order"_a = 0)
      .def_ro("elementwise", &ScatterCall::elementwise)
      .def_ro("include_self", &ScatterCall::include_self)
      .def_ro("plan", &ScatterCall::plan)
      .def_prop_ro("settings", &ScatterCall::settings)
      .def("run", &ScatterCall::run, "context"_a, "x"_a, "src"_a, "index"_a = nb::none(),
           nb::kw_only(), "out"_a = nb::none());
  nb::class_<SegmentCall, GroupCall>(module, "SegmentCall")
      .def(nb::init<int, nb::handle, IndexCheck, std::optional<nb::bytes>, std::uint8_t>(),
           "reduction"_a, "axis"_a.none(), "check"_a, "fill"_a = nb::none(), "order"_a = 0)
      .def_prop_ro("settings", &SegmentCall::settings)
      .def("run", &SegmentCall::run, "context"_a, "src"_a, "offsets"_a, nb::kw_only(),
           "out"_a = nb::none());
}

}  // namespace samebits::python
