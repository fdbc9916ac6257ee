// Lanes along the reduced axes. A team of blockDim.x threads, from one lane to many warps, folds
// one part of one row.
#pragma once

#include "cuda/loaders.cuh"

namespace samebits::detail::cuda {

// The tree over Loads packs from each of `lanes` lanes. The calling lane's first is `pack`, and
// `left` inputs remain from there.
template <class Op, class Loader, int Loads>
__device__ __forceinline__ typename Op::State fold_tile(const KernelArgs& args, std::uintptr_t row,
                                                        int64_t pack, int left, int lanes) {
  constexpr int kWidth = Loader::kWidth;
  const int pitch = lanes * kWidth;
  const int live = (left + pitch - 1) >> (31 - __clz(pitch));
  std::uintptr_t at[Loads];
  args.reduced.addresses(row, pack, lanes, at);
  typename Loader::Items packs[Loads];
  Loader::load(args.source, at, live, packs);

  typename Op::State states[Loads];
#pragma unroll
  for (int i = 0; i < Loads; ++i) {
    typename Op::State items[kWidth];
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      items[j] = Loader::to_state(packs[i][j], pack * kWidth + i * pitch + j);
      if (!Loader::kWholePacks && j >= left - i * pitch) items[j] = Op::identity();
    }
    states[i] = fold_items<kWidth>(items, Join<Op>{});
    if (Loader::kWholePacks && i >= live) states[i] = Op::identity();
  }
  return fold_striped(states, lanes, Join<Op>{});
}

template <class Op, class Loader, int Loads>
SAMEBITS_KERNEL(Op)
fold_rows(const __grid_constant__ KernelArgs args) {
  using State = typename Op::State;
  constexpr int kTilePacks = Loads * kWarpSize;
  __shared__ State warp_totals[kMaxThreads / kWarpSize];

  const int lanes = min(blockDim.x, kWarpSize);
  const int lane = threadIdx.x % kWarpSize;
  const int warp = threadIdx.x / kWarpSize;
  const int64_t team = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int64_t row = args.by_fastest.quotient(team);
  const int64_t part = team - row * args.parts + args.first_part;
  const std::uintptr_t address = args.source.address + args.kept.offset(row);
  const int64_t first = (part * blockDim.x + warp * kWarpSize) * (Loads * args.steps) + lane;
  // Teams past the last row still take part in shuffles and the barrier.
  int left = row < args.packs ? clamp_count(args.length - first * Loader::kWidth, 1 << 30) : 0;
  begin_pass(args.sync);

  // Lane s keeps the subtree of step s, so a long run needs no stack.
  State total = Op::identity();
  int step = 0;
#pragma unroll 1
  do {
    const State tile =
        fold_tile<Op, Loader, Loads>(args, address, first + step * kTilePacks, left, lanes);
    if (lane == step) total = tile;
    left -= kTilePacks * Loader::kWidth;
  } while (++step < args.steps && __any_sync(kAllLanes, left > 0));
  total = fold_lanes(total, args.steps, Join<Op>{});

  const int warps = blockDim.x / kWarpSize;
  if (warps > 1) {
    State* totals = warp_totals + threadIdx.y * warps;
    if (lane == 0) totals[warp] = total;
    __syncthreads();
    total = fold_lanes(lane < warps ? totals[lane] : Op::identity(), warps, Join<Op>{});
  }
  if (threadIdx.x == 0 && row < args.packs) emit<Op, 1>(args, row, part, {total});
  end_pass(args.sync);
}

}  // namespace samebits::detail::cuda
