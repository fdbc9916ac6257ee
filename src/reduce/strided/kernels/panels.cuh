// The kernel of the route `panels`, for transposed matrices of 2-byte elements, such as the sum of
// a whole transposed 3002 x 3002 float16 matrix.
//
// A block copies a rectangle of the matrix to shared memory in whole packs. Each thread folds
// splits of 32 inputs that run down its columns, and a later pass combines their states.
// panel_indexing.hpp explains panels, bands and runs.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/args.hpp"
#include "runtime/kernels/async_copy.cuh"

namespace samebits::detail::cuda {

// Starts the asynchronous copies of a band's whole packs.
__device__ __forceinline__ void stage_band(const PanelIndexing& indexing, const Band& band,
                                           char* shared) {
  const uint32_t whole = band.end - band.end % kPackBytes;
  const uint32_t sweep = indexing.sweep.value();
#pragma unroll 1
  for (uint32_t first = threadIdx.x * kPackBytes; first < min(sweep, whole);
       first += blockDim.x * kPackBytes) {
    indexing.find_pack(band, first, [&](const char* pack) {
      const uint32_t sweeps = indexing.sweep.quotient(whole - 1 - first) + 1;
#pragma unroll 4
      for (uint32_t i = 0; i < sweeps; ++i, pack += indexing.sweep_stride) {
        copy_async<kPackBytes>(shared + band.shared_offset + first + i * sweep, pack);
      }
    });
  }
}

// Copies a band's incomplete last pack by elements, since a whole load might pass the array's end.
template <class T>
__device__ __forceinline__ void stage_last_pack(const PanelIndexing& indexing, const Band& band,
                                                char* shared) {
  const uint32_t whole = band.end - band.end % kPackBytes;
  if (whole + threadIdx.x * sizeof(T) >= band.end) return;
  indexing.find_pack(band, whole, [&](const char* pack) {
    reinterpret_cast<T*>(shared + band.shared_offset + whole)[threadIdx.x] =
        reinterpret_cast<const T*>(pack)[threadIdx.x];
  });
}

// One warp folds a split straight from global memory. This is for the split that the panel cannot
// hold, because it continues in a later matrix or is cut short by the end of the output's inputs.
template <class Op, class T>
__device__ __forceinline__ typename Op::State fold_from_global(const KernelArgs& args,
                                                               const char* inputs, int64_t start) {
  const int64_t position = start + lane_id();
  typename Op::State state = Op::identity();
  if (position < args.length) {
    const T item = *reinterpret_cast<const T*>(inputs + args.reduced.offset(position));
    state = moved<Op>(InputLoader<Op, 1>::to_state(item, 0, args.settings), position);
  }
  return fold_lanes(state, kPanelSplit, Join<Op>{});
}

template <class Op, class T>
SAMEBITS_KERNEL(Op)
fold_panels(const __grid_constant__ KernelArgs args) {
  using State = typename Op::State;
  extern __shared__ __align__(16) char shared[];

  const PanelIndexing& indexing = args.panel_indexing;
  const Panel panel = indexing.panel_at(blockIdx.x);
  const char* inputs = args.source.data + args.kept.offset(panel.output);
  const char* matrix = inputs + args.reduced.offset(panel.origin);
  const Band own = indexing.band(panel, matrix, false);
  const Band wrapped = indexing.band(panel, matrix, true);
  begin_pass(args.sync);
  stage_band(indexing, own, shared);
  stage_band(indexing, wrapped, shared);
  commit_copies();

  State* sink = reinterpret_cast<State*>(args.sink.data) + panel.output * args.splits +
                ceil_div<uint64_t>(panel.origin, kPanelSplit);
  const auto write = [&](uint32_t position, State state) { sink[position / kPanelSplit] = state; };
  if (threadIdx.x < kWarpSize) {
    stage_last_pack<T>(indexing, own, shared);
    stage_last_pack<T>(indexing, wrapped, shared);
  } else if (const uint32_t rest = PanelIndexing::leftover(panel);
             rest > 0 && threadIdx.x < 2 * kWarpSize) {
    const State state = fold_from_global<Op, T>(args, inputs, panel.origin + panel.inputs - rest);
    if (lane_id() == 0) write(panel.inputs - rest, state);
  }
  wait_for_copies();
  __syncthreads();

  State* states = reinterpret_cast<State*>(shared + indexing.states_offset);
  const bool backwards = Op::commutative && !Positional<Op> && reads_backwards(lane_id());
  const uint32_t splits = indexing.runs.value() * indexing.run_splits.value();
#pragma unroll 1
  for (uint32_t index = threadIdx.x; index < splits; index += blockDim.x) {
    uint32_t split = index;
    const uint32_t run = indexing.runs.divide(split);
    indexing.find_split(panel, run, split, [&](uint32_t position) {
      int offsets[kPanelSplit];
      indexing.input_offsets(panel, own, wrapped, position, backwards, offsets);
      const auto item = [&](int i) { return *reinterpret_cast<const T*>(shared + offsets[i]); };
      states[index] = moved<Op>(fold_first<Op, kPanelSplit>(item, 0, kPanelSplit, args.settings),
                                panel.origin + position);
    });
  }
  __syncthreads();

  // The states went through shared memory so that neighbouring lanes can now write neighbouring
  // splits, which coalesces.
#pragma unroll 1
  for (uint32_t index = threadIdx.x; index < splits; index += blockDim.x) {
    uint32_t run = index;
    const uint32_t split = indexing.run_splits.divide(run);
    indexing.find_split(panel, run, split, [&](uint32_t position) {
      write(position, states[split * indexing.runs.value() + run]);
    });
  }
}

}  // namespace samebits::detail::cuda
