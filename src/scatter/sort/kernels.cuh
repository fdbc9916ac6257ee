// The kernels that check an index, sort it by slot and find the groups.
#pragma once

#include <cstdio>
#include <cub/block/block_radix_rank.cuh>

#include "runtime/kernels/launch_order.cuh"
#include "scatter/plan.hpp"

namespace samebits::detail::cuda {

inline constexpr int kGroupingThreads = 256;
inline constexpr int kTileThreads = 512;
inline constexpr int kTileItems = 8;
/// How many entries one block sorts.
inline constexpr int kSortedTile = kTileThreads * kTileItems;
/// One launch merges up to kMostMergedTiles sorted tiles. Each of its blocks places kMergedEntries
/// entries.
inline constexpr int kMostMergedTiles = 16;
inline constexpr int kMergedEntries = 64;

using Wide = unsigned long long;

/// What the kernels learn about an index. It starts as zeros.
struct Findings {
  Wide inverted_first_bad;  // ~position, so that atomicMax finds the first and 0 means none
  Wide longest;
  uint32_t long_count;
  uint32_t shuffled;  // nonzero if the index was not already sorted
  Fault fault;
};

// The pairs to sort. A key is a slot, and a value is the position of a source, or the source
// itself.
struct Entries {
  uint32_t* keys;
  uint32_t* values;
};

struct GroupingArgs {
  Index index;
  // A flag in host memory, or null. With it, a bad entry only sets the flag, and the host checks
  // again to find that entry.
  int* alarm;
  bool unreported;  // a fault is kept for check_indices
  bool asserts;
  Findings* findings;
  const Findings* verdict;  // for a batch, the findings on the whole index; else null
  Entries unsorted;         // null where they are not needed
  Entries sorted;
  int64_t* bounds;
  uint32_t* long_groups;
  int64_t most_long_groups;
  int tile_entries;
  int64_t tile_slots;  // 0 unless tiles hold whole lines
  int key_bits;
  const char* source;  // null unless the sources are sorted
  int source_bytes;    // 0 unless they are read here
  Layout positions;
};

// The first fault of an unchecked call, until check_indices takes it.
struct Unreported {
  int taken;
  Fault fault;
};
__device__ Unreported unreported;

__device__ __noinline__ void report_bad(int* alarm, Findings* findings, Wide position) {
  if (alarm != nullptr) {
    *alarm = 1;
  } else {
    atomicMax(&findings->inverted_first_bad, ~position);
  }
}

// With an alarm, the first kernel writes no findings. So it can clear them, which saves a memset.
__device__ __forceinline__ void begin_check(const GroupingArgs& args) {
  begin_pass(Sync::first);
  if (args.alarm != nullptr && blockIdx.x == 0 && threadIdx.x == 0) *args.findings = {};
}

template <class T, class Wider, int N>
__device__ __forceinline__ void load_all(const char* const (&at)[N], Wider (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = *reinterpret_cast<const T*>(at[i]);
}

__device__ __noinline__ int64_t read_uncommon(const char* at, DType dtype) {
  return Index{.dtype = dtype, .aligned = false}.read(at);
}

// Loads N entries as keys and values. The branches stand outside the loops, so that the loads
// overlap. A bad entry is reported, and then read as 0.
template <int N>
__device__ __forceinline__ void load_entries(const GroupingArgs& args,
                                             const uint32_t (&positions)[N], uint32_t (&keys)[N],
                                             uint32_t (&values)[N]) {
  const Index& index = args.index;
  const char* at[N];
  int64_t entries[N];
  index.layout.gather(index.data, 0, positions, at);
  if (index.aligned && index.dtype == DType::int64) {
    load_all<int64_t>(at, entries);
  } else if (index.aligned && index.dtype == DType::int32) {
    load_all<std::int32_t>(at, entries);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) entries[i] = read_uncommon(at[i], index.dtype);
  }
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] = positions[i];
  if (args.source_bytes != 0) {
    args.positions.gather(args.source, 0, positions, at);
    if (args.source_bytes == 4) load_all<uint32_t>(at, values);
    if (args.source_bytes == 2) load_all<std::uint16_t>(at, values);
    if (args.source_bytes == 1) load_all<std::uint8_t>(at, values);
  }
  uint32_t first_bad = ~0U;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const bool bad = static_cast<uint64_t>(entries[i]) >= index.size;
    if (bad) first_bad = min(first_bad, positions[i]);
    keys[i] = bad ? 0 : entries[i];
  }
  if (first_bad != ~0U) report_bad(args.alarm, args.findings, first_bad);
  if (index.is_one_line()) return;
#pragma unroll
  for (int i = 0; i < N; ++i) keys[i] = index.slot(positions[i], keys[i]);
}

__global__ void check_entries(const __grid_constant__ GroupingArgs args) {
  const int64_t position = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  begin_check(args);
  if (position < args.index.count && args.index.is_bad(position, args.index.at(position))) {
    report_bad(args.alarm, args.findings, position);
  }
}

inline constexpr int kReadItems = 4;

__global__ void read_entries(const __grid_constant__ GroupingArgs args) {
  const auto count = static_cast<uint32_t>(args.index.count);
  const uint32_t first = blockIdx.x * kGroupingThreads * kReadItems + threadIdx.x;
  begin_check(args);
  if (first >= count) return;
  uint32_t positions[kReadItems];
  uint32_t keys[kReadItems];
  uint32_t values[kReadItems];
#pragma unroll
  for (int i = 0; i < kReadItems; ++i) positions[i] = min(first + i * kGroupingThreads, count - 1);
  load_entries(args, positions, keys, values);
#pragma unroll
  for (int i = 0; i < kReadItems; ++i) {
    if (first + i * kGroupingThreads >= count) return;
    if (args.unsorted.keys != nullptr) args.unsorted.keys[positions[i]] = keys[i];
    if (args.unsorted.values != nullptr) args.unsorted.values[positions[i]] = values[i];
  }
}

inline constexpr int kDigitBits = 9;

struct DigitAt {
  int shift;
  __device__ uint32_t Digit(uint32_t key) const { return key >> shift & ((1 << kDigitBits) - 1); }
};

/// Each block radix-sorts one tile in shared memory. Tiles of whole lines share no slot, so that
/// completes their sort. Otherwise merge_tiles follows.
__global__ __launch_bounds__(kTileThreads,
                             2) void sort_tiles(const __grid_constant__ GroupingArgs args) {
  using Rank = cub::BlockRadixRankMatch<kTileThreads, kDigitBits, false>;
  __shared__ union {
    Rank::TempStorage rank;
    uint2 entries[kSortedTile];
  } shared;
  const int64_t first = int64_t{blockIdx.x} * args.tile_entries;
  const int count = clamp_count(args.index.count - first, args.tile_entries);
  const auto first_slot = static_cast<uint32_t>(blockIdx.x * args.tile_slots);
  const auto place = [](int i) -> int {
    return (threadIdx.x / kWarpSize * kTileItems + i) * kWarpSize + threadIdx.x % kWarpSize;
  };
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
  for (int i = 0; i < kTileItems; ++i) keys[i] = place(i) < count ? keys[i] - first_slot : ~0U;
#pragma unroll 1
  for (int shift = 0; shift < args.key_bits; shift += kDigitBits) {
    int ranks[kTileItems];
    Rank(shared.rank).RankKeys(keys, ranks, DigitAt{shift});
    __syncthreads();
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

// The first position in [low, high) whose key is at least `key`. Memory latency dominates each
// step, so the search is four-way and not binary.
__device__ __forceinline__ uint32_t lower_bound(const uint32_t* keys, uint32_t low, uint32_t high,
                                                uint32_t key) {
  while (low < high) {
    const uint32_t quarter = (high - low + 3) / 4;
    uint32_t below = 0;
#pragma unroll
    for (int i = 1; i < 4; ++i) below += keys[min(low + i * quarter, high) - 1] < key;
    if (below < 3) high = min(low + (below + 1) * quarter, high) - 1;
    low = min(low + below * quarter, high);
  }
  return low;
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
  const Fault fault = args.index.fault_at(position);
  args.findings->fault = fault;
  if (args.asserts && args.unreported) {
    printf("samebits: %lld at position %lld does not fit an axis of %lld\n",
           static_cast<long long>(fault.value), static_cast<long long>(position),
           static_cast<long long>(fault.size));
    __assert_fail("index out of bounds", "samebits", __LINE__, __func__);
  }
  if (args.unreported && atomicExch(&unreported.taken, 1) == 0) unreported.fault = fault;
}

/// Records the fault of a check that `set_bounds` does not follow. It runs as one thread.
__global__ void record_verdict(const __grid_constant__ GroupingArgs args) {
  begin_pass(Sync::first);
  const Wide inverted_bad = args.findings->inverted_first_bad;
  if (inverted_bad != 0) record_fault(args, ~inverted_bad);
}

__device__ __forceinline__ int64_t bound_of(const GroupingArgs& args, int64_t group) {
  const Index& index = args.index;
  if (index.offsets) return index.at(group);
  if (group == index.groups()) return index.count;
  const uint32_t* keys = args.sorted.keys;
  const uint32_t key = index.is_sparse() ? keys[group] : group;
  const int64_t line_end = (key / static_cast<uint32_t>(index.size) + 1) * index.length;
  if (!index.is_sparse()) return lower_bound(keys, line_end - index.length, line_end, key);
  return group == 0 || keys[group - 1] != key ? group : lower_bound(keys, group, line_end, key + 1);
}

/// The groups of one block. It has one more thread, which finds where the last of them ends.
inline constexpr int kBoundsInBlock = kGroupingThreads - 1;

/// Finds where each group begins, and lists the long groups. After a bad entry, every group is
/// empty.
__global__ void set_bounds(const __grid_constant__ GroupingArgs args) {
  __shared__ int64_t bounds[kGroupingThreads];
  const int64_t group = int64_t{blockIdx.x} * kBoundsInBlock + threadIdx.x;
  begin_pass(Sync::first);
  const Wide inverted_bad =
      (args.verdict != nullptr ? args.verdict : args.findings)->inverted_first_bad;
  const int64_t begin = inverted_bad != 0 ? 0 : bound_of(args, min(group, args.index.groups()));
  bounds[threadIdx.x] = begin;
  __syncthreads();
  if (group > args.index.groups() || threadIdx.x == kBoundsInBlock) return;
  if (group == 0 && inverted_bad != 0 && args.verdict == nullptr) record_fault(args, ~inverted_bad);
  args.bounds[group] = begin;
  const int64_t length = bounds[threadIdx.x + 1] - begin;
  if (length <= kShortGroup) return;
  // Bad offsets that raised the alarm can make more long groups than there is room for.
  const uint32_t listed = atomicAdd(&args.findings->long_count, 1);
  if (listed < args.most_long_groups) args.long_groups[listed] = group;
  if (length >> kMinChunkBits != 0) atomicMax(&args.findings->longest, Wide(length));
}

// The remaining kernels prepare a ScatterPlan.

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
