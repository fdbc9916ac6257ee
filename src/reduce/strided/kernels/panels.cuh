// Transposed matrices of narrow elements. A block copies a panel to shared memory in whole packs,
// and each thread picks a subtree's inputs from there. See reduce/strided/kernels/paneling.hpp.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/args.hpp"
#include "runtime/kernels/async_copy.cuh"

namespace samebits::detail::cuda {

__device__ __forceinline__ void stage_band(const Paneling& paneling, const Band& band,
                                           char* shared) {
  const uint32_t whole = band.end - band.end % kPackBytes;
  const uint32_t sweep = paneling.sweep.value();
#pragma unroll 1
  for (uint32_t first = threadIdx.x * kPackBytes; first < min(sweep, whole);
       first += blockDim.x * kPackBytes) {
    paneling.find_pack(band, first, [&](const char* pack) {
      const uint32_t sweeps = paneling.sweep.quotient(whole - 1 - first) + 1;
#pragma unroll 4
      for (uint32_t i = 0; i < sweeps; ++i, pack += paneling.sweep_stride) {
        copy_async<kPackBytes>(shared + band.slot + first + i * sweep, pack);
      }
    });
  }
}

// A whole load of the last pack might pass the end of the array.
template <class T>
__device__ __forceinline__ void stage_last_pack(const Paneling& paneling, const Band& band,
                                                char* shared) {
  const uint32_t whole = band.end - band.end % kPackBytes;
  if (whole + threadIdx.x * sizeof(T) >= band.end) return;
  paneling.find_pack(band, whole, [&](const char* pack) {
    reinterpret_cast<T*>(shared + band.slot + whole)[threadIdx.x] =
        reinterpret_cast<const T*>(pack)[threadIdx.x];
  });
}

// For one warp: a subtree that ends in a later matrix, or with the output's last input.
template <class Op, class T>
__device__ __forceinline__ typename Op::State fold_in_place(const KernelArgs& args,
                                                            const char* inputs, int64_t start) {
  const int64_t position = start + lane_id();
  typename Op::State state = Op::identity();
  if (position < args.length) {
    const T item = *reinterpret_cast<const T*>(inputs + args.reduced.offset(position));
    state = moved<Op>(InputLoader<Op, 1>::to_state(item, 0, args.settings), position);
  }
  return fold_lanes(state, kPanelSubtree, Join<Op>{});
}

template <class Op, class T>
SAMEBITS_KERNEL(Op)
fold_panels(const __grid_constant__ KernelArgs args) {
  using State = typename Op::State;
  extern __shared__ __align__(16) char shared[];

  const Paneling& paneling = args.paneling;
  const Panel panel = paneling.panel_at(blockIdx.x);
  const char* inputs = args.source.data + args.kept.offset(panel.output);
  const char* matrix = inputs + args.reduced.offset(panel.origin);
  const Band own = paneling.band(panel, matrix, false);
  const Band top = paneling.band(panel, matrix, true);
  begin_pass(args.sync);
  stage_band(paneling, own, shared);
  stage_band(paneling, top, shared);
  commit_copies();

  State* sink = reinterpret_cast<State*>(args.sink.data) + panel.output * args.parts +
                ceil_div<uint64_t>(panel.origin, kPanelSubtree);
  const auto write = [&](uint32_t position, State state) {
    sink[position / kPanelSubtree] = state;
  };
  if (threadIdx.x < kWarpSize) {
    stage_last_pack<T>(paneling, own, shared);
    stage_last_pack<T>(paneling, top, shared);
  } else if (const uint32_t rest = Paneling::leftover(panel);
             rest > 0 && threadIdx.x < 2 * kWarpSize) {
    const State state = fold_in_place<Op, T>(args, inputs, panel.origin + panel.inputs - rest);
    if (lane_id() == 0) write(panel.inputs - rest, state);
  }
  wait_for_copies();
  __syncthreads();

  State* states = reinterpret_cast<State*>(shared + paneling.state_slot);
  const bool backwards = Op::commutative && !Positional<Op> && reads_backwards(lane_id());
  const uint32_t subtrees = paneling.runs.value() * paneling.run_subtrees.value();
#pragma unroll 1
  for (uint32_t index = threadIdx.x; index < subtrees; index += blockDim.x) {
    uint32_t subtree = index;
    const uint32_t run = paneling.runs.divide(subtree);
    paneling.find_subtree(panel, run, subtree, [&](uint32_t position) {
      int slots[kPanelSubtree];
      paneling.slots(panel, own, top, position, backwards, slots);
      const auto item = [&](int i) { return *reinterpret_cast<const T*>(shared + slots[i]); };
      states[index] =
          moved<Op>(fold_first<Op, kPanelSubtree>(item, 0, kPanelSubtree, args.settings),
                    panel.origin + position);
    });
  }
  __syncthreads();

  // Now neighbouring lanes take neighbouring subtrees, so that their writes merge.
#pragma unroll 1
  for (uint32_t index = threadIdx.x; index < subtrees; index += blockDim.x) {
    uint32_t run = index;
    const uint32_t subtree = paneling.run_subtrees.divide(run);
    paneling.find_subtree(panel, run, subtree, [&](uint32_t position) {
      write(position, states[subtree * paneling.runs.value() + run]);
    });
  }
}

}  // namespace samebits::detail::cuda
