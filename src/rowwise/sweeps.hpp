// The row-wise operations that run as sweeps.
#pragma once

#include "rowwise/problem.hpp"

namespace samebits::detail {

inline constexpr int64_t kLongestSweptRow = 1024;

/// softmax or log_softmax, for short rows that are contiguous but not made of aligned packs.
void sweep_softmax(const RowwiseProblem& problem, Stream stream, Allocator* allocator);

/// The kernels of that and of the gradients, for the usual layouts.
std::vector<cuda::KernelSource> softmax_sweep_kernels(DType input);

}  // namespace samebits::detail
