// The CUDA back end, as host code sees it. Builds without CUDA get absent.cpp in its place.
#pragma once

#include <memory>

#include "plan/normalize.hpp"

namespace samebits::detail::cuda {

GpuLimits limits(int device);

/// Queues the plan. `allocator` may be null.
void launch(const Problem& problem, const Plan& plan, Stream stream, Allocator* allocator);
void normalize(const Scaling& scaling, Stream stream, Allocator* allocator, const Forced& forced);

/// Memory that is freed in stream order. `allocator` may be null, and no bytes give null.
std::shared_ptr<void> take_scratch(std::size_t bytes, int device, Stream stream,
                                   Allocator* allocator);

void synchronize(int device, Stream stream);

}  // namespace samebits::detail::cuda
