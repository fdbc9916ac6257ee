// The row-wise operations of samebits._core: softmax, log_softmax and rms_norm. Also the gradients
// of the first two, and of logsumexp.
#include <nanobind/stl/string.h>

#include "call.hpp"
#include "rowwise/api.hpp"
#include "samebits/normalize.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

struct RowWiseCall : Call {
  RowWiseCall(int operation, nb::handle axis, std::optional<int> dtype, double eps,
              std::uint8_t order, bool explain)
      : Call{explain},
        operation(operation),
        axis(to_axis(axis)),
        dtype(dtype),
        eps(eps),
        order(order) {}

  nb::object run(const Context& context, nb::handle x, nb::handle weight, nb::object out) const {
    const View input = view_of(x);
    const DType result = to_dtype(dtype).value_or(input.dtype);
    const std::optional<View> weights = optional_view(weight);
    LibraryAllocator allocator = context.allocator(x);
    detail::checked_range(input, "the input");
    if (out.is_none() && !explain) out = allocator.array(input.shape, result);
    const MutableView output =
        out.is_none() ? placeholder_output(input.shape, result, input.device) : view_of(out);
    const auto problem =
        make_rowwise(static_cast<detail::RowwiseKind>(operation), input, axis, weights, eps, output,
                     {.dtype = result, .order = static_cast<Order>(order)});
    if (explain) {
      return nb::cast(detail::explain(problem, context.stream_for(x, input.device), forced));
    }
    context.run(x, input.device,
                [&](Stream queue) { detail::run(problem, queue, &allocator, forced); });
    return out;
  }

  nb::object settings() const {
    return dict_of("operation"_a = operation, "axis"_a = axis, "dtype"_a = dtype, "eps"_a = eps,
                   "order"_a = order);
  }

  int operation;
  std::int64_t axis;
  std::optional<int> dtype;
  double eps;
  std::uint8_t order;
};

void softmax_gradient(const Context& context, bool of_log, nb::handle grad, nb::handle y,
                      std::int64_t axis, nb::handle of_x, std::uint8_t order) {
  const View upstream = view_of(grad);
  const View result = view_of(y);
  const MutableView gradient = view_of(of_x);
  LibraryAllocator allocator = context.allocator(y);
  context.run(y, result.device, [&](Stream queue) {
    (of_log ? log_softmax_backward : softmax_backward)(
        upstream, result, axis, gradient,
        {.order = static_cast<Order>(order), .stream = queue, .allocator = &allocator});
  });
}

void logsumexp_gradient(const Context& context, nb::handle grad, nb::handle x, nb::handle where,
                        nb::handle axis, nb::handle of_x, std::uint8_t order) {
  const View upstream = view_of(grad);
  const View input = view_of(x);
  const std::optional<View> mask = optional_view(where);
  const Axes axes = to_axes(axis);
  const MutableView gradient = view_of(of_x);
  LibraryAllocator allocator = context.allocator(x);
  context.run(x, input.device, [&](Stream queue) {
    Options options{.keepdims = true,
                    .order = static_cast<Order>(order),
                    .stream = queue,
                    .allocator = &allocator};
    options.where = mask ? &*mask : nullptr;
    logsumexp_backward(upstream, input, axes, gradient, options);
  });
}

}  // namespace

void bind_row_wise(nb::module_& module) {
  module.attr("ROW_WISE_OPERATIONS") = names_of(detail::kRowwiseNames);
  nb::class_<RowWiseCall, Call>(module, "RowWiseCall")
      .def(nb::init<int, nb::handle, std::optional<int>, double, std::uint8_t, bool>(),
           "operation"_a, "axis"_a.none(), "dtype"_a = nb::none(), "eps"_a = 0.0, "order"_a = 0,
           "explain"_a = false)
      .def_prop_ro("name",
                   [](const RowWiseCall& call) { return detail::kRowwiseNames[call.operation]; })
      .def_ro("axis", &RowWiseCall::axis)
      .def_ro("eps", &RowWiseCall::eps)
      .def_prop_ro("settings", &RowWiseCall::settings)
      .def("run", &RowWiseCall::run, "context"_a, "x"_a, "weight"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none());
  module.def("softmax_backward", &softmax_gradient, "context"_a, "of_log"_a, "grad"_a, "y"_a,
             "axis"_a, "of_x"_a, "order"_a);
  module.def("logsumexp_backward", &logsumexp_gradient, "context"_a, "grad"_a, "x"_a,
             "where"_a.none(), "axis"_a, "of_x"_a, "order"_a);
}

}  // namespace samebits::python
