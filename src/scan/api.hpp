// The entry points of scans, beyond those of samebits/scan.hpp.
#pragma once

#include <vector>

#include "runtime/cuda/source.hpp"
#include "scan/problem.hpp"

namespace samebits::detail {

void solve(const ScanProblem& problem, Stream stream, Allocator* allocator);

/// What `solve` would run.
std::string describe(const ScanProblem& problem);

/// The kernels of cumsum and its gradient.
std::vector<cuda::KernelSource> scan_kernels(DType input);

}  // namespace samebits::detail
