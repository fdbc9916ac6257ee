// Folds rows whose elements are neighbours in memory. It can then write each row's elements too,
// reading the row again while the cache still holds it.
#pragma once

#include "ops/kernels/bursts.cuh"
#include "sweep/kernels/operands.cuh"

namespace samebits::detail::cuda {

/// The first `Along` axes are a row's. A burst is `Loads` packs of `Width` positions for each of
/// `Lanes` lanes. With `Team`, a row has several bursts. With `Ragged`, a pack may be cut short.
template <int Along, int Kept, int Width, int Loads, int Lanes, bool Team, bool Ragged>
struct RowsShape {
  static constexpr int kAxes = Along + Kept;
  static constexpr int kWidth = Width, kLoads = Loads, kLanes = Lanes;
  static constexpr int kBurst = Lanes * Loads * Width;
  static constexpr bool kTeam = Team, kRagged = Ragged;

  /// A split of one row, as the calling lane sees it.
  struct Split {
    const SweepArgs<kAxes>& args;
    Place<kAxes> row;
    int64_t start;
    int length;

    /// Pack `i` of the burst at the position `first` of the split.
    __device__ __forceinline__ Place<kAxes> pack(int first, int i) const {
      const int position = first + (i * Lanes + threadIdx.x % Lanes) * Width;
      Place<kAxes> place = row;
      place.template move_to<0, Along>(args, start + position);
      place.template clip<Width, Ragged>(position, length);
      return place;
    }
  };

  /// A row past the last has no length. Its threads still take part in shuffles and barriers.
  static __device__ __forceinline__ Split split_of(const SweepArgs<kAxes>& args, int64_t row,
                                                   int64_t split) {
    Place<kAxes> place{{}, 0, 1};
    place.template move_to<Along, Kept>(args, min(row, args.rows - 1));
    const int64_t start = split * args.split_length;
    return {args, place, start,
            row < args.rows ? clamp_count(args.length - start, args.split_length) : 0};
  }
};

template <class Shape, class Row>
__device__ __forceinline__ typename Row::State fold_burst(const typename Shape::Split& split,
                                                          int burst) {
  typename Row::Packs packs[Shape::kLoads];
#pragma unroll
  for (int i = 0; i < Shape::kLoads; ++i) {
    const auto place = split.pack(burst * Shape::kBurst, i);
    __builtin_assume(place.first == 0);
    if (place.is_live()) packs[i].template load<true>(split.args, place);
  }
  typename Row::State states[Shape::kLoads];
#pragma unroll
  for (int i = 0; i < Shape::kLoads; ++i) {
    const auto place = split.pack(burst * Shape::kBurst, i);
    states[i] = Row::identity();
    if (!place.is_live()) continue;
    packs[i].template load<false>(split.args, place);
    typename Row::State items[Shape::kWidth];
#pragma unroll
    for (int lane = 0; lane < Shape::kWidth; ++lane)
      items[lane] = lane < place.end ? Row::load(packs[i], lane) : Row::identity();
    states[i] = fold_items<Shape::kWidth>(items, Join<Row>{});
  }
  return fold_striped(states, Shape::kLanes, Join<Row>{});
}

/// `Element` is void for a launch that only folds. A block takes blockDim.y rows.
template <class Shape, class Row, class Element>
__global__ __launch_bounds__(
    kMaxThreads, sizeof(typename Row::State) <= 16
                     ? 2
                     : 1) void sweep_rows(const __grid_constant__ SweepArgs<Shape::kAxes> args) {
  using State = typename Row::State;
  constexpr bool kFused = !std::is_void_v<Element>;
  const BurstTeam team(args.bursts, args.block_bursts, Shape::kTeam ? args.cluster_bits : 0);
  const int64_t unit = blockIdx.x >> args.cluster_bits;
  const int64_t row_block = kFused || !Shape::kTeam ? unit : args.by_period.quotient(unit);
  const int64_t split_number = kFused || !Shape::kTeam ? 0 : unit - row_block * args.period;
  const int64_t row = row_block * blockDim.y + threadIdx.y;
  const auto split = Shape::split_of(args, row, split_number);

  State total;
  if constexpr (Shape::kTeam) {
    extern __shared__ __align__(16) char shared[];
    State* states = reinterpret_cast<State*>(shared) + threadIdx.y * team.states();
    team.arrive();
    begin_pass(Sync::first);
    team.wait_for_blocks();
    team.each_burst(
        [&](int burst) { team.share(states, burst, fold_burst<Shape, Row>(split, burst)); });
    total = team.join<Row>(states);
  } else {
    begin_pass(Sync::first);
    total = fold_burst<Shape, Row>(split, 0);
  }

  const bool leads = threadIdx.x == 0 && team.is_first_block() && row < args.rows;
  if constexpr (kFused) {
    const auto results = Row::finish(args, split.row, total);
    if (leads) Row::write(args, split.row, results);
    // Writing has no order to keep, so its packs start where the output's aligned ones do.
    const int skew = Shape::kRagged ? Element::skew(args, split.row) : 0;
    const auto write = [&](int burst) {
      Element::template write<Shape::kLoads>(
          args, [&](int i) { return split.pack(burst * Shape::kBurst - skew, i); }, results.at);
    };
    Shape::kTeam ? team.each_burst(write) : write(0);
  } else {
    if (leads) Row::emit(args, split.row, split_number, total);
  }
}

}  // namespace samebits::detail::cuda
