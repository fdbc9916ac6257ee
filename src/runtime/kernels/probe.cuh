// Never runs. The driver is asked how large its clusters could be.
#pragma once

#include "runtime/kernels/hardware.hpp"

namespace samebits::detail::cuda {

__global__ __launch_bounds__(kMaxThreads, 2) void probe() {}

}  // namespace samebits::detail::cuda
