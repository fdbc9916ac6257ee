// Attention on a GPU.
#pragma once

#include "attention/gpu_plan.hpp"

namespace samebits::detail::attention {

void run_on_gpu(const Problem& problem, const GpuPlan& plan, Stream stream, Allocator* allocator);

}  // namespace samebits::detail::attention
