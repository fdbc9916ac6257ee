// Checks and groups a small index in one launch, since launches are most of such a call's time.
// Every block reads the whole index and counts every slot, so none needs another. Each then places
// the entries of a few slots.
#pragma once

#include "scatter/sort/entries.cuh"
#include "scatter/sort/ranks.cuh"

namespace samebits::detail::cuda {

inline constexpr int kCountingThreads = kLargestBlock;
inline constexpr int kCountingItems = kMostCountedEntries / kCountingThreads;
inline constexpr int kMostCountingBlocks = 128;
inline constexpr int kMostOwnSlots = kMostCountedSlots / kMostCountingBlocks;

/// Lives in shared memory.
struct SlotCounts {
  /// A slot's entries are counted in the low half of a word, and long groups in the high half.
  static constexpr uint32_t kLongGroup = 1 << 16;

  uint32_t of_slots[kMostCountedSlots];
  BlockScan<uint32_t, kCountingThreads>::TempStorage scan;

  /// Replaces each count by the place where the slot's entries begin. The first block also writes
  /// the groups, which are empty after a bad entry.
  __device__ __forceinline__ void find_groups(const GroupingArgs& args, bool is_bad) {
    const auto slots = static_cast<int>(args.index.slots);
    const int each = ceil_div(slots, kCountingThreads);
    const int first = threadIdx.x * each, end = min(first + each, slots);
    const auto weight = [](uint32_t length) {
      return length + (length > kShortGroup ? kLongGroup : 0);
    };
    uint32_t before = 0, total;
#pragma unroll 1
    for (int slot = first; slot < end; ++slot) before += weight(of_slots[slot]);
    BlockScan<uint32_t, kCountingThreads>(scan).ExclusiveSum(before, before, total);
#pragma unroll 1
    for (int slot = first; slot < end; ++slot) {
      const uint32_t own = weight(of_slots[slot]), length = own % kLongGroup;
      of_slots[slot] = before % kLongGroup;
      if (blockIdx.x == 0) {
        args.bounds[slot] = is_bad ? 0 : before % kLongGroup;
        if (own >= kLongGroup) args.long_groups[before / kLongGroup] = slot;
        if (length >> kMinChunkBits != 0) atomicMax(&args.findings->longest, Wide{length});
      }
      before += own;
    }
    if (blockIdx.x != 0 || threadIdx.x != 0) return;
    if (is_bad) total = 0;
    args.bounds[slots] = total % kLongGroup;
    args.findings->long_count = total / kLongGroup;
  }
};

__device__ __noinline__ void report_verdict(const GroupingArgs& args, uint32_t first_bad) {
  if (first_bad != kNoneBad) {
    report_bad(args.alarm, args.findings, first_bad);
    if (args.verdict == nullptr) record_fault(args, first_bad);
  }
  end_check(args);
}

/// `Entry` is uint32_t or uint64_t, so a negative entry is too large. All blocks together run many
/// instructions for each entry, and so this has a loader of its own.
template <class Entry>
__global__ __launch_bounds__(kCountingThreads,
                             1) void count_and_place(const __grid_constant__ GroupingArgs args) {
  __shared__ SlotCounts all;
  __shared__ uint32_t own_counts[kCountingThreads / kWarpSize][kMostOwnSlots];
  __shared__ uint32_t first_bad;
  const auto count = static_cast<uint32_t>(args.index.count);
  const auto slots = static_cast<uint32_t>(args.index.slots);
  const auto first_slot = static_cast<uint32_t>(blockIdx.x * args.tile_slots);
  const uint32_t own_slots = min(static_cast<uint32_t>(args.tile_slots), slots - first_slot);
  // Each warp has a run of the index, so that its items come in order.
  const int items = ceil_div(count, kCountingThreads), lane = threadIdx.x % kWarpSize;
  const uint32_t first = (threadIdx.x - lane) * items + lane;
  const int live = first < count ? min(items, (count - first - 1) / kWarpSize + 1) : 0;
  const int64_t stride = args.index.layout.offset(1);
  const auto entry = [&, start = args.index.data + first * stride](int item) {
    return *reinterpret_cast<const Entry*>(start + item * kWarpSize * stride);
  };
  auto& of_warp = own_counts[threadIdx.x / kWarpSize];
#pragma unroll 1
  for (uint32_t slot = threadIdx.x; slot < slots; slot += kCountingThreads) all.of_slots[slot] = 0;
#pragma unroll
  for (int slot = 0; slot < kMostOwnSlots; slot += kWarpSize) of_warp[slot + lane] = 0;
  if (threadIdx.x == 0) first_bad = kNoneBad;
  begin_pass(Sync::first);
  Entry entries[kCountingItems];
#pragma unroll
  for (int i = 0; i < kCountingItems; ++i) entries[i] = i < live ? entry(i) : 0;
  if (blockIdx.x == 0 && threadIdx.x == 0) *args.findings = {};
  __syncthreads();

  // Each has a bit for each item. A bad entry is counted as 0.
  uint32_t bad = 0, own = 0;
#pragma unroll
  for (int i = 0; i < kCountingItems; ++i) {
    if (i >= live) break;
    const uint32_t slot = entries[i] < slots ? entries[i] : 0;
    if (entries[i] >= slots) bad |= 1 << i;
    if (slot - first_slot < own_slots) own |= 1 << i;
    atomicAdd(&all.of_slots[slot], 1);
  }
  const auto own_slot = [&](int item) -> uint32_t {
    return (bad >> item & 1 ? 0 : entry(item)) - first_slot;
  };
#pragma unroll 1
  for (uint32_t left = own; left != 0; left &= left - 1)
    atomicAdd(&of_warp[own_slot(__ffs(left) - 1)], 1);
  if (bad != 0) atomicMin(&first_bad, first + (__ffs(bad) - 1) * kWarpSize);
  __syncthreads();
  if (blockIdx.x == 0 && threadIdx.x == 0) report_verdict(args, first_bad);
  // A batch of a larger index also fails if another batch does.
  all.find_groups(args, first_bad != kNoneBad ||
                            (args.verdict != nullptr && args.verdict->inverted_first_bad != 0));
  __syncthreads();
  if (threadIdx.x < own_slots) start_warps_at(all.of_slots[first_slot + threadIdx.x], own_counts);
  __syncthreads();
#pragma unroll 1
  for (int i = 0; i < items; ++i) {
    const bool is_own = (own >> i & 1) != 0;
    const uint32_t owning = __ballot_sync(kAllLanes, is_own);
    if (is_own) {
      const uint32_t slot = own_slot(i);
      const uint32_t place = count_peers(of_warp[slot], __match_any_sync(owning, slot), owning);
      args.sorted.values[place] = first + i * kWarpSize;
    }
    __syncwarp();
  }
}

}  // namespace samebits::detail::cuda
