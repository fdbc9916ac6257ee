// The product kernel for any GPU and any layout. Threads copy both operands into a ring of stages,
// and a `Chains` type extends its totals from those, `kStep` positions of k at a time.
#pragma once

#include "product/kernels/stage_copier.cuh"

namespace samebits::detail::cuda {

template <class Chains>
inline constexpr int kStagedThreads = round_up(Chains::kThreads, kWarpSize) + Chains::kTile.copiers;

template <class Chains, class AReads, class BReads>
class StagePipeline {
  using A = typename Chains::A;
  using B = typename Chains::B;
  static constexpr int kDepth = A::kDepth, kStages = Chains::kTile.stages;
  static constexpr int kStageBytes = A::kBytes + B::kBytes;
  static constexpr int kCopiers =
      Chains::kTile.copiers > 0 ? Chains::kTile.copiers : kStagedThreads<Chains>;
  static constexpr int kFirstCopier = kStagedThreads<Chains> - kCopiers;

 public:
  __device__ StagePipeline(const ProductArgs& args, const ProductTask& task, char* ring)
      : a_({args.a, batch_offset(args.a_batch, task.batch), task.row, task.rows}, copier()),
        b_({args.b, batch_offset(args.b_batch, task.batch), task.column, task.columns}, copier()),
        ring_(ring) {}

  /// Runs the chains from +0.0 over `length` positions from `k` on.
  __device__ __forceinline__ void chain(Chains& chains, int64_t k, int64_t length) {
#pragma unroll
    for (auto& total : chains.totals) total = 0;
    a_.seek(k);
    b_.seek(k);
    __syncthreads();  // the previous leaf may still be read
    char* to_fill = ring_;
#pragma unroll 1
    for (int stage = 0; stage < kStages - 1; ++stage, to_fill += kStageBytes)
      fill_during(to_fill, length - stage * kDepth, [] {});
    char* to_read = ring_;
#pragma unroll 1
    for (int64_t left = length; left > 0; left -= kDepth) {
      wait_for_copies<kStages - 2>();
      if (is_copier()) {
        b_.settle(to_read + A::kBytes);
        a_.settle(to_read);
      }
      __syncthreads();
      fill_during(to_fill, left - (kStages - 1) * kDepth, [&] {
        if (is_worker()) extend(chains, to_read, left);
      });
      to_fill = to_read;
      to_read = to_read == ring_ + (kStages - 1) * kStageBytes ? ring_ : to_read + kStageBytes;
    }
  }

  static __device__ bool is_worker() {
    return Chains::kThreads == kStagedThreads<Chains> || threadIdx.x < Chains::kThreads;
  }

 private:
  static __device__ uint32_t copier() { return threadIdx.x - kFirstCopier; }
  static __device__ bool is_copier() { return kFirstCopier == 0 || threadIdx.x >= kFirstCopier; }

  // Fills a stage, `left` positions before the leaf ends, and does `work` while the loads are under
  // way.
  template <class Work>
  __device__ __forceinline__ void fill_during(char* stage, int64_t left, Work work) {
    const bool fills = is_copier() && left > 0;
    if (fills) {
      b_.start(stage + A::kBytes, left);
      a_.start(stage, left);
    }
    commit_copies();
    work();
    if (fills) {
      b_.finish(stage + A::kBytes);
      a_.finish(stage);
    }
  }

  static __device__ __forceinline__ void extend(Chains& chains, const char* stage, int64_t left) {
    if (Chains::kUnrolls && left >= kDepth) {
#pragma unroll
      for (int k = 0; k < kDepth; k += Chains::kStep) chains.extend(stage, stage + A::kBytes, k);
    } else {
      // A few chains cannot hide the wait for one step's operands, so they take several steps.
      constexpr int kAtOnce =
          Chains::kUnrolls && Chains::kCount <= 8 ? 4 * Chains::kStep : Chains::kStep;
      static_assert(kDepth % kAtOnce == 0);
      const int depth = clamp_count(left, kDepth);
#pragma unroll 1
      for (int first = 0; first < depth; first += kAtOnce) {
#pragma unroll
        for (int k = 0; k < kAtOnce; k += Chains::kStep)
          chains.extend(stage, stage + A::kBytes, first + k);
      }
    }
  }

  typename AReads::template Copier<A, kCopiers> a_;
  typename BReads::template Copier<B, kCopiers> b_;
  char* ring_;
};

/// A block takes one task. With `SeveralLeaves` it takes many, so that few blocks need subtrees.
template <class Chains, class AReads, class BReads, bool SeveralLeaves, class Results>
__global__ __launch_bounds__(kStagedThreads<Chains>, Chains::kTile.blocks) void staged_product(
    const __grid_constant__ ProductArgs args) {
  extern __shared__ __align__(kPackBytes) char stages[];
  uint32_t number = blockIdx.x;
  do {
    const ProductTask task = task_at<Chains::kTile>(args, number, [](int64_t, int64_t) {});
    StagePipeline<Chains, AReads, BReads> pipeline(args, task, stages);
    if (number == blockIdx.x) begin_pass(Sync::first);
    Results::prefetch(args, task);
    Chains chains;
    fold_leaves<SeveralLeaves, Chains::kThreads>(
        args, task, chains.totals,
        [&](int64_t k, int64_t length) { pipeline.chain(chains, k, length); });
    if (pipeline.is_worker()) {
      Results::finish(args, task, chains);
      Results::write(args, task, chains);
    }
    number += gridDim.x;
  } while (SeveralLeaves && number < args.order.tasks);
}

}  // namespace samebits::detail::cuda
