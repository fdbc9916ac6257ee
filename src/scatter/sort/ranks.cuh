// The step of every radix sort here: a block orders a tile of keys by one digit, stably.
#pragma once

#include <cub/block/block_scan.cuh>

#include "samebits/detail/fold.cuh"
#include "scatter/sort/args.cuh"

namespace samebits::detail::cuda {

/// Wider digits cut a tile into runs that are too short to write at the memory's speed.
inline constexpr int kMostDigitBits = 9;
/// A thread for each digit.
inline constexpr int kTileThreads = 1 << kMostDigitBits;
inline constexpr int kTileWarps = kTileThreads / kWarpSize;
/// It fills a tile's end, and stays there.
inline constexpr uint32_t kPaddingKey = ~0U;

/// For kernels of few blocks, which latency binds.
inline constexpr int kLargestBlock = 1024;

template <class T, int Threads>
using BlockScan = cub::BlockScan<T, Threads, cub::BLOCK_SCAN_WARP_SCANS>;

struct Digit {
  int shift;
  int bits;
  __device__ uint32_t of(uint32_t key) const { return key >> shift & ((1 << bits) - 1); }
};

/// Where a thread's item lies in its tile. Each warp has a run, so its items come in order.
template <int Items>
__device__ __forceinline__ uint32_t place_of(int item) {
  return (threadIdx.x / kWarpSize * Items + item) * kWarpSize + threadIdx.x % kWarpSize;
}

/// The lanes with the same digit. `__match_any_sync` takes longer the more the lanes differ.
__device__ __forceinline__ uint32_t lanes_with(uint32_t digit) {
  uint32_t lanes = kAllLanes;
#pragma unroll
  for (int bit = 0; bit < kMostDigitBits; ++bit) {
    // From C++ the compiler makes twice as many instructions, which then limit the sort.
    // The bit is tested as a sign, since with masks ptxas 13.0 runs out of predicates.
    uint32_t agreeing;
    asm("{ .reg .pred set; shl.b32 %0, %1, %2; setp.lt.s32 set, %0, 0;"
        "  vote.sync.ballot.b32 %0, set, 0xffffffff; @!set not.b32 %0, %0; }"
        : "=r"(agreeing)
        : "r"(digit), "r"(31 - bit));
    lanes &= agreeing;
  }
  return lanes;
}

/// Adds the `peers` to their shared `count`, and returns how many came before the calling lane.
/// The lanes in `active` must call it.
template <class Count>
__device__ __forceinline__ uint32_t count_peers(Count& count, uint32_t peers, uint32_t active) {
  const int lane = threadIdx.x % kWarpSize;
  const uint32_t before = count + __popc(peers & ((1U << lane) - 1));
  __syncwarp(active);
  if (peers >> lane == 1) count = before + 1;
  return before;
}

/// Turns the warps' counts in the column threadIdx.x into the places where their entries begin.
template <class Count, int Warps, int Columns>
__device__ __forceinline__ void start_warps_at(uint32_t start, Count (&counts)[Warps][Columns]) {
#pragma unroll
  for (auto& of_warp : counts) {
    const uint32_t count = of_warp[threadIdx.x];
    of_warp[threadIdx.x] = start;
    start += count;
  }
}

/// Lives in shared memory.
struct Ranker {
  alignas(16) std::uint16_t counts[kTileWarps][kTileThreads];  // by warp and digit
  BlockScan<uint32_t, kTileThreads>::TempStorage scan;

  /// Finds each key's place in the ordered tile, and returns that of the first with the digit
  /// threadIdx.x. The memory is free again on return.
  template <int Items>
  __device__ __forceinline__ uint32_t rank(const uint32_t (&keys)[Items], Digit digit,
                                           uint32_t (&ranks)[Items]) {
    auto& own = counts[threadIdx.x / kWarpSize];
#pragma unroll
    for (int i = 0; i < sizeof own / sizeof(uint4); i += kWarpSize) {
      reinterpret_cast<uint4*>(own)[i + threadIdx.x % kWarpSize] = {};
    }
#pragma unroll
    for (int i = 0; i < Items; ++i) {
      __syncwarp();
      ranks[i] = count_peers(own[digit.of(keys[i])], lanes_with(digit.of(keys[i])), kAllLanes);
    }
    __syncthreads();
    const bool has_digit = threadIdx.x >> digit.bits == 0;
    uint32_t total = 0;
    if (has_digit) {
#pragma unroll
      for (const auto& of_warp : counts) total += of_warp[threadIdx.x];
    }
    uint32_t start;
    BlockScan<uint32_t, kTileThreads>(scan).ExclusiveSum(total, start);
    if (has_digit) start_warps_at(start, counts);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Items; ++i) ranks[i] += own[digit.of(keys[i])];
    __syncthreads();
    return start;
  }
};

}  // namespace samebits::detail::cuda
