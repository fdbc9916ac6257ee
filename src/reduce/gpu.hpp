// Runs a plan on a GPU.
#pragma once

#include "reduce/plan.hpp"

namespace samebits::detail::cuda {

/// Queues the plan. `allocator` may be null.
void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator);

/// Every kernel that a problem with this operation, map and conversions could need.
std::vector<KernelSource> possible_kernels(const Problem& problem);

}  // namespace samebits::detail::cuda
