// The kernel of the row routes, whose lanes lie along the reduced axes. A team of blockDim.x
// threads, from one lane to many warps, folds one split of one row. Its warps take the split's
// bursts in turn, so together they read in order.
#pragma once

#include "reduce/kernels/chain.cuh"
#include "reduce/kernels/inputs.cuh"

namespace samebits::detail::cuda {

// The tree over Loads packs from each of `lanes` lanes. The calling lane's first is `pack`, and
// `left` inputs remain from there. A Full burst needs no masks.
template <class Op, class Input, int Loads, bool Full>
__device__ __forceinline__ typename Op::State fold_burst(const typename Input::Args& args,
                                                         const Input& row, int64_t pack, int left,
                                                         int lanes) {
  constexpr int kWidth = Input::kWidth;
  const int pitch = lanes * kWidth;
  const int live = Full ? Loads : (left + pitch - 1) >> (31 - __clz(pitch));
  typename Input::Items packs[Loads];
  row.template load<true>(args, pack, lanes, live, packs);
  return fold_striped_packs<Op, Input, Full>(packs, pack * kWidth, left, live, lanes,
                                             args.settings);
}

template <class Op, class Input, int Loads>
SAMEBITS_KERNEL(Op)
fold_rows(const __grid_constant__ typename Input::Args args) {
  using State = typename Op::State;
  constexpr int kBurstPacks = Loads * kWarpSize;
  constexpr int kBurst = kBurstPacks * Input::kWidth;
  extern __shared__ __align__(16) char shared[];

  const int lane = threadIdx.x % kWarpSize;
  const int warps = ceil_div(blockDim.x, kWarpSize);
  const bool followed = kFollowable<Op> && args.followed != nullptr;
  const int64_t team = int64_t{blockIdx.x - followed} * blockDim.y + threadIdx.y;
  const int64_t row = args.splits == 1 ? team : args.by_fastest.quotient(team);
  const int64_t split = team - row * args.splits;
  const Input start(args, row);
  const int split_packs = blockDim.x * Loads * args.steps;
  const int64_t first = split * split_packs;
  // Teams past the last row must still reach the shuffles and the barrier.
  const int inputs = clamp_count(row < args.packs ? args.length - first * Input::kWidth : 0,
                                 split_packs * Input::kWidth);
  State* burst_totals = reinterpret_cast<State*>(shared) + threadIdx.y * warps * args.steps;
  const bool one_burst = warps * args.steps == 1;
  begin_pass(args.sync);
  if constexpr (kFollowable<Op>) {
    if (followed && blockIdx.x == 0) return follow<Op>(args, shared);
  }

  State total;
  int burst = threadIdx.x / kWarpSize;
#pragma unroll 1
  do {
    const int left = inputs - burst * kBurst;
    const int64_t pack = first + (burst * kBurstPacks + lane);
    total = __all_sync(kAllLanes, left >= kBurst)
                ? fold_burst<Op, Input, Loads, true>(args, start, pack, kBurst, kWarpSize)
                : fold_burst<Op, Input, Loads, false>(
                      args, start, pack, left - lane * Input::kWidth, min(blockDim.x, kWarpSize));
    if (!one_burst && lane == 0) burst_totals[burst] = total;
    burst += warps;
  } while (__any_sync(kAllLanes, burst * kBurst < inputs));

  if (!one_burst) {
    __syncthreads();
    if (__any_sync(kAllLanes, threadIdx.x >= kWarpSize)) return;
    total = fold_slots<kMaxBurstsInSplit, 1, 4>(burst_totals, ceil_div(inputs, kBurst), Join<Op>{});
  }
  if (threadIdx.x != 0 || row >= args.packs) return;
  if constexpr (kFollowable<Op>) {
    if (followed) return publish(args, team, total);
  }
  emit<Op, 1>(args, row, split, {total});
}

}  // namespace samebits::detail::cuda
