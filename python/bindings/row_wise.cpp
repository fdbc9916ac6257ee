// The row-wise operations of samebits._core: softmax, log_softmax and rms_norm.
#include <nanobind/stl/string.h>

#include "call.hpp"
#include "rowwise/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

struct RowWiseCall : Call {
  RowWiseCall(int operation, nb::handle axis, std::optional<int> dtype, double eps, bool explain)
      : Call{explain}, operation(operation), axis(to_axis(axis)), dtype(dtype), eps(eps) {}

  nb::object run(const Context& context, nb::handle x, nb::handle weight, nb::object out) const {
    const View input = view_of(x);
    const DType result = to_dtype(dtype).value_or(input.dtype);
    const std::optional<View> weights = optional_view(weight);
    LibraryAllocator allocator = context.allocator(x);
    detail::checked_range(input, "the input");
    if (out.is_none() && !explain) out = allocator.array(input.shape, result);
    const MutableView output =
        out.is_none() ? placeholder_output(input.shape, result, input.device) : view_of(out);
    const auto problem = make_rowwise(static_cast<detail::RowwiseKind>(operation), input, axis,
                                      weights, eps, output, {.dtype = result});
    if (explain) {
      return nb::cast(detail::explain(problem, context.stream_for(x, input.device), forced));
    }
    context.run(x, input.device,
                [&](Stream queue) { detail::run(problem, queue, &allocator, forced); });
    return out;
  }

  int operation;
  std::int64_t axis;
  std::optional<int> dtype;
  double eps;
};

}  // namespace

void bind_row_wise(nb::module_& module) {
  nb::list names;
  for (const char* name : detail::kRowwiseNames) names.append(name);
  module.attr("ROW_WISE_OPERATIONS") = nb::tuple(names);

  nb::class_<RowWiseCall, Call>(module, "RowWiseCall")
      .def(nb::init<int, nb::handle, std::optional<int>, double, bool>(), "operation"_a,
           "axis"_a.none(), "dtype"_a = nb::none(), "eps"_a = 0.0, "explain"_a = false)
      .def_prop_ro("name",
                   [](const RowWiseCall& call) { return detail::kRowwiseNames[call.operation]; })
      .def_ro("axis", &RowWiseCall::axis)
      .def_ro("eps", &RowWiseCall::eps)
      .def("run", &RowWiseCall::run, "context"_a, "x"_a, "weight"_a = nb::none(), nb::kw_only(),
           "out"_a = nb::none());
}

}  // namespace samebits::python
