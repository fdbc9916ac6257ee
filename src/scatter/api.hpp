// Grouped reductions: the entry points beyond samebits/groups.hpp.
#pragma once

#include <vector>

#include "runtime/cuda/source.hpp"
#include "scatter/cpu.hpp"

namespace samebits::detail {

/// `scatter_reduce` for an index that is too large for one sort. The arguments are as in
/// `for_each_batch`.
void scatter_in_batches(const GroupProblem& whole, GroupReduction reduction, int64_t axis,
                        const View& index, const View& src, const View& out,
                        const GroupOptions& options, int64_t most_entries);

/// The kernels that the usual reductions of sources of this dtype can need.
std::vector<cuda::KernelSource> scatter_kernels(DType input);

}  // namespace samebits::detail
