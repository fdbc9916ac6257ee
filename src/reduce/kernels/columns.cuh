// The kernel of the column routes, whose lanes lie across the kept axes. A thread owns one pack of
// neighbouring outputs and folds a run of rows. The blockDim.y threads that share a pack are a
// team, and fold one split together.
#pragma once

#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/inputs.cuh"

namespace samebits::detail::cuda {

// The trees over `live` rows from `row` on, for each column of a pack.
template <class Op, class Input, int Loads>
__device__ __forceinline__ Pack<typename Op::State, Input::kWidth> fold_strip(
    const typename Input::Args& args, const Input& top, int64_t row, int live) {
  typename Input::Items packs[Loads];
  top.template load<false>(args, row, 1, live, packs);
  return fold_packs<Op, Input>(packs, row, live, args.settings);
}

template <class Op, class Input, int Loads>
SAMEBITS_KERNEL(Op)
fold_columns(const __grid_constant__ typename Input::Args args) {
  constexpr int kWidth = Input::kWidth;
  using States = Pack<typename Op::State, kWidth>;
  extern __shared__ __align__(16) char shared[];

  const int threads = blockDim.x * blockDim.y;
  States* shared_states =
      reinterpret_cast<States*>(shared) + threadIdx.y * blockDim.x + threadIdx.x;
  const int64_t split = args.by_fastest.quotient(blockIdx.x);

  const int64_t pack = (blockIdx.x - split * args.blocks_across) * blockDim.x + threadIdx.x;
  const int run = Loads * args.steps;
  const int64_t first = (split * blockDim.y + threadIdx.y) * run;
  const int rows = pack < args.packs ? clamp_count(args.length - first, run) : 0;
  const Input top(args, pack);
  begin_pass(args.sync);

  States states = fold_steps<Op>(rows, Loads, shared_states, threads, [&](int done, int left) {
    // The same call twice, so that whole strips compile without masks.
    return left >= Loads ? fold_strip<Op, Input, Loads>(args, top, first + done, Loads)
                         : fold_strip<Op, Input, Loads>(args, top, first + done, left);
  });
  fold_team<Op>(states, shared_states);

  if (threadIdx.y == 0 && pack < args.packs) {
    int count = kWidth;
    if constexpr (!Input::kWholePacks) {
      const int64_t line = args.by_line_packs.quotient(pack);
      const int64_t column = (pack - line * ceil_div(args.line_outputs, kWidth)) * kWidth;
      count = clamp_count(args.line_outputs - column, kWidth);
    }
    emit<Op>(args, pack, split, states, count);
  }
}

}  // namespace samebits::detail::cuda
