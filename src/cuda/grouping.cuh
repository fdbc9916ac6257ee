// The kernels that check an index, sort it by slot and find the groups.
#pragma once

#include <cub/block/block_radix_sort.cuh>

#include "cuda/common.cuh"
#include "plan/group_passes.hpp"

namespace samebits::detail::cuda {

inline constexpr int kGroupingThreads = 256;
inline constexpr int kTileThreads = 512;
inline constexpr int kTileItems = 8;
/// One block sorts so many entries.
inline constexpr int kSortedTile = kTileThreads * kTileItems;
/// Up to so many sorted tiles are merged in one launch, by blocks of so many entries.
inline constexpr int kMostMergedTiles = 16;
inline constexpr int kMergedEntries = 64;

using Wide = unsigned long long;

// Starts as zeros.
struct Findings {
  Wide inverted_first_bad;
  Wide longest;
  uint32_t long_count;
  uint32_t shuffled;
  Fault fault;
};

// An entry is its slot, and its position or the source that is there.
struct Entries {
  uint32_t* keys;
  uint32_t* values;
};

struct GroupingArgs {
  Index index;
  int* alarm;  // in host memory; null in a call that does not wait
  Findings* findings;
  Entries unsorted;  // null where they are not needed
  Entries sorted;
  int64_t* bounds;
  uint32_t* long_groups;
  int tile_entries;
  int64_t tile_slots;  // 0 unless tiles hold whole lines
  int key_bits;
  const char* source;  // null unless the sources are sorted
  int source_bytes;
  Layout positions;
};

// The first fault of an unchecked call, until check_indices takes it.
struct Unreported {
  int taken;
  Fault fault;
};
__device__ Unreported unreported;

__device__ __forceinline__ uint32_t checked_key(const GroupingArgs& args, int64_t position,
                                                int64_t value) {
  if (!args.index.is_bad(position, value)) return args.index.slot(position, value);
  if (atomicMax(&args.findings->inverted_first_bad, ~Wide(position)) == 0 &&
      args.alarm != nullptr) {
    *args.alarm = 1;
  }
  return args.index.slot(position, 0);
}

__device__ __forceinline__ uint32_t value_at(const GroupingArgs& args, int64_t position) {
  if (args.source == nullptr) return position;
  const char* at = args.source + args.positions.offset(position);
  if (args.source_bytes == 4) return *reinterpret_cast<const uint32_t*>(at);
  return args.source_bytes == 2 ? *reinterpret_cast<const std::uint16_t*>(at) : *at;
}

inline constexpr int kReadItems = 4;

__global__ void read_entries(const __grid_constant__ GroupingArgs args) {
  const int64_t first = int64_t{blockIdx.x} * kGroupingThreads * kReadItems + threadIdx.x;
  const auto position = [&](int i) {
    return min(first + i * kGroupingThreads, args.index.count - 1);
  };
  begin_pass(Sync::first);
  int64_t entries[kReadItems];
  uint32_t values[kReadItems] = {};
#pragma unroll
  for (int i = 0; i < kReadItems; ++i) {
    entries[i] = args.index.at(position(i));
    if (args.unsorted.values != nullptr) values[i] = value_at(args, position(i));
  }
#pragma unroll
  for (int i = 0; i < kReadItems; ++i) {
    if (first + i * kGroupingThreads >= args.index.count) return;
    const uint32_t key = checked_key(args, position(i), entries[i]);
    if (args.unsorted.keys != nullptr) args.unsorted.keys[position(i)] = key;
    if (args.unsorted.values != nullptr) args.unsorted.values[position(i)] = values[i];
  }
}

/// Tiles of whole lines share no slot, so sorting each of them sorts all.
__global__ __launch_bounds__(kTileThreads,
                             2) void sort_tiles(const __grid_constant__ GroupingArgs args) {
  using Sort = cub::BlockRadixSort<uint32_t, kTileThreads, kTileItems, uint32_t, 5>;
  __shared__ typename Sort::TempStorage storage;
  const int64_t first = int64_t{blockIdx.x} * args.tile_entries;
  const int count = clamp_count(args.index.count - first, args.tile_entries);
  const auto first_slot = static_cast<uint32_t>(blockIdx.x * args.tile_slots);
  begin_pass(Sync::first);
  uint32_t positions[kTileItems];
  int64_t entries[kTileItems];
  uint32_t keys[kTileItems];
  uint32_t values[kTileItems];
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    positions[i] = args.index.position_of(first + min(threadIdx.x * kTileItems + i, count - 1));
    entries[i] = args.index.at(positions[i]);
    values[i] = value_at(args, positions[i]);
  }
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    const bool inside = threadIdx.x * kTileItems + i < count;
    keys[i] = inside ? checked_key(args, positions[i], entries[i]) - first_slot : ~0U;
  }
  Sort(storage).SortBlockedToStriped(keys, values, 0, args.key_bits);
  const Entries to = args.tile_slots != 0 ? args.sorted : args.unsorted;
#pragma unroll
  for (int i = 0; i < kTileItems; ++i) {
    const int at = i * kTileThreads + threadIdx.x;
    if (at >= count) break;
    to.keys[first + at] = keys[i] + first_slot;
    to.values[first + at] = values[i];
  }
}

// The first position in [low, high) whose key is at least `key`.
__device__ __forceinline__ uint32_t lower_bound(const uint32_t* keys, uint32_t low, uint32_t high,
                                                uint32_t key) {
  while (low < high) {
    const uint32_t middle = (low + high) / 2;
    keys[middle] < key ? low = middle + 1 : high = middle;
  }
  return low;
}

/// An entry's place is the count of those that go before it. Each threadIdx.y counts in one tile.
__global__ void merge_tiles(const __grid_constant__ GroupingArgs args) {
  __shared__ uint32_t places[kMergedEntries];
  const auto count = static_cast<uint32_t>(args.index.count);
  const uint32_t entry = min(blockIdx.x * kMergedEntries + threadIdx.x, count - 1);
  const uint32_t home = entry / kSortedTile;
  const uint32_t first = threadIdx.y * kSortedTile;
  if (threadIdx.y == home) places[threadIdx.x] = entry - first;
  __syncthreads();
  begin_pass(Sync::first);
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

__device__ __forceinline__ void record_fault(const GroupingArgs& args, int64_t position) {
  const Fault fault{position, args.index.at(position), args.index.size, args.index.offsets};
  args.findings->fault = fault;
  if (args.alarm == nullptr && atomicExch(&unreported.taken, 1) == 0) unreported.fault = fault;
}

/// Also lists the long groups. After a bad entry, every group is empty.
__global__ void set_bounds(const __grid_constant__ GroupingArgs args) {
  const Index& index = args.index;
  const int64_t group = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  begin_pass(Sync::first);
  if (group > index.groups()) return;
  if (const Wide inverted = args.findings->inverted_first_bad; inverted != 0) {
    args.bounds[group] = 0;
    if (group == 0) record_fault(args, ~inverted);
    return;
  }
  const bool last = group == index.groups();
  int64_t begin = index.count;
  int64_t length = 0;
  if (index.offsets) {
    begin = index.at(group);
    if (!last) length = index.at(group + 1) - begin;
  } else if (!last) {
    const uint32_t* keys = args.sorted.keys;
    const uint32_t key = index.is_sparse() ? keys[group] : group;
    const int64_t line_end = (key / static_cast<uint32_t>(index.size) + 1) * index.length;
    if (!index.is_sparse()) {
      begin = lower_bound(keys, line_end - index.length, line_end, key);
    } else {
      const bool first = group == 0 || keys[group - 1] != key;
      begin = first ? group : lower_bound(keys, group, line_end, key + 1);
    }
    if (begin + kShortGroup < line_end && keys[begin + kShortGroup] == key) {
      length = lower_bound(keys, begin, line_end, key + 1) - begin;
    }
  }
  args.bounds[group] = begin;
  if (length <= kShortGroup) return;
  args.long_groups[atomicAdd(&args.findings->long_count, 1)] = group;
  if (length >> kMinChunkBits != 0) atomicMax(&args.findings->longest, Wide(length));
}

// The rest prepares a plan.

__global__ void find_shuffled(const uint32_t* order, int64_t count, Findings* findings) {
  const int64_t place = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  if (__syncthreads_or(place < count && order[place] != place) && threadIdx.x == 0)
    findings->shuffled = 1;
}

__global__ void count_up(uint32_t* values, int64_t count) {
  const int64_t place = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  if (place < count) values[place] = place;
}

/// `by_tile` has, for each staged row, its position and its place in the order by slot.
__global__ void set_staging(Entries by_tile, int64_t count, std::uint16_t* tile_order,
                            uint32_t* staged_order) {
  const int64_t row = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  if (row >= count) return;
  tile_order[row] = by_tile.keys[row] % kStagedTile;
  staged_order[by_tile.values[row]] = row;
}

}  // namespace samebits::detail::cuda
