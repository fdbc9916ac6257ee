// Folds grouped sources. A thread owns one pack of lanes of one group.
//
// So that a hot slot costs no more than cold ones, earlier launches fold the whole chunks of long
// groups: level 0 those of C sources, level 1 those of C chunks, and so on. Chunks of one length do
// not overlap, so at most one starts in each window of that length, and the window's number is its
// place in that level's states.
#pragma once

#include "cuda/loaders.cuh"
#include "ops/grouped.hpp"
#include "plan/groups.hpp"

namespace samebits::detail::cuda {

inline constexpr int kGroupThreads = 128;
inline constexpr int kMinChunkBits = 5;
inline constexpr int kMaxChunkBits = 12;
inline constexpr int kMaxLevels = 48 / kMinChunkBits + 1;

struct GroupArgs {
  GroupLists lists;
  int64_t tasks;  // the windows or groups, times `packs`
  int64_t packs;
  Divisor by_packs;
  int chunk_bits;
  int level;      // the levels below it are ready
  bool finishes;  // folds groups into their slots, and not chunks into states
  bool include_self;
  bool fills_empty;
  DType written;
  Finish finish;
  Source source;
  char* target;
  alignas(16) char fill[16];
  char* states[kMaxLevels];
  Layout positions;
  Layout slots;
  Layout source_lanes;
  Layout target_lanes;
};

// The tree over `count` inputs, of which `strip(first, left)` folds up to Loads.
template <class Op, int Loads, class Strip>
__device__ __forceinline__ auto fold_strips(int count, Strip strip) {
  decltype(strip(0, 0)) stack[kMaxChunkBits];
#pragma unroll 1
  for (int step = 0;; ++step) {
    const int left = count - step * Loads;
    auto states = strip(step * Loads, left);
    const bool last = left <= Loads;
    int level = 0;
#pragma unroll 1
    for (int bits = step; last ? bits != 0 : bits & 1; bits /= 2, ++level) {
      if (bits & 1) states = join_packs<Op>(stack[level], states);
    }
    if (last) return states;
    stack[level] = states;
  }
}

template <class Op, class Loader>
class GroupFolder {
 public:
  static constexpr int kWidth = Loader::kWidth;
  using States = Pack<typename Op::State, kWidth>;

  __device__ GroupFolder(const GroupArgs& args, int64_t pack) : args_(args), pack_(pack) {}

  // Each level's leftover items fold with all that follows them as one more item.
  __device__ __forceinline__ States fold(int64_t begin, int64_t length) const {
    States total;
#pragma unroll 1
    for (int level = 0; level <= args_.level; ++level) {
      const int unit = level * args_.chunk_bits;
      const int above = unit + args_.chunk_bits;
      const int64_t skipped = level == args_.level ? 0 : length >> above << above;
      const auto count = static_cast<int>((length - skipped) >> unit);
      if (level == 0) {
        total = fold_sources(begin + skipped, count);
      } else if (count > 0) {
        total = fold_chunks(states(level - 1, (begin + skipped) >> unit), count, total);
      }
    }
    return total;
  }

  __device__ States* states(int level, int64_t window) const {
    return reinterpret_cast<States*>(args_.states[level]) + window * args_.packs + pack_;
  }

  template <int N>
  __device__ __forceinline__ States load(const char* const (&at)[N], int live) const {
    typename Loader::Items packs[N];
    Loader::load(args_.source, at, live, packs);
    return fold_packs<Op, Loader>(packs, 0, live);
  }

 private:
  __device__ __forceinline__ States fold_sources(int64_t begin, int count) const {
    constexpr int kLoads = 8;
    const char* lane = args_.source.data + args_.source_lanes.offset(pack_);
    const uint32_t* order = args_.lists.order;
    return fold_strips<Op, kLoads>(count, [&](int first, int left) {
      uint32_t sorted[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i)
        sorted[i] = order != nullptr && i < left ? order[begin + first + i] : i;
      const int64_t start = order != nullptr ? 0 : begin + first;
      const char* at[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) at[i] = lane + args_.positions.offset(start + sorted[i]);
      return load(at, left);
    });
  }

  __device__ __forceinline__ States fold_chunks(const States* chunks, int count,
                                                States rest) const {
    constexpr int kLoads = 4;
    return fold_strips<Op, kLoads>(count + 1, [&](int first, int left) {
      States items[kLoads];
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
#pragma unroll
        for (int j = 0; j < kWidth; ++j)
          items[i].at[j] = i + 1 == left ? rest.at[j] : Op::identity();
        if (i + 1 < left) items[i] = chunks[(first + i) * args_.packs];
      }
      return fold_items<kLoads>(items, [](States a, States b) { return join_packs<Op>(a, b); });
    });
  }

  const GroupArgs& args_;
  int64_t pack_;
};

// The start of the whole chunk of 2^bits sources that begins in `window`, or -1. Such a chunk holds
// the window's last position.
__device__ __forceinline__ int64_t find_chunk(const GroupLists& lists, int64_t window, int bits) {
  const int64_t position = ((window + 1) << bits) - 1;
  int64_t low = 0;
  int64_t high = lists.count + 1;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    lists.bounds[middle] <= position ? low = middle + 1 : high = middle;
  }
  if (low == 0 || low > lists.count) return -1;
  const int64_t begin = lists.bounds[low - 1];
  const int64_t start = begin + ((position - begin) >> bits << bits);
  return start + (int64_t{1} << bits) <= lists.bounds[low] ? start : -1;
}

template <class Op, class Loader>
__global__ __launch_bounds__(kGroupThreads) void fold_grouped(
    const __grid_constant__ GroupArgs args) {
  constexpr int kWidth = Loader::kWidth;
  const int64_t task = int64_t{blockIdx.x} * kGroupThreads + threadIdx.x;
  if (task >= args.tasks) return;
  const int64_t unit = args.by_packs.quotient(task);
  const int64_t pack = task - unit * args.packs;
  const int bits = (args.level + 1) * args.chunk_bits;
  const int64_t begin =
      args.finishes ? args.lists.bounds[unit] : find_chunk(args.lists, unit, bits);
  const int64_t length = args.finishes ? args.lists.bounds[unit + 1] - begin : int64_t{1} << bits;
  if (begin < 0 || (length == 0 && !args.fills_empty)) return;

  const GroupFolder<Op, Loader> folder(args, pack);
  auto total = folder.fold(begin, length);
  if (!args.finishes) {
    *folder.states(args.level, unit) = total;
    return;
  }
  const int64_t slot = args.lists.slots != nullptr ? args.lists.slots[unit] : unit;
  char* target = args.target + args.slots.offset(slot) + args.target_lanes.offset(pack);
  if (args.include_self) {
    const char* const at[] = {target};
    total = join_packs<Op>(folder.load(at, 1), total);
  }
  const Finish how{max(length + args.include_self, int64_t{1}), args.finish.mean,
                   args.finish.signed_input};
  visit_type(typename Op::Outputs{}, args.written, [&](auto out) {
    using Out = decltype(out);
    Pack<Out, kWidth> results;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      results.at[i] = length == 0 ? *reinterpret_cast<const Out*>(args.fill)
                                  : finish_slot<Op, Out>(total.at[i], how);
    }
    store(target, sizeof(Out), results, kWidth);
  });
}

}  // namespace samebits::detail::cuda
