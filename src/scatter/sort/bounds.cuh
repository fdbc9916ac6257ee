// Finds the groups among sorted keys.
#pragma once

#include "scatter/sort/entries.cuh"

namespace samebits::detail::cuda {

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
  end_check(args);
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

}  // namespace samebits::detail::cuda
