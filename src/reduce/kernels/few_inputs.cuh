// Outputs of a few inputs, or of one input many times. A thread takes several, to keep enough loads
// in flight.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/args.hpp"

namespace samebits::detail::cuda {

// The tree over `count` equal inputs, in log2(count) steps. It has one complete subtree for each
// set bit of `count`, and they join from the right: 7 inputs give 4 + (2 + 1).
template <class Op>
__device__ __forceinline__ typename Op::State fold_repeats(typename Op::State subtree,
                                                           int64_t count) {
  typename Op::State total = Op::identity();
#pragma unroll 1
  for (int64_t size = 1; size <= count; size *= 2) {
    if ((count & size) != 0) total = Op::join(subtree, moved<Op>(total, size));
    subtree = Op::join(subtree, moved<Op>(subtree, size));
  }
  return total;
}

// Joins the `rows` inputs from `row` on to the state of each output that is within `outputs`.
template <class Op, class T>
__device__ __forceinline__ void join_strip(const KernelArgs& args,
                                           const char* const (&tops)[kFewOutputs], int outputs,
                                           int row, int rows,
                                           typename Op::State (&states)[kFewOutputs]) {
  uint64_t down[kFewStrip];
  const int64_t offset = args.reduced.offsets(row, 1, down);
  T items[kFewOutputs][kFewStrip];
#pragma unroll
  for (int j = 0; j < kFewOutputs; ++j) {
    const char* at[kFewStrip];
#pragma unroll
    for (int i = 0; i < kFewStrip; ++i) at[i] = tops[j] + static_cast<int64_t>(offset + down[i]);
    load_each(at, j * blockDim.x < outputs ? rows : 0, items[j]);
  }
#pragma unroll
  for (int j = 0; j < kFewOutputs; ++j) {
    const auto item = [&](int i) { return items[j][i]; };
    const auto strip = fold_first<Op, kFewStrip>(item, 0, rows, args.settings);
    states[j] = row == 0 ? strip : Op::join(states[j], moved<Op>(strip, row));
  }
}

template <class Op, class Complete>
__device__ __forceinline__ void emit_few(const KernelArgs& args, int64_t first, int outputs,
                                         typename Op::State (&states)[kFewOutputs],
                                         Complete complete) {
  uint64_t further[kFewOutputs];
  const int64_t offset = args.written.offsets(first, blockDim.x, further);
  // Shifting the arrays keeps every index constant, so they stay in registers although the loop is
  // not unrolled. Unrolling would repeat the code that finishes a result.
#pragma unroll 1
  for (int done = 0; done < outputs; done += blockDim.x) {
    emit_at<Op, 1>(args, offset + static_cast<int64_t>(further[0]), 0, {complete(states[0])});
#pragma unroll
    for (int j = 1; j < kFewOutputs; ++j) {
      states[j - 1] = states[j];
      further[j - 1] = further[j];
    }
  }
}

template <class Op, class T>
SAMEBITS_KERNEL(Op)
fold_few_inputs(const __grid_constant__ KernelArgs args) {
  const int64_t first = int64_t{blockIdx.x} * (blockDim.x * kFewOutputs) + threadIdx.x;
  const int outputs = clamp_count(args.packs - first, blockDim.x * kFewOutputs);
  const bool repeats = args.length > kFewInputs;
  const int rows = repeats ? 1 : static_cast<int>(args.length);
  const char* tops[kFewOutputs];
  args.kept.addresses(args.source.data, first, blockDim.x, tops);
  begin_pass(args.sync);

  typename Op::State states[kFewOutputs];
  int row = 0;
#pragma unroll 1
  do {
    join_strip<Op, T>(args, tops, outputs, row, rows - row, states);
  } while ((row += kFewStrip) < rows);

  emit_few<Op>(args, first, outputs, states, [&](typename Op::State state) {
    return repeats ? fold_repeats<Op>(state, args.length) : state;
  });
}

/// Finishes each output from one state of an earlier pass.
template <class Op>
SAMEBITS_KERNEL(Op)
spread_states(const __grid_constant__ KernelArgs args) {
  const int64_t first = int64_t{blockIdx.x} * (blockDim.x * kFewOutputs) + threadIdx.x;
  const int outputs = clamp_count(args.packs - first, blockDim.x * kFewOutputs);
  const char* at[kFewOutputs];
  args.kept.addresses(args.source.data, first, blockDim.x, at);
  begin_pass(args.sync);
  typename Op::State states[kFewOutputs];
  load_each(at, ceil_div(outputs, kFewThreads), states);
  emit_few<Op>(args, first, outputs, states, [](typename Op::State state) { return state; });
}

}  // namespace samebits::detail::cuda
