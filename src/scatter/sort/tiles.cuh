// Sorts tiles of an index in shared memory, and merges a few of them.
#pragma once

#include "scatter/sort/bounds.cuh"
#include "scatter/sort/ranks.cuh"

namespace samebits::detail::cuda {

inline constexpr int kTileItems = kSortedTile / kTileThreads;
/// How many entries a block of merge_tiles places.
inline constexpr int kMergedEntries = 64;

/// Each block radix-sorts one tile in shared memory. Tiles of whole lines share no slot, so that
/// completes their sort. Otherwise merge_tiles follows.
__global__ __launch_bounds__(kTileThreads,
                             2) void sort_tiles(const __grid_constant__ GroupingArgs args) {
  __shared__ union {
    Ranker ranker;
    uint2 entries[kSortedTile];
  } shared;
  const int64_t first = int64_t{blockIdx.x} * args.tile_entries;
  const int count = clamp_count(args.index.count - first, args.tile_entries);
  const auto first_slot = static_cast<uint32_t>(blockIdx.x * args.tile_slots);
  const auto place = [](int i) -> int { return place_of<kTileItems>(i); };
  uint32_t positions[kTileItems];
  uint32_t keys[kTileItems];
  uint32_t values[kTileItems];
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) positions[i] = first + min(place(i), count - 1);
  if (args.index.inner > 1) {
#pragma unroll
    for (uint32_t& position : positions) position = args.index.position_of(position);
  }
  begin_check(args);
  load_entries(args, positions, keys, values);
#pragma unroll
  for (int i = 0; i < kTileItems; ++i)
    keys[i] = place(i) < count ? keys[i] - first_slot : kPaddingKey;
#pragma unroll 1
  for (int shift = 0; shift < args.key_bits; shift += kMostDigitBits) {
    uint32_t ranks[kTileItems];
    shared.ranker.rank(keys, {shift, kMostDigitBits}, ranks);
#pragma unroll
    for (int i = 0; i < kTileItems; ++i) shared.entries[ranks[i]] = {keys[i], values[i]};
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kTileItems; ++i) {
      const uint2 entry = shared.entries[place(i)];
      keys[i] = entry.x;
      values[i] = entry.y;
    }
    __syncthreads();
  }
  const Entries to = args.tile_slots != 0 ? args.sorted : args.unsorted;
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    if (place(i) >= count) break;
    to.keys[first + place(i)] = keys[i] + first_slot;
    to.values[first + place(i)] = values[i];
  }
}

/// Merges sorted tiles. An entry's final place is the number of entries that sort before it, and
/// each threadIdx.y counts those in one tile.
__global__ void merge_tiles(const __grid_constant__ GroupingArgs args) {
  __shared__ uint32_t places[kMergedEntries];
  const auto count = static_cast<uint32_t>(args.index.count);
  const uint32_t entry = min(blockIdx.x * kMergedEntries + threadIdx.x, count - 1);
  const uint32_t home = entry / kSortedTile;
  const uint32_t first = threadIdx.y * kSortedTile;
  if (threadIdx.y == home) places[threadIdx.x] = entry - first;
  __syncthreads();
  begin_pass(Sync::first);
  end_check(args);
  const uint32_t key = args.unsorted.keys[entry];
  const uint32_t value = args.unsorted.values[entry];
  if (threadIdx.y != home) {
    const uint32_t end = min(first + kSortedTile, count);
    atomicAdd(&places[threadIdx.x],
              lower_bound(args.unsorted.keys, first, end, key + (threadIdx.y < home)) - first);
  }
  __syncthreads();
  if (threadIdx.y != 0 || blockIdx.x * kMergedEntries + threadIdx.x >= count) return;
  args.sorted.keys[places[threadIdx.x]] = key;
  args.sorted.values[places[threadIdx.x]] = value;
}

}  // namespace samebits::detail::cuda
