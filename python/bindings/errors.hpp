// The exceptions of samebits._core.
#pragma once

#include <nanobind/nanobind.h>

#include <stdexcept>

namespace samebits::python {

/// An argument of the wrong kind, such as a sparse tensor. It becomes a TypeError.
struct WrongKind : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

/// Bad input raises a TypeError, ValueError or IndexError with the attribute `_bad_input`. That
/// lets the torch override tell a call that samebits refuses from a bug.
void bind_errors(nanobind::module_& module);

}  // namespace samebits::python
