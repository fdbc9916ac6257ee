// Joins the bursts of a row that the warps of a block, or of a cluster of blocks, have folded.
// Every block receives the state of every burst, and joins them for itself.
#pragma once

#include "ops/kernels/fold.cuh"

namespace samebits::detail::cuda {

/// The tree over up to 32 states. Every lane of the warp gets the result.
template <class Op>
__device__ __forceinline__ typename Op::State fold_few(const typename Op::State* states,
                                                       int count) {
  const int width = count > 1 ? 2 << (31 - __clz(min(count, kWarpSize) - 1)) : 1;
  const int mine = lane_id() & (width - 1);
  typename Op::State total = mine < count ? states[mine] : Op::identity();
#pragma unroll 1
  for (int distance = 1; distance < width; distance *= 2)
    total = exchange(total, total, distance, Join<Op>{}, kAllLanes);
  return total;
}

/// The warps along threadIdx.x, in each block of a cluster. They share up to 1024 bursts. All
/// threads call `arrive`, `wait_for_blocks`, `share` for their bursts, and `join`, in that order.
class BurstTeam {
 public:
  __device__ BurstTeam(int bursts, int block_bursts, int cluster_bits)
      : bursts_(bursts), block_bursts_(block_bursts), blocks_(1 << cluster_bits) {}

  __device__ bool is_first_block() const { return rank() == 0; }
  /// The room that the team needs in each block's shared memory.
  __device__ int states() const { return bursts_ + runs(); }
  __device__ int first_burst() const { return rank() * block_bursts_; }

  // A block's shared memory must not be written before that block has started.
  __device__ __forceinline__ void arrive() const {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) __cluster_barrier_arrive_relaxed();
#endif
  }
  __device__ __forceinline__ void wait_for_blocks() const {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) __cluster_barrier_wait();
#endif
  }

  /// Calls `visitor(burst)` for those of the calling warp.
  template <class Visitor>
  __device__ __forceinline__ void each_burst(Visitor visitor) const {
    const int end = min(first_burst() + block_bursts_, bursts_);
    // The vote tells the compiler that the warp stays together, which its shuffles need.
#pragma unroll 1
    for (int burst = first_burst() + warp(); __any_sync(kAllLanes, burst < end); burst += warps())
      visitor(burst);
  }

  /// Lane b hands the state to block b.
  template <class State>
  __device__ __forceinline__ void share(State* states, int burst, State state) const {
    if (lane_id() >= blocks_) return;
    State* destination = states + burst;
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1)
      destination = static_cast<State*>(__cluster_map_shared_rank(destination, lane_id()));
#endif
    *destination = state;
  }

  /// Joins the states in runs of 32, and then the totals of those runs.
  template <class Op>
  __device__ __forceinline__ typename Op::State join(typename Op::State* states) const {
#if __CUDA_ARCH__ >= 900
    if (blocks_ > 1) {
      __cluster_barrier_arrive();
      __cluster_barrier_wait();
    }
#endif
    if (blocks_ == 1) __syncthreads();
    if (runs() == 1) return fold_few<Op>(states, bursts_);
#pragma unroll 1
    for (int run = warp(); __any_sync(kAllLanes, run < runs()); run += warps()) {
      const auto total = fold_few<Op>(states + run * kWarpSize, bursts_ - run * kWarpSize);
      if (lane_id() == 0) states[bursts_ + run] = total;
    }
    __syncthreads();
    return fold_few<Op>(states + bursts_, runs());
  }

 private:
  static __device__ int warp() { return threadIdx.x / kWarpSize; }
  static __device__ int warps() { return ceil_div(blockDim.x, kWarpSize); }
  __device__ int rank() const { return blockIdx.x & (blocks_ - 1); }
  __device__ int runs() const { return ceil_div(bursts_, kWarpSize); }

  int bursts_;
  int block_bursts_;
  int blocks_;
};

}  // namespace samebits::detail::cuda
