// The commonest fold, a sum of contiguous floats, with its lower levels kept in vector registers.
#pragma once

#include "ops/cpu/loops.hpp"

namespace samebits::detail::cpu {

inline constexpr int kShortestSpan = 8 * kGranule, kLongestSpan = 2048;

/// Pads each run to `span` values, a power of two, and writes the sums of its kGranule subtrees.
using SpanSummer = void (*)(const Runs& runs, int span, float* sums);

/// Null for another operation, and for an instruction set before AVX2.
SpanSummer span_summer_for(const OperationInfo& operation);

}  // namespace samebits::detail::cpu
