// Dense reductions: the entry points for the bindings and for other capabilities.
#pragma once

#include <vector>

#include "reduce/cpu_map.hpp"
#include "reduce/routes.hpp"
#include "runtime/cuda/source.hpp"

namespace samebits::detail {

/// Sends a problem to the back end of its device.
void run(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced = {});

/// The problem's axes as text. `explain` adds what `run` would do.
std::string describe(const Problem& problem);
std::string explain(const Problem& problem, Stream stream, const Forced& forced = {});

/// Whether a CPU folds neighbouring outputs side by side, and not one after the other.
bool folds_columns(const Geometry& geometry);

/// The kernels that dense calls on inputs of this dtype can need, with a mask or without. Of the
/// conversions by `dtype`, it covers halves to float32, and the sum and 2-norm in float64.
std::vector<cuda::KernelSource> reduce_kernels(DType input, bool masked);

}  // namespace samebits::detail
