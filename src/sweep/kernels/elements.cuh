// Applies an element formula to a whole array, in packs along axis 0.
#pragma once

#include "sweep/kernels/operands.cuh"

namespace samebits::detail::cuda {

/// Here a "row" is a line along axis 0. With `Ragged`, its packs start where the output's aligned
/// ones do, so the first and last may be cut short.
template <int Axes, int Width, int Loads, bool Ragged, class Element>
__global__ __launch_bounds__(kSweepThreads,
                             4) void sweep_elements(const __grid_constant__ SweepArgs<Axes> args) {
  Place<Axes> places[Loads];
#pragma unroll
  for (int i = 0; i < Loads; ++i) {
    const int64_t pack = (int64_t{blockIdx.x} * Loads + i) * kSweepThreads + threadIdx.x;
    const int64_t line = args.by_period.quotient(pack);
    Place<Axes>& place = places[i];
    place.at[0] = 0;
    place.template move_to<1, Axes - 1>(args, line);
    place.at[0] = (pack - line * args.period) * Width - (Ragged ? Element::skew(args, place) : 0);
    place.template clip<Width, Ragged>(place.at[0], line < args.rows ? args.length : 0);
  }
  begin_pass(Sync::first);
  Element::template write<Loads>(args, [&](int i) { return places[i]; });
}

}  // namespace samebits::detail::cuda
