// The CUDA back end, as host code sees it. Builds without CUDA get absent.cpp in its place.
#pragma once

#include "plan/normalize.hpp"

namespace samebits::detail::cuda {

GpuLimits limits(int device);

/// Queues the plan. `allocator` may be null.
void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator);
void normalize(const Scaling& scaling, Stream stream, Allocator* allocator, const Forced& forced);

void synchronize(int device, Stream stream);

}  // namespace samebits::detail::cuda
