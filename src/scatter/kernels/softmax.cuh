// The last pass of a grouped softmax. It takes the sources in sorted order, so that those of a
// group find its peak and its factor in the cache.
#pragma once

#include "ops/kernels/outputs.cuh"
#include "scatter/kernels/group_steps.hpp"

namespace samebits::detail::cuda {

/// A thread takes one pack. Packs of several elements are aligned.
template <class T, int Width>
__global__ __launch_bounds__(kGroupThreads) void scale_groups(
    const __grid_constant__ SoftmaxArgs args) {
  using Values = Pack<AccumulatorOf<T>, Width>;
  const int64_t task = int64_t{blockIdx.x} * kGroupThreads + threadIdx.x;
  const int64_t place = args.by_packs.quotient(task), pack = task - place * args.packs;
  begin_pass(Sync::first);
  if (task >= args.tasks) return;
  const uint32_t group = args.groups[place];
  const int64_t row = group == kNoRow ? place : item_at(args.order, place);
  Values results{};
  if (group != kNoRow) {
    const char* from = args.source + row * args.source_stride + args.source_columns.offset(pack);
    Pack<T, Width> x;
    if constexpr (Width == 1) {
      x.at[0] = read_element<T>(from);
    } else {
      x = *reinterpret_cast<const Pack<T, Width>*>(from);
    }
    const Values peaks = static_cast<const Values*>(args.peaks)[group * args.packs + pack];
    const Values factors = static_cast<const Values*>(args.factors)[group * args.packs + pack];
#pragma unroll
    for (int i = 0; i < Width; ++i) {
      const auto gap = convert<AccumulatorOf<T>>(x.at[i]) - peaks.at[i];
      results.at[i] = share_of_group(gap, factors.at[i], args.of_log);
    }
  }
  store(args.output + row * args.output_stride + args.output_columns.offset(pack), sizeof(T),
        to_results<T>(results.at), Width);
}

}  // namespace samebits::detail::cuda
