// Reading narrow rows at random addresses wastes most of each 32-byte memory sector. So a call with
// a ScatterPlan first stages them: it makes a copy in which each tile of rows is sorted by slot.
// Rows that share a sector are then needed at about the same time, while it is still in the cache.
#pragma once

#include "runtime/kernels/launch_order.cuh"
#include "scatter/kernels/args.hpp"

namespace samebits::detail::cuda {

template <class Element>
__global__ __launch_bounds__(kStagingThreads) void stage_rows(
    const __grid_constant__ StagingArgs args) {
  constexpr int kItems = kStagedTile / kStagingThreads;
  __shared__ Element tile[kStagedTile];
  const int64_t first = int64_t{blockIdx.x} * kStagedTile + threadIdx.x;
  const int left = clamp_count(args.rows - first, kStagedTile);
  begin_pass(Sync::first);
  std::uint16_t order[kItems];
#pragma unroll
  for (int i = 0; i < kItems; ++i) {
    order[i] = i * kStagingThreads < left ? args.tile_order[first + i * kStagingThreads] : 0;
  }
#pragma unroll 1
  for (int column = 0; column < args.columns; ++column) {
    const char* from = args.source + first * args.row_stride + args.source_columns.offset(column);
    Element items[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const auto* item =
          reinterpret_cast<const Element*>(from + i * kStagingThreads * args.row_stride);
      items[i] = i * kStagingThreads < left ? *item : 0;
    }
    if (column > 0) __syncthreads();  // the previous column has been read
#pragma unroll
    for (int i = 0; i < kItems; ++i) tile[i * kStagingThreads + threadIdx.x] = items[i];
    __syncthreads();
    Element* to = static_cast<Element*>(args.staged) + first * args.columns + column;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i * kStagingThreads < left) to[i * kStagingThreads * args.columns] = tile[order[i]];
    }
  }
}

}  // namespace samebits::detail::cuda
