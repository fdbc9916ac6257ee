// The scatter, index and segment reductions of samebits._core.
#include "samebits/groups.hpp"

#include <utility>

#include "call.hpp"
#include "ops/recipes.hpp"
#include "scatter/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

const char* name_of(GroupReduction reduction) {
  return detail::name_of(detail::dense_reduction(reduction));
}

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

const ScatterPlan* plan_in(nb::handle plan) {
  return plan.is_none() ? nullptr : nb::cast<const Plan&>(plan).get();
}

struct GroupCall : Call {
  GroupCall(int reduction, nb::handle axis, IndexCheck check, std::uint8_t order, double parameter,
            bool finds_positions)
      : reduction(static_cast<GroupReduction>(reduction)),
        axis(to_axis(axis)),
        check(check),
        order(order),
        parameter(parameter),
        finds_positions(finds_positions) {}

  // Calls `reduce(out's view, options)`. Returns `out`, and the positions if they are wanted.
  template <class Reduce>
  nb::object finish(const Context& context, nb::handle like, Device device,
                    LibraryAllocator& allocator, nb::handle gather, nb::handle weights,
                    nb::object out, Reduce reduce) const {
    const MutableView target = view_of(out);
    const nb::object positions =
        finds_positions ? allocator.array(target.shape, DType::int64) : nb::none();
    const std::optional<View> rows = optional_view(gather), factors = optional_view(weights);
    const std::optional<MutableView> found = optional_output(positions);
    context.run(like, device, [&](Stream queue) {
      reduce(target, GroupOptions{.check = check == IndexCheck::wait,
                                  .stream = queue,
                                  .allocator = &allocator,
                                  .asserts = check == IndexCheck::device_assert,
                                  .order = static_cast<Order>(order),
                                  .correction = parameter,
                                  .ord = parameter,
                                  .gather = rows ? &*rows : nullptr,
                                  .weights = factors ? &*factors : nullptr,
                                  .positions = found ? &*found : nullptr});
    });
    return finds_positions ? nb::make_tuple(out, positions) : std::move(out);
  }

  template <class... Named>
  nb::object settings_with(Named&&... named) const {
    return dict_of("reduction"_a = static_cast<int>(reduction), "axis"_a = axis,
                   "check"_a = static_cast<int>(check), "order"_a = order,
                   "parameter"_a = parameter, "finds_positions"_a = finds_positions,
                   std::forward<Named>(named)...);
  }

  GroupReduction reduction;
  std::int64_t axis;
  IndexCheck check;
  std::uint8_t order;
  double parameter;
  bool finds_positions;
};

struct ScatterCall : GroupCall {
  ScatterCall(int reduction, nb::handle axis, IndexCheck check, bool elementwise, bool include_self,
              nb::object plan, std::uint8_t order, double parameter, bool finds_positions)
      : GroupCall(reduction, axis, check, order, parameter, finds_positions),
        elementwise(elementwise),
        include_self(include_self),
        plan(std::move(plan)) {}

  nb::object run(const Context& context, nb::handle x, nb::handle src, nb::handle index,
                 nb::handle gather, nb::handle weights, nb::object out) const {
    const View original = view_of(x);
    const View source = view_of(src);
    const ScatterPlan* planned = plan_in(plan);
    free_idle_plans();
    const View entries = planned == nullptr ? View(view_of(index)) : View();
    LibraryAllocator allocator = context.allocator(x);
    detail::checked_range(original, "x");
    if (out.is_none()) out = allocator.array(original.shape, original.dtype);
    return finish(
        context, x, original.device, allocator, gather, weights, std::move(out),
        [&](const MutableView& target, GroupOptions options) {
          options.include_self = include_self;
          if (planned != nullptr)
            return index_reduce(reduction, original, axis, *planned, source, target, options);
          if (elementwise)
            return scatter_reduce(reduction, original, axis, entries, source, target, options);
          index_reduce(reduction, original, axis, entries, source, target, options);
        });
  }

  nb::object settings() const {
    return settings_with("elementwise"_a = elementwise, "include_self"_a = include_self);
  }

  bool elementwise;
  bool include_self;
  nb::object plan;
};

struct SegmentCall : GroupCall {
  SegmentCall(int reduction, nb::handle axis, IndexCheck check, std::optional<nb::bytes> fill,
              std::uint8_t order, double parameter, bool finds_positions)
      : GroupCall(reduction, axis, check, order, parameter, finds_positions),
        fill(std::move(fill)) {}

  nb::object run(const Context& context, nb::handle src, nb::handle offsets, nb::handle gather,
                 nb::handle weights, nb::object out) const {
    const View source = view_of(src);
    const View bounds = view_of(offsets);
    const void* filler = fill ? fill->data() : nullptr;
    LibraryAllocator allocator = context.allocator(src);
    detail::checked_range(source, "src");
    detail::checked_range(bounds, "offsets");
    if (out.is_none())
      out = allocator.array(segment_shape(source.shape, axis, bounds.shape), source.dtype);
    return finish(context, src, source.device, allocator, gather, weights, std::move(out),
                  [&](const MutableView& target, GroupOptions options) {
                    options.fill = filler;
                    segment_reduce(reduction, source, axis, bounds, target, options);
                  });
  }

  nb::object settings() const { return settings_with("fill"_a = fill); }

  std::optional<nb::bytes> fill;
};

struct GroupSoftmaxCall : Call {
  GroupSoftmaxCall(nb::handle axis, std::optional<std::int64_t> size, bool log, bool check,
                   nb::object plan)
      : axis(to_axis(axis)), size(size), log(log), check(check), plan(std::move(plan)) {}

  nb::object run(const Context& context, nb::handle src, nb::handle index, nb::object out) const {
    const View source = view_of(src);
    const ScatterPlan* planned = plan_in(plan);
    const View entries = planned == nullptr ? View(view_of(index)) : View();
    LibraryAllocator allocator = context.allocator(src);
    detail::checked_range(source, "src");
    if (out.is_none()) out = allocator.array(source.shape, source.dtype);
    const MutableView target = view_of(out);
    context.run(src, source.device, [&](Stream queue) {
      const GroupSoftmaxOptions options{log, check, queue, &allocator};
      if (planned != nullptr) return index_softmax(source, axis, *planned, target, options);
      if (size) return index_softmax(source, axis, entries, *size, target, options);
      segment_softmax(source, axis, entries, target, options);
    });
    return out;
  }

  nb::object settings() const {
    return dict_of("axis"_a = axis, "size"_a = size, "log"_a = log, "check"_a = check);
  }

  std::int64_t axis;
  std::optional<std::int64_t> size;
  bool log;
  bool check;
  nb::object plan;
};

}  // namespace

void bind_groups(nb::module_& module) {
  nb::list names;
  for (int i = 0; i < detail::kGroupReductions; ++i)
    names.append(name_of(static_cast<GroupReduction>(i)));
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
      .def_prop_ro("name", [](const GroupCall& call) { return name_of(call.reduction); })
      .def_ro("axis", &GroupCall::axis)
      .def_ro("parameter", &GroupCall::parameter)
      .def_ro("finds_positions", &GroupCall::finds_positions);
  nb::class_<ScatterCall, GroupCall>(module, "ScatterCall")
      .def(nb::init<int, nb::handle, IndexCheck, bool, bool, nb::object, std::uint8_t, double,
                    bool>(),
           "reduction"_a, "axis"_a.none(), "check"_a, "elementwise"_a = false,
           "include_self"_a = true, "plan"_a = nb::none(), "order"_a = 0, "parameter"_a = 0.0,
           "finds_positions"_a = false)
      .def_ro("elementwise", &ScatterCall::elementwise)
      .def_ro("include_self", &ScatterCall::include_self)
      .def_ro("plan", &ScatterCall::plan)
      .def_prop_ro("settings", &ScatterCall::settings)
      .def("run", &ScatterCall::run, "context"_a, "x"_a, "src"_a, "index"_a = nb::none(),
           "gather"_a = nb::none(), "weights"_a = nb::none(), nb::kw_only(), "out"_a = nb::none());
  nb::class_<SegmentCall, GroupCall>(module, "SegmentCall")
      .def(nb::init<int, nb::handle, IndexCheck, std::optional<nb::bytes>, std::uint8_t, double,
                    bool>(),
           "reduction"_a, "axis"_a.none(), "check"_a, "fill"_a = nb::none(), "order"_a = 0,
           "parameter"_a = 0.0, "finds_positions"_a = false)
      .def_prop_ro("settings", &SegmentCall::settings)
      .def("run", &SegmentCall::run, "context"_a, "src"_a, "offsets"_a, "gather"_a = nb::none(),
           "weights"_a = nb::none(), nb::kw_only(), "out"_a = nb::none());
  nb::class_<GroupSoftmaxCall, Call>(module, "GroupSoftmaxCall")
      .def(nb::init<nb::handle, std::optional<std::int64_t>, bool, bool, nb::object>(),
           "axis"_a.none(), "size"_a.none(), "log"_a, "check"_a, "plan"_a = nb::none())
      .def_ro("axis", &GroupSoftmaxCall::axis)
      .def_ro("plan", &GroupSoftmaxCall::plan)
      .def_prop_ro("settings", &GroupSoftmaxCall::settings)
      .def("run", &GroupSoftmaxCall::run, "context"_a, "src"_a, "index"_a = nb::none(),
           nb::kw_only(), "out"_a = nb::none());
}

}  // namespace samebits::python
