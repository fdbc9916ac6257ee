// The losses of samebits._core, and their gradients.
#include "call.hpp"
#include "loss/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

// The core takes the result's dtype from `out`.
MutableView checked_output(nb::handle out, DType dtype) {
  MutableView view = view_of(out);
  if (view.dtype != dtype) {
    throw DTypeError(std::string("out has the dtype ") + name_of(view.dtype) + " but must have " +
                     name_of(dtype));
  }
  return view;
}

struct ClassLossCall : Call {
  ClassLossCall(int loss, nb::handle axis, std::int64_t ignore_index, int reduction,
                double label_smoothing, std::optional<int> dtype, IndexCheck check)
      : loss(loss),
        axis(axis.is_none() ? std::nullopt : std::optional(to_axis(axis))),
        ignore_index(ignore_index),
        reduction(reduction),
        label_smoothing(label_smoothing),
        dtype(dtype),
        check(check) {}

  nb::object run(const Context& context, nb::handle x, nb::handle target, nb::handle weight,
                 nb::handle total_weight, bool keeps_statistics, nb::object out) const {
    const View input = view_of(x);
    const View targets = view_of(target);
    const DType result = to_dtype(dtype).value_or(input.dtype);
    LibraryAllocator allocator = context.allocator(x);
    ClassLossOptions options = options_for(weight, allocator);
    options.total_weight = optional_output(total_weight);
    detail::checked_range(input, "the input");
    if (out.is_none())
      out = allocator.array(class_loss_shape(kind(), input.shape, options), result);
    const MutableView output = checked_output(out, result);
    nb::object statistics;
    if (keeps_statistics) {
      ClassLossOptions of_rows = options;
      of_rows.reduction = LossReduction::none;
      const auto rows = detail::checked_count(class_loss_shape(kind(), input.shape, of_rows), "x");
      statistics = allocator.array({2, rows}, detail::accumulator_of(result));
      options.statistics = view_of(statistics);
    }
    context.run(x, input.device, [&](Stream queue) {
      options.stream = queue;
      class_loss(kind(), input, targets, output, options);
    });
    return keeps_statistics ? nb::make_tuple(out, statistics) : out;
  }

  void backward(const Context& context, nb::handle grad, nb::handle x, nb::handle target,
                nb::handle weight, nb::handle statistics, nb::handle of_x) const {
    const View upstream = view_of(grad);
    const View input = view_of(x);
    const View targets = view_of(target);
    const MutableView gradient = view_of(of_x);
    LibraryAllocator allocator = context.allocator(x);
    ClassLossOptions options = options_for(weight, allocator);
    options.statistics = optional_output(statistics);
    context.run(x, input.device, [&](Stream queue) {
      options.stream = queue;
      class_loss_backward(kind(), upstream, input, targets, gradient, options);
    });
  }

  detail::ClassLoss kind() const { return static_cast<detail::ClassLoss>(loss); }

  ClassLossOptions options_for(nb::handle weight, Allocator& allocator) const {
    return {.reduction = static_cast<LossReduction>(reduction),
            .weight = optional_view(weight),
            .axis = axis,
            .ignore_index = ignore_index,
            .label_smoothing = label_smoothing,
            .check = check == IndexCheck::wait,
            .asserts = check == IndexCheck::device_assert,
            .allocator = &allocator};
  }

  nb::object settings() const {
    return dict_of("loss"_a = loss, "axis"_a = axis, "ignore_index"_a = ignore_index,
                   "reduction"_a = reduction, "label_smoothing"_a = label_smoothing,
                   "dtype"_a = dtype, "check"_a = static_cast<int>(check));
  }

  int loss;
  std::optional<std::int64_t> axis;
  std::int64_t ignore_index;
  int reduction;
  double label_smoothing;
  std::optional<int> dtype;
  IndexCheck check;
};

struct ElementLossCall : Call {
  ElementLossCall(int loss, int reduction, double threshold, std::optional<int> dtype, bool check)
      : loss(loss), reduction(reduction), threshold(threshold), dtype(dtype), check(check) {}

  nb::object run(const Context& context, nb::handle x, nb::handle target, nb::handle weight,
                 nb::handle pos_weight, nb::object out) const {
    const View input = view_of(x);
    const View targets = view_of(target);
    const DType result = to_dtype(dtype).value_or(input.dtype);
    LibraryAllocator allocator = context.allocator(x);
    ElementLossOptions options = options_for(weight, pos_weight, allocator);
    detail::checked_range(input, "the input");
    if (out.is_none())
      out =
          allocator.array(options.reduction == LossReduction::none ? input.shape : Dims{}, result);
    const MutableView output = checked_output(out, result);
    context.run(x, input.device, [&](Stream queue) {
      options.stream = queue;
      element_loss(static_cast<ElementLoss>(loss), input, targets, output, options);
    });
    return out;
  }

  void backward(const Context& context, nb::handle grad, nb::handle x, nb::handle target,
                nb::handle weight, nb::handle pos_weight, nb::handle of_x,
                nb::handle of_target) const {
    const View upstream = view_of(grad);
    const View input = view_of(x);
    const View targets = view_of(target);
    const std::array gradients{optional_output(of_x), optional_output(of_target)};
    LibraryAllocator allocator = context.allocator(x);
    ElementLossOptions options = options_for(weight, pos_weight, allocator);
    context.run(x, input.device, [&](Stream queue) {
      options.stream = queue;
      element_loss_backward(static_cast<ElementLoss>(loss), upstream, input, targets, gradients[0],
                            gradients[1], options);
    });
  }

  ElementLossOptions options_for(nb::handle weight, nb::handle pos_weight,
                                 Allocator& allocator) const {
    return {.reduction = static_cast<LossReduction>(reduction),
            .threshold = threshold,
            .weight = optional_view(weight),
            .pos_weight = optional_view(pos_weight),
            .check = check,
            .allocator = &allocator};
  }

  nb::object settings() const {
    return dict_of("loss"_a = loss, "reduction"_a = reduction, "threshold"_a = threshold,
                   "dtype"_a = dtype, "check"_a = check);
  }

  int loss;
  int reduction;
  double threshold;
  std::optional<int> dtype;
  bool check;
};

}  // namespace

void bind_losses(nb::module_& module) {
  module.attr("CLASS_LOSSES") = names_of(detail::kClassLossNames);
  module.attr("ELEMENT_LOSSES") = names_of(detail::kElementLossNames);
  module.attr("LOSS_REDUCTIONS") = names_of(detail::kLossReductionNames);

  nb::class_<ClassLossCall, Call>(module, "ClassLossCall")
      .def(nb::init<int, nb::handle, std::int64_t, int, double, std::optional<int>, IndexCheck>(),
           "loss"_a, "axis"_a.none(), "ignore_index"_a, "reduction"_a, "label_smoothing"_a,
           "dtype"_a.none(), "check"_a)
      .def_prop_ro("name",
                   [](const ClassLossCall& call) { return detail::kClassLossNames[call.loss]; })
      .def_ro("axis", &ClassLossCall::axis)
      .def_ro("ignore_index", &ClassLossCall::ignore_index)
      .def_ro("reduction", &ClassLossCall::reduction)
      .def_ro("label_smoothing", &ClassLossCall::label_smoothing)
      .def_ro("dtype", &ClassLossCall::dtype)
      .def_ro("check", &ClassLossCall::check)
      .def_prop_ro("settings", &ClassLossCall::settings)
      .def("run", &ClassLossCall::run, "context"_a, "x"_a, "target"_a, "weight"_a.none(),
           "total_weight"_a = nb::none(), "keeps_statistics"_a = false, "out"_a = nb::none())
      .def("backward", &ClassLossCall::backward, "context"_a, "grad"_a, "x"_a, "target"_a,
           "weight"_a.none(), "statistics"_a.none(), "of_x"_a);

  nb::class_<ElementLossCall, Call>(module, "ElementLossCall")
      .def(nb::init<int, int, double, std::optional<int>, bool>(), "loss"_a, "reduction"_a,
           "threshold"_a, "dtype"_a.none(), "check"_a)
      .def_prop_ro("name",
                   [](const ElementLossCall& call) { return detail::kElementLossNames[call.loss]; })
      .def_ro("reduction", &ElementLossCall::reduction)
      .def_ro("threshold", &ElementLossCall::threshold)
      .def_ro("dtype", &ElementLossCall::dtype)
      .def_ro("check", &ElementLossCall::check)
      .def_prop_ro("settings", &ElementLossCall::settings)
      .def("run", &ElementLossCall::run, "context"_a, "x"_a, "target"_a, "weight"_a.none(),
           "pos_weight"_a.none(), "out"_a = nb::none())
      .def("backward", &ElementLossCall::backward, "context"_a, "grad"_a, "x"_a, "target"_a,
           "weight"_a.none(), "pos_weight"_a.none(), "of_x"_a.none(), "of_target"_a.none());
}

}  // namespace samebits::python
