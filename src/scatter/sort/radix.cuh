// Sorts a large index, a digit at a time from the lowest. A pass counts each tile's digits, sums
// the counts into places, and moves the entries there. No block waits for another.
#pragma once

#include "scatter/sort/entries.cuh"
#include "scatter/sort/ranks.cuh"

namespace samebits::detail::cuda {

inline constexpr int kRadixItems = 16;
inline constexpr int kRadixTile = kTileThreads * kRadixItems;

/// Counts the digits of the block's tile. `load(positions, keys)` gives a few keys at a time.
template <class Load>
__device__ __forceinline__ void count_tile(const GroupingArgs& args, Load load) {
  constexpr int kLoads = 8;
  __shared__ uint32_t counts[kTileThreads];
  const Digit digit{args.pass.shift, args.pass.bits};
  const auto count = static_cast<uint32_t>(args.index.count);
  counts[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 1
  for (int item = 0; item < kRadixItems; item += kLoads) {
    const uint32_t first = blockIdx.x * kRadixTile + item * kTileThreads + threadIdx.x;
    if (first >= count) break;
    uint32_t positions[kLoads];
    uint32_t keys[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const uint32_t position = first + i * kTileThreads;
      positions[i] = position < count ? position : first;
    }
    load(positions, keys);
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (first + i * kTileThreads < count) atomicAdd(&counts[digit.of(keys[i])], 1);
    }
  }
  __syncthreads();
  if (threadIdx.x >> digit.bits == 0)
    args.pass.counts[(blockIdx.x << digit.bits) + threadIdx.x] = counts[threadIdx.x];
}

__global__ __launch_bounds__(kTileThreads) void count_digits(
    const __grid_constant__ GroupingArgs args) {
  begin_pass(Sync::first);
  count_tile(args, [&]<int N>(const uint32_t(&positions)[N], uint32_t(&keys)[N]) {
#pragma unroll
    for (int i = 0; i < N; ++i) keys[i] = args.pass.from.keys[positions[i]];
  });
}

/// The count of the first pass. It also checks the index, and writes the entries for that pass.
__global__ __launch_bounds__(kTileThreads,
                             2) void read_entries(const __grid_constant__ GroupingArgs args) {
  begin_check(args);
  count_tile(args, [&]<int N>(const uint32_t(&positions)[N], uint32_t(&keys)[N]) {
    uint32_t values[N];
    load_entries(args, positions, keys, values);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      args.pass.from.keys[positions[i]] = keys[i];
      if (args.source_bytes != 0) args.pass.from.values[positions[i]] = values[i];
    }
  });
}

/// A block of scan_counts takes a sector's worth of digits, and cuts the tiles into runs.
inline constexpr int kScannedDigitBits = 3, kScannedDigits = 1 << kScannedDigitBits;
inline constexpr int kScannedRuns = kLargestBlock / kScannedDigits;

/// Replaces each count by the number of entries that sort before those, among the block's digits.
__global__ __launch_bounds__(kLargestBlock) void scan_counts(
    const __grid_constant__ GroupingArgs args) {
  constexpr int kLoads = 8;
  __shared__ uint32_t sums[kLargestBlock];  // by digit, and then by run
  __shared__ BlockScan<uint32_t, kLargestBlock>::TempStorage scan;
  const RadixPass& pass = args.pass;
  const int digit = threadIdx.x % kScannedDigits, run = threadIdx.x / kScannedDigits;
  const int tiles = ceil_div(args.index.count, kRadixTile);
  const int length = ceil_div(tiles, kScannedRuns);
  const int end = min((run + 1) * length, tiles);
  uint32_t* counts = pass.counts + blockIdx.x * kScannedDigits + digit;
  uint32_t sum = 0;
  begin_pass(Sync::first);
  end_check(args);
#pragma unroll kLoads
  for (int tile = run * length; tile < end; ++tile) sum += counts[tile << pass.bits];
  sums[digit * kScannedRuns + run] = sum;
  __syncthreads();
  uint32_t total;
  BlockScan<uint32_t, kLargestBlock>(scan).ExclusiveSum(sums[threadIdx.x], sums[threadIdx.x],
                                                        total);
  if (threadIdx.x == 0) pass.totals[blockIdx.x] = total;
  __syncthreads();
  uint32_t before = sums[digit * kScannedRuns + run];
  for (int tile = run * length; tile < end; tile += kLoads) {
    uint32_t loaded[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i)
      loaded[i] = tile + i < end ? counts[(tile + i) << pass.bits] : 0;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (tile + i < end) counts[(tile + i) << pass.bits] = before;
      before += loaded[i];
    }
  }
}

/// Orders a tile in shared memory, so that each digit's entries are written as one run.
__global__ __launch_bounds__(kTileThreads,
                             2) void move_entries(const __grid_constant__ GroupingArgs args) {
  __shared__ union {
    Ranker ranker;
    uint32_t ordered[kRadixTile];
  } shared;
  __shared__ uint32_t distances[kTileThreads];  // from a place in the tile to that in the whole
  __shared__ BlockScan<uint32_t, kTileThreads>::TempStorage scan;
  const RadixPass& pass = args.pass;
  const Digit digit{pass.shift, pass.bits};
  const uint32_t first = blockIdx.x * kRadixTile;
  const uint32_t count = clamp_count(args.index.count - first, kRadixTile);
  begin_pass(Sync::first);
  uint32_t keys[kRadixItems];
#pragma unroll
  for (int i = 0; i < kRadixItems; ++i) {
    const uint32_t place = place_of<kRadixItems>(i);
    keys[i] = place < count ? pass.from.keys[first + place] : kPaddingKey;
  }
  // No registers are left to hold the values meanwhile.
  if (pass.from.values != nullptr && threadIdx.x * kWarpSize < count)
    asm volatile(
        "prefetch.global.L2 [%0];" ::"l"(pass.from.values + first + threadIdx.x * kWarpSize));
  const bool has_digit = threadIdx.x >> digit.bits == 0;
  const bool ends_total = has_digit && (threadIdx.x + 1) % kScannedDigits == 0;
  const uint32_t in_total = has_digit ? pass.counts[(blockIdx.x << digit.bits) + threadIdx.x] : 0;
  uint32_t earlier_totals = ends_total ? pass.totals[threadIdx.x / kScannedDigits] : 0;
  BlockScan<uint32_t, kTileThreads>(scan).ExclusiveSum(earlier_totals, earlier_totals);

  uint32_t ranks[kRadixItems];
  distances[threadIdx.x] = earlier_totals + in_total - shared.ranker.rank(keys, digit, ranks);
  uint32_t values[kRadixItems];
#pragma unroll
  for (int i = 0; i < kRadixItems; ++i) shared.ordered[ranks[i]] = keys[i];
#pragma unroll
  for (int i = 0; i < kRadixItems; ++i) {
    const uint32_t place = place_of<kRadixItems>(i);
    const bool is_stored = pass.from.values != nullptr && place < count;
    values[i] = is_stored ? pass.from.values[first + place] : first + place;
  }
  __syncthreads();
  uint32_t targets[kRadixItems];
#pragma unroll
  for (int i = 0; i < kRadixItems; ++i) {
    const uint32_t place = i * kTileThreads + threadIdx.x, key = shared.ordered[place];
    targets[i] = place + distances[digit.of(key)];
    if (place < count) pass.to.keys[targets[i]] = key;
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRadixItems; ++i) shared.ordered[ranks[i]] = values[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kRadixItems; ++i) {
    const uint32_t place = i * kTileThreads + threadIdx.x;
    if (place < count) pass.to.values[targets[i]] = shared.ordered[place];
  }
}

}  // namespace samebits::detail::cuda
