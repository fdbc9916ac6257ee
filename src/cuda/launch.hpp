// The CUDA back end, as host code sees it. Builds without CUDA get absent.cpp in its place.
#pragma once

#include "plan/plan.hpp"

namespace samebits::detail::cuda {

int multiprocessors(int device);

/// Queues the plan. `allocator` may be null.
void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator);

void synchronize(int device, Stream stream);

}  // namespace samebits::detail::cuda
