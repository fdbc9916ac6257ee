// Narrow rows at random addresses waste most of each read from memory. So a planned call first
// sorts them by slot within tiles. Rows that share a sector are then wanted at about the same time.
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
  for (int lane = 0; lane < args.lanes; ++lane) {
    const char* from = args.source + first * args.row_stride + args.source_lanes.offset(lane);
    Element items[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const auto* item =
          reinterpret_cast<const Element*>(from + i * kStagingThreads * args.row_stride);
      items[i] = i * kStagingThreads < left ? *item : 0;
    }
    if (lane > 0) __syncthreads();  // the last lane has been read
#pragma unroll
    for (int i = 0; i < kItems; ++i) tile[i * kStagingThreads + threadIdx.x] = items[i];
    __syncthreads();
    Element* to = static_cast<Element*>(args.staged) + first * args.lanes + lane;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (i * kStagingThreads < left) to[i * kStagingThreads * args.lanes] = tile[order[i]];
    }
  }
}

}  // namespace samebits::detail::cuda
