// The last stage of inner_tree: one warp an output joins its blocks' states from left to right.
#pragma once

#include "cuda/loaders.cuh"

namespace samebits::detail::cuda {

// The joins are serial, so the next batch is loaded while they run.
template <class Op>
__global__ __launch_bounds__(kWarpSize) void fold_chain(const __grid_constant__ KernelArgs args) {
  using State = typename Op::State;
  constexpr int kLoads = sizeof(State) <= 4 ? 16 : 4;
  constexpr int kBatch = kLoads * kWarpSize;
  constexpr int kRun = kBatch / 4;
  __shared__ __align__(16) State batch[kBatch];

  const std::uintptr_t row = args.source.address + args.kept.offset(blockIdx.x);
  const int64_t stride = args.reduced.offset(1);
  State next[kLoads];
  const auto load = [&](int64_t first) {
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const int64_t at = first + i * kWarpSize + threadIdx.x;
      next[i] = at < args.length ? *global<State>(row + at * stride) : Op::identity();
    }
  };
  begin_pass(args.sync);

  State total = Op::identity();
  load(0);
#pragma unroll 1
  for (int64_t first = 0; first < args.length; first += kBatch) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i < kLoads; ++i) batch[i * kWarpSize + threadIdx.x] = next[i];
    __syncwarp();
    load(first + kBatch);
    const int count = clamp_count(args.length - first, kBatch);
#pragma unroll 1
    for (int run = 0; run < count; run += kRun) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) total = Op::join(total, batch[run + i]);
    }
  }
  if (threadIdx.x == 0) emit<Op, 1>(args, blockIdx.x, 0, {total});
}

}  // namespace samebits::detail::cuda
