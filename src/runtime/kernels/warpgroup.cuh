// What the four warps of a warpgroup do together on sm_90a, beside wgmma.
#pragma once

#include "core/portable.hpp"

namespace samebits::detail::cuda {

/// Lets TMA and wgmma see what this thread has written to shared memory, or has waited for.
__device__ __forceinline__ void publish_shared_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Hands the registers beyond `Count` a thread to other warpgroups.
template <int Count>
__device__ __forceinline__ void give_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Waits until each thread has `Count` registers.
template <int Count>
__device__ __forceinline__ void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

}  // namespace samebits::detail::cuda
