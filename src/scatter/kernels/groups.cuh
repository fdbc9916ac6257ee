// Folds grouped sources. scatter/plan.hpp describes how the work is shared out.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "scatter/kernels/args.hpp"

namespace samebits::detail::cuda {

// Folds one pack of columns over a group or a chunk. Lanes that are `across` apart in a warp share
// that work, so `across` is kWarpSize for a thread that works alone.
template <class Op, class Loader, Term Kind>
class GroupFolder {
 public:
  static constexpr int kWidth = Loader::kWidth;
  using States = Pack<typename Op::State, kWidth>;

  __device__ GroupFolder(const GroupArgs& args, int64_t pack, int across)
      : args_(args), pack_(pack), across_(across) {}

  // The tree over `length` sources from `begin` on. It starts at the right end, with the sources
  // that fill no chunk. Each higher level folds its chunks that fill no larger one, with the total
  // so far as one more item after them.
  __device__ __forceinline__ States fold(int64_t begin, int64_t length, int top_level) const {
    States stack[kMaxChunkBits];
    States total;
#pragma unroll 1
    for (int level = 0; level <= top_level; ++level) {
      const int unit = level * args_.chunk_bits;
      const int above = unit + args_.chunk_bits;
      const int64_t skipped = level == top_level ? 0 : length >> above << above;
      const auto count = static_cast<int>((length - skipped) >> unit);
      if (level == 0) {
        total = fold_sources(begin + skipped, count, stack);
      } else if (count > 0) {
        total = fold_chunks(states(level - 1, (begin + skipped) >> unit), count, total, stack);
      }
    }
    return total;
  }

  __device__ States* states(int level, int64_t window) const {
    return reinterpret_cast<States*>(args_.scratch + args_.level_starts[level]) +
           window * args_.packs + pack_;
  }

  __device__ __forceinline__ void finish(States total, int64_t group, char* output,
                                         int64_t length) const {
    if (args_.include_self) {
      const char* const at[] = {output};
      total = join_packs<Op>(load(at, 1), total);
    }
    Settings how = args_.settings;
    how.count = max(length + args_.include_self, int64_t{1});
    visit_type(typename Op::Outputs{}, args_.written, [&](auto out) {
      using Out = decltype(out);
      Pack<Out, kWidth> results;
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        results.at[i] = length == 0 ? *reinterpret_cast<const Out*>(args_.fill)
                                    : Op::template finish<Out>(total.at[i], how);
      }
      if constexpr (Op::may_give_up) {
        if (length > 0 && gives_up(results, group)) return;
      }
      store(output, sizeof(Out), results, kWidth);
    });
  }

 private:
  // A later pass needs the slot's old value, so the NaN is not written. exact/api.hpp has the bits.
  template <class Out>
  __device__ __forceinline__ bool gives_up(const Pack<Out, kWidth>& results, int64_t group) const {
    bool has_nan = false;
#pragma unroll
    for (const Out& result : results.at) has_nan |= is_nan(convert<typename Op::Value>(result));
    const int64_t bit = group * args_.packs + pack_;
    if (has_nan) atomicOr(args_.settings.gave_up + 1 + bit / 32, 1U << bit % 32);
    return has_nan;
  }

  template <int N>
  __device__ __forceinline__ States load(const char* const (&at)[N], int live) const {
    typename Loader::Items packs[N];
    Loader::load(args_.source, at, live, packs);
    return fold_packs<Op, Loader>(packs, 0, live, args_.settings);
  }

  // As `load`, for the sources `rows`, which stand in the list from `place` on.
  template <int N>
  __device__ __forceinline__ States load_terms(const char* const (&at)[N], int live, int64_t place,
                                               const uint32_t (&rows)[N]) const {
    typename Loader::Items packs[N];
    Loader::load(args_.source, at, live, packs);
    States states;
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      typename Op::State items[N];
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const auto value = Loader::to_state(packs[i][j], i, args_.settings);
        items[i] =
            i < live ? args_.terms.template of<Kind>(value, place + i, rows[i], pack_ * kWidth + j)
                     : Op::identity();
      }
      states.at[j] = fold_items<N>(items, Join<Op>{});
    }
    return states;
  }

  // The tree over `count` items. In each step, each lane that shares the pack folds Loads items
  // with `strip`, and shuffles then join those lanes.
  template <int Loads, class Strip>
  __device__ __forceinline__ States fold_in_warp(int count, States* stack, Strip strip) const {
    const int across_bits = 31 - __clz(across_);
    const int mine = (threadIdx.x % kWarpSize >> across_bits) * Loads;
    const int per_step = Loads * kWarpSize >> across_bits;
    return fold_steps<Op>(count, per_step, stack, 1, [&](int first, int left) {
      States states = strip(first + mine, left - mine);
#pragma unroll 1
      for (int distance = across_; distance < kWarpSize; distance *= 2) {
#pragma unroll
        for (auto& state : states.at)
          state = exchange(state, state, distance, Join<Op>{}, kAllLanes);
      }
      return states;
    });
  }

  __device__ __forceinline__ States fold_sources(int64_t begin, int count, States* stack) const {
    const char* column = args_.source.data + args_.source_columns.offset(pack_);
    const uint32_t* order = args_.lists.order;
    return fold_in_warp<kGroupLoads>(count, stack, [&](int first, int left) {
      uint32_t sorted[kGroupLoads];
#pragma unroll
      for (int i = 0; i < kGroupLoads; ++i) {
        sorted[i] = order != nullptr && i < left ? order[begin + first + i] : i;
      }
      const char* at[kGroupLoads];
      args_.positions.gather(column, order != nullptr ? 0 : begin + first, sorted, at);
      if constexpr (Kind == Term::plain) {
        return load(at, left);
      } else {
        return load_terms(at, left, begin + first, sorted);
      }
    });
  }

  __device__ __forceinline__ States fold_chunks(const States* chunks, int count, States rest,
                                                States* stack) const {
    constexpr int kLoads = 4;
    return fold_in_warp<kLoads>(count + 1, stack, [&](int first, int left) {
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
  int across_;
};

// Returns the start of the whole chunk of 2^bits sources that begins in `window`, or -1 if there is
// none. Such a chunk must hold the window's last position, so the warp looks for that position's
// group in a 32-way search. All lanes must call it.
__device__ __forceinline__ int64_t find_chunk(const GroupLists& lists, int64_t window, int bits) {
  const int64_t position = ((window + 1) << bits) - 1;
  int64_t low = 0;  // how many bounds are known to be at most `position`
  for (int shift = (63 - __clzll(lists.count + 1)) / 5 * 5; shift >= 0; shift -= 5) {
    const int64_t probe = low + (int64_t{lane_id() + 1} << shift) - 1;
    const bool below = probe <= lists.count && lists.bounds[probe] <= position;
    low += int64_t{__popc(__ballot_sync(kAllLanes, below))} << shift;
  }
  if (low == 0 || low > lists.count) return -1;
  const int64_t begin = lists.bounds[low - 1];
  const int64_t start = begin + ((position - begin) >> bits << bits);
  return start + (int64_t{1} << bits) <= lists.bounds[low] ? start : -1;
}

template <class Op, class Loader, Term Kind = Term::plain>
__global__ __launch_bounds__(kGroupThreads,
                             8) void fold_grouped(const __grid_constant__ GroupArgs args) {
  const GroupPass& pass = args.pass;
  const GroupLists& lists = args.lists;
  const bool by_warp = blockIdx.x < pass.warp_blocks;
  const int across = by_warp ? args.across : kWarpSize;
  begin_pass(Sync::first);
  int64_t task = int64_t{blockIdx.x - pass.warp_blocks} * kGroupThreads + threadIdx.x;
  int64_t tasks = short_tasks(args);
  if (by_warp) {
    task = (blockIdx.x * kGroupThreads + threadIdx.x) / kWarpSize;
    const int64_t long_groups = *args.long_count;
    tasks = (pass.finishes || long_groups == 0 ? long_groups : pass.windows) * args.warps_per_row;
  }
#pragma unroll 1
  for (; task < tasks; task += by_warp ? pass.warp_blocks * (kGroupThreads / kWarpSize) : tasks) {
    const int group_bits = by_warp ? 0 : args.group_bits;
    int64_t unit = (by_warp ? args.by_warps_per_row : args.by_packs).quotient(task >> group_bits);
    int64_t pack = (task >> group_bits) - unit * args.packs;
    unit = unit << group_bits | (task & ((int64_t{1} << group_bits) - 1));
    if (!by_warp && unit >= lists.count) break;
    if (by_warp) pack = (task - unit * args.warps_per_row) * across + (threadIdx.x & (across - 1));
    // Lanes past the last pack repeat it, since they take part in the shuffles.
    const bool writes = pack < args.packs && threadIdx.x % kWarpSize < across;
    pack = min(pack, args.packs - 1);

    const int bits = (pass.level + 1) * args.chunk_bits;
    if (by_warp && pass.finishes) unit = args.long_groups[unit];
    const int64_t begin = pass.finishes ? lists.bounds[unit] : find_chunk(lists, unit, bits);
    const int64_t length = pass.finishes ? lists.bounds[unit + 1] - begin : int64_t{1} << bits;
    if (begin < 0 || (length == 0 && !args.fills_empty) || (!by_warp && length > kShortGroup))
      continue;

    char* output = nullptr;
    if (pass.finishes) {
      const int64_t slot = lists.slots != nullptr ? lists.slots[unit] : unit;
      output = args.output + args.slots.offset(slot) + args.output_columns.offset(pack);
      if (args.include_self) asm volatile("prefetch.L2 [%0];" ::"l"(output));
    }
    const GroupFolder<Op, Loader, Kind> folder(args, pack, across);
    const auto total = folder.fold(begin, length, by_warp ? pass.level : 0);
    if (!writes) continue;
    if (pass.finishes) {
      folder.finish(total, unit, output, length);
    } else {
      *folder.states(pass.level, unit) = total;
    }
  }
}

}  // namespace samebits::detail::cuda
