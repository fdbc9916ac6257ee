// Places in shared memory that copiers fill and workers read, in turn.
#pragma once

#include "attention/kernels/lanes.cuh"
#include "runtime/kernels/async_copy.cuh"
#include "runtime/kernels/barrier.cuh"

namespace samebits::detail::attention {

/// It is full once all copiers have filled it, and empty once all workers have released it.
struct Slot {
  char* data;
  uint32_t number;
  Barrier full, empty;

  /// Every lane arrives. One for the warp is no faster, and racecheck cannot follow it.
  __device__ __forceinline__ void release() const { empty.arrive(); }
};

/// One thread's way round `Count` slots. Their barriers lie at the offset `BarriersAt`.
template <int Count, int SlotsAt, int SlotBytes, int BarriersAt>
class Ring {
 public:
  __device__ explicit Ring(char* memory) : memory_(memory) {}

  __device__ __forceinline__ void initialize(int worker_warps) const {
#pragma unroll
    for (int number = 0; number < Count; ++number) {
      slot(number).full.initialize(2 * kCopiers);
      slot(number).empty.initialize(worker_warps * kWarpSize);
    }
  }

  __device__ __forceinline__ Slot next_empty() {
    slot(number_).empty.wait(parity_ ^ 1);
    return advance();
  }
  __device__ __forceinline__ Slot next_full() {
    slot(number_).full.wait(parity_);
    return advance();
  }

 private:
  __device__ __forceinline__ Slot slot(uint32_t number) const {
    const uint32_t full = shared_address(memory_) + BarriersAt + number * Barrier::kBytes;
    return {
        memory_ + SlotsAt + number * SlotBytes, number, {full}, {full + Count * Barrier::kBytes}};
  }
  __device__ __forceinline__ Slot advance() {
    const Slot current = slot(number_);
    parity_ ^= number_ == Count - 1;
    number_ = number_ == Count - 1 ? 0 : number_ + 1;
    return current;
  }

  char* memory_;
  uint32_t number_ = 0, parity_ = 0;
};

}  // namespace samebits::detail::attention
