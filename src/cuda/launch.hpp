// The CUDA back end, as host code sees it. Builds without CUDA get absent.cpp in its place.
#pragma once

#include "cuda/memory.hpp"
#include "plan/normalize.hpp"

namespace samebits::detail::cuda {

/// Those of the stream's context, which may hold only a part of the GPU.
GpuLimits limits(int device, Stream stream);

/// Queues the plan. `allocator` may be null.
void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator);
void normalize(const Scaling& scaling, Stream stream, Allocator* allocator, const Forced& forced);

bool is_capturing(Stream stream);
void synchronize(int device, Stream stream);

}  // namespace samebits::detail::cuda
