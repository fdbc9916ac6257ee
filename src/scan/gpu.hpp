#pragma once

#include "scan/problem.hpp"

namespace samebits::detail::cuda {

/// For a problem with at least one element.
void scan(const ScanProblem& problem, Stream stream, Allocator* allocator);

}  // namespace samebits::detail::cuda
