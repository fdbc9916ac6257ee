#pragma once

#include "product/gpu_plan.hpp"

namespace samebits::detail::cuda {

void multiply(const GpuProductPlan& plan, Stream stream, Allocator* allocator);

}  // namespace samebits::detail::cuda
