// Orders a kernel after the one before it in the stream.
#pragma once

#include "runtime/kernels/hardware.hpp"

namespace samebits::detail::cuda {

/// Waits for the kernel before this one. It must come before any access to global memory.
__device__ __forceinline__ void begin_pass([[maybe_unused]] Sync sync) {
#if __CUDA_ARCH__ >= 900
  if (sync == Sync::dependent) asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// `count`, held to [0, limit].
__device__ __forceinline__ int clamp_count(int64_t count, int limit) {
  return count <= 0 ? 0 : count < limit ? static_cast<int>(count) : limit;
}

}  // namespace samebits::detail::cuda
