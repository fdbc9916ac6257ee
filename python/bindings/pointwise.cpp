// The pointwise functions of samebits._core.
#include "call.hpp"
#include "pointwise/api.hpp"

namespace samebits::python {
namespace {

using namespace nb::literals;

void evaluate(const Context& context, int function, nb::handle out, const nb::args& given) {
  std::vector<detail::pointwise::Operand> operands;
  operands.reserve(given.size());
  for (const nb::handle operand : given) {
    if (PyFloat_Check(operand.ptr())) {
      operands.emplace_back(nb::cast<double>(operand));
    } else {
      operands.emplace_back(View(view_of(operand)));
    }
  }
  const MutableView output = view_of(out);
  context.run(out, output.device, [&](Stream stream) {
    detail::pointwise::evaluate(function, operands, output, stream);
  });
}

}  // namespace

void bind_pointwise(nb::module_& module) {
  module.attr("POINTWISE_FUNCTIONS") = names_of(detail::pointwise::function_names());
  module.def("pointwise", &evaluate, "context"_a, "function"_a, "out"_a, "operands"_a);
}

}  // namespace samebits::python
