// Row-wise operations on the CPU.
#pragma once

#include "rowwise/problem.hpp"

namespace samebits::detail::cpu {

void normalize(const RowwiseProblem& problem);

/// The operands of an epilogue. Each array has one accumulator value for each lane.
struct ScaledRun {
  const char* values;
  const char* factors;
  const char* peaks;
  const char* weights;
};
using Scaler = void (*)(const ScaledRun& run, int lanes, DType written, char* results);

/// For the instruction set in use.
Scaler scaler_for(RowwiseKind kind, DType accumulator);

}  // namespace samebits::detail::cpu
