// Finds out whether a GPU's tensor cores follow the contract, and holds the user's choice for those
// that do not.
#pragma once

#include "core/dtypes.hpp"
#include "runtime/cuda/source.hpp"

namespace samebits::detail {

/// What takes the steps of 16-bit chains.
enum class StepUnit : std::uint8_t {
  portable,                // plain arithmetic
  tensor_cores,            // one instruction a step
  tensor_cores_in_halves,  // two of 8 products each
};

/// The first call for a 16-bit dtype and a device runs the check, and waits for it.
StepUnit step_unit(DType dtype, int device);

cuda::KernelSource check_source(DType dtype, bool in_halves);

using Warn = void (*)(const char* text);
/// How C++ callers are warned.
void print_warning(const char* text);
void warn_once_of_portable_steps(Warn warn);

/// For tests: every GPU takes its steps in halves, and is checked and warned of anew.
void imitate_other_tensor_cores(bool on);

}  // namespace samebits::detail
