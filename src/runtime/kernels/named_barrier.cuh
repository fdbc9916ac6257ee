// The block's own numbered barriers, for some of its warps. Number 0 is that of __syncthreads.
#pragma once

namespace samebits::detail::cuda {

/// It opens once `Threads` threads have come to it, by any of these calls.
template <int Threads>
struct NamedBarrier {
  int number;

  __device__ __forceinline__ void wait() const {
    asm volatile("bar.sync %0, %1;" ::"r"(number), "n"(Threads) : "memory");
  }
  __device__ __forceinline__ void arrive() const {
    asm volatile("bar.arrive %0, %1;" ::"r"(number), "n"(Threads) : "memory");
  }
  /// Waits, and tells whether any thread passed true.
  __device__ __forceinline__ bool any(bool condition) const {
    int found;
    asm volatile(
        "{ .reg .pred p; setp.ne.s32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.s32 %0, 1, 0, p; "
        "}"
        : "=r"(found)
        : "r"(int{condition}), "r"(number), "n"(Threads));
    return found != 0;
  }
};

}  // namespace samebits::detail::cuda
