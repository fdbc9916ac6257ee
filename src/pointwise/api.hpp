// Pointwise functions, which run as sweeps. Only the torch override uses them.
#pragma once

#include <span>
#include <variant>

#include "sweep/api.hpp"

namespace samebits::detail::pointwise {

/// An array that broadcasts to the result, or one number for all its elements.
using Operand = std::variant<View, double>;

/// By their place in `Functions`.
std::span<const char* const> function_names();

/// All arrays are real. `out` may be one of the operands.
void evaluate(int function, std::span<const Operand> operands, const MutableView& out,
              Stream stream);

/// Those of the functions of one contiguous array.
std::vector<cuda::KernelSource> usual_kernels(DType dtype);

}  // namespace samebits::detail::pointwise
