// The kernels that only a ScatterPlan needs.
#pragma once

#include "scatter/sort/args.cuh"

namespace samebits::detail::cuda {

__global__ void find_shuffled(const uint32_t* order, int64_t count, Findings* findings) {
  const int64_t place = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  if (__syncthreads_or(place < count && order[place] != place) && threadIdx.x == 0)
    findings->shuffled = 1;
}

/// `by_tile` has, for each staged row, its position and its place in the order by slot.
__global__ void set_staging(Entries by_tile, int64_t count, std::uint16_t* tile_order,
                            uint32_t* staged_order) {
  const int64_t row = int64_t{blockIdx.x} * kGroupingThreads + threadIdx.x;
  if (row >= count) return;
  tile_order[row] = by_tile.keys[row] % kStagedTile;
  staged_order[by_tile.values[row]] = row;
}

}  // namespace samebits::detail::cuda
