// Barriers at which some threads arrive and others wait. Clusters and expected bytes need sm_90.
#pragma once

#include "core/portable.hpp"

namespace samebits::detail::cuda {

#if __CUDA_ARCH__ >= 800

/// A barrier in shared memory. A phase ends once it has all its arrivals and all expected bytes.
struct Barrier {
  static constexpr int kBytes = 8;
  uint32_t address;

  __device__ void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  /// Arrives twice: now for this thread's plain stores, and again once its copy_async calls end.
  __device__ void arrive_after_writes() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
    arrive();
  }
  /// Arrives at this barrier's twin in a block of the cluster.
  __device__ void arrive_in(int block) const {
    asm volatile(
        "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
        "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(address),
        "r"(block)
        : "memory");
  }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// Waits for the end of the phase with this parity. A new barrier counts as having ended phase 1.
  __device__ void wait(uint32_t parity) const {
#if __CUDA_ARCH__ >= 900
#define SAMEBITS_WAIT "try_wait"
#else
#define SAMEBITS_WAIT "test_wait"
#endif
    asm volatile("{ .reg .pred ended; again: mbarrier." SAMEBITS_WAIT
                 ".parity.shared::cta.b64 ended, [%0], %1;"
                 "  @!ended bra again; }" ::"r"(address),
                 "r"(parity)
                 : "memory");
#undef SAMEBITS_WAIT
  }
};

#else

/// Turing has no such barrier, so this one counts all arrivals so far. Its copies end at once.
struct Barrier {
  static constexpr int kBytes = 8;
  uint32_t address;

  __device__ void initialize(int arrivals) const {
    counts() = {0, static_cast<uint32_t>(arrivals)};
  }
  __device__ void arrive() const {
    __threadfence_block();
    atomicAdd(&counts().arrived, 1U);
  }
  __device__ void arrive_after_writes() const { arrive(), arrive(); }
  __device__ void wait(uint32_t parity) const {
    const volatile uint32_t& arrived = counts().arrived;
    while (arrived / counts().in_phase % 2 == parity) __nanosleep(20);
    __threadfence_block();
  }

 private:
  struct Counts {
    uint32_t arrived, in_phase;
  };
  __device__ Counts& counts() const {
    return *static_cast<Counts*>(__cvta_shared_to_generic(address));
  }
};

#endif

}  // namespace samebits::detail::cuda
