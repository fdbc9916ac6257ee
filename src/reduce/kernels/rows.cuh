// Lanes along the reduced axes. A team of blockDim.x threads, from one lane to many warps, folds
// one part of one row. Its warps take the part's tiles in turn, so together they read in order.
#pragma once

#include "reduce/kernels/chain.cuh"
#include "reduce/kernels/inputs.cuh"

namespace samebits::detail::cuda {

// The tree over Loads packs from each of `lanes` lanes. The calling lane's first is `pack`, and
// `left` inputs remain from there. A Full tile needs no masks.
template <class Op, class Input, int Loads, bool Full>
__device__ __forceinline__ typename Op::State fold_tile(const typename Input::Args& args,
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
  constexpr int kTilePacks = Loads * kWarpSize;
  constexpr int kTile = kTilePacks * Input::kWidth;
  extern __shared__ __align__(16) char shared[];

  const int lane = threadIdx.x % kWarpSize;
  const int warps = ceil_div(blockDim.x, kWarpSize);
  const bool followed = kFollowable<Op> && args.followed != nullptr;
  const int64_t team = int64_t{blockIdx.x - followed} * blockDim.y + threadIdx.y;
  const int64_t row = args.parts == 1 ? team : args.by_fastest.quotient(team);
  const int64_t part = team - row * args.parts;
  const Input start(args, row);
  const int part_packs = blockDim.x * Loads * args.steps;
  const int64_t first = part * part_packs;
  // Teams past the last row still take part in shuffles and the barrier.
  const int inputs = clamp_count(row < args.packs ? args.length - first * Input::kWidth : 0,
                                 part_packs * Input::kWidth);
  State* tile_totals = reinterpret_cast<State*>(shared) + threadIdx.y * warps * args.steps;
  const bool one_tile = warps * args.steps == 1;
  begin_pass(args.sync);
  if constexpr (kFollowable<Op>) {
    if (followed && blockIdx.x == 0) return follow<Op>(args, shared);
  }

  State total;
  int tile = threadIdx.x / kWarpSize;
#pragma unroll 1
  do {
    const int left = inputs - tile * kTile;
    const int64_t pack = first + (tile * kTilePacks + lane);
    total = __all_sync(kAllLanes, left >= kTile)
                ? fold_tile<Op, Input, Loads, true>(args, start, pack, kTile, kWarpSize)
                : fold_tile<Op, Input, Loads, false>(args, start, pack, left - lane * Input::kWidth,
                                                     min(blockDim.x, kWarpSize));
    if (!one_tile && lane == 0) tile_totals[tile] = total;
    tile += warps;
  } while (__any_sync(kAllLanes, tile * kTile < inputs));

  if (!one_tile) {
    __syncthreads();
    if (__any_sync(kAllLanes, threadIdx.x >= kWarpSize)) return;
    total = fold_slots<kMaxTilesInPart, 1, 4>(tile_totals, ceil_div(inputs, kTile), Join<Op>{});
  }
  if (threadIdx.x != 0 || row >= args.packs) return;
  if constexpr (kFollowable<Op>) {
    if (followed) return publish(args, team, total);
  }
  emit<Op, 1>(args, row, part, {total});
}

}  // namespace samebits::detail::cuda
