// Folds rows that lie side by side in memory, and joins the splits of long rows.
#pragma once

#include "sweep/kernels/operands.cuh"

namespace samebits::detail::cuda {

/// The first `Kept` axes run across the rows. A thread takes a pack of `Width` rows, and folds a
/// run of their positions in strips of `Strip`. The threads along y take neighbouring runs.
template <int Kept, int Along, int Width, int Strip, class Row>
__global__ __launch_bounds__(kSweepThreads, 2) void sweep_columns(
    const __grid_constant__ SweepArgs<Kept + Along> args) {
  using States = Pack<typename Row::State, Width>;
  __shared__ States shared[kSweepThreads];
  const int64_t split = args.by_period.quotient(blockIdx.x);
  const int64_t row = ((blockIdx.x - split * args.period) * blockDim.x + threadIdx.x) * Width;
  const int64_t start = (split * blockDim.y + threadIdx.y) * args.split_length;
  // Threads past the end read the last pack again, so that no load needs a condition.
  Place<Kept + Along> pack{{}, 0, Width};
  pack.template move_to<0, Kept>(args, min(row, args.rows - Width));
  begin_pass(Sync::first);

  const auto fold_strip = [&](int first, int left) {
    typename Row::Packs packs[Strip];
#pragma unroll
    for (int i = 0; i < Strip; ++i) {
      auto place = pack;
      place.template move_to<Kept, Along>(args, min(start + first + i, args.length - 1));
      packs[i].load_all(args, place);
    }
    States states;
#pragma unroll
    for (int lane = 0; lane < Width; ++lane) {
      typename Row::State items[Strip];
#pragma unroll
      for (int i = 0; i < Strip; ++i)
        items[i] = i < left ? Row::load(packs[i], lane) : Row::identity();
      states.at[lane] = fold_items<Strip>(items, Join<Row>{});
    }
    return states;
  };
  States stack[8];
  static_assert(kMostColumnSteps <= 1 << 8);
  States states = fold_steps<Row>(clamp_count(args.length - start, args.split_length), Strip, stack,
                                  1, fold_strip);
  fold_team<Row>(states, shared + threadIdx.y * blockDim.x + threadIdx.x);

  if (threadIdx.y != 0 || row >= args.rows) return;
  pack.end = 1;
#pragma unroll
  for (int lane = 0; lane < Width; ++lane, ++pack.at[0])
    Row::emit(args, pack, split, states.at[lane]);
}

/// A warp joins the states of one row, and finishes it. The first `Kept` axes run across the rows.
template <int Kept, class Row>
__global__ __launch_bounds__(kSweepThreads) void sweep_combine(
    const __grid_constant__ SweepArgs<Kept> args) {
  using States = Pack<typename Row::State, 1>;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  Place<Kept> place{{}, 0, 1};
  place.template move_to<0, Kept>(args, min(row, args.rows - 1));
  const auto* states = Row::states(args, place);
  begin_pass(Sync::dependent);

  States stack[24];  // enough for 2^31 splits
  const States total = fold_steps<Row>(
      args.splits, kCombinedPerLane * kWarpSize, stack, 1, [&](int first, int left) {
        typename Row::State items[kCombinedPerLane];
#pragma unroll
        for (int i = 0; i < kCombinedPerLane; ++i) {
          const int split = i * kWarpSize + threadIdx.x;
          items[i] = split < left ? states[first + split] : Row::identity();
        }
        return States{fold_striped(items, kWarpSize, Join<Row>{})};
      });
  if (threadIdx.x == 0 && row < args.rows)
    Row::write(args, place, Row::finish(args, place, total.at[0]));
}

}  // namespace samebits::detail::cuda
