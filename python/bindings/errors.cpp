#include "errors.hpp"

#include "samebits/samebits.hpp"

namespace samebits::python {
namespace {

namespace nb = nanobind;

void raise_marked(nb::handle type, const std::exception& cause) {
  const nb::object error = type(cause.what());
  error.attr("_bad_input") = true;
  PyErr_SetObject(type.ptr(), error.ptr());
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const WrongKind& error) {
    raise_marked(PyExc_TypeError, error);
  } catch (const std::invalid_argument& error) {
    raise_marked(PyExc_ValueError, error);
  } catch (const std::out_of_range& error) {
    raise_marked(PyExc_IndexError, error);
  }
}

}  // namespace

// Later translators are asked first.
void bind_errors(nb::module_& module) {
  nb::register_exception_translator(translate);
  nb::exception<DTypeError>(module, "DTypeError", PyExc_TypeError).attr("_bad_input") = true;
  nb::exception<CudaError>(module, "CudaError", PyExc_RuntimeError);  // NOLINT(bugprone-*)
}

}  // namespace samebits::python
