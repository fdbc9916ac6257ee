// The last stage of inner_tree: joins the states of each output's blocks from left to right.
//
// These joins are serial, and a long chain takes a good part of the time that reading its input
// does. So block 0 of a row kernel can be a follower, which joins states as the other blocks
// publish them. They never wait for it, so it cannot deadlock.
#pragma once

#include "ops/kernels/outputs.cuh"
#include "reduce/kernels/args.hpp"

namespace samebits::detail::cuda {

// A state is published as one word, so it needs no flag or fence. All ones means not yet written.
template <class State>
using Word = std::conditional_t<sizeof(State) == 4, uint32_t, uint64_t>;
template <class State>
inline constexpr Word<State> kPending = ~Word<State>{0};

template <class State>
__global__ void mark_pending(const __grid_constant__ KernelArgs args) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  begin_pass(args.sync);
  if (index < args.length) reinterpret_cast<Word<State>*>(args.followed)[index] = kPending<State>;
}

// A state of all ones would look pending for ever. It is a NaN, so another NaN is sent in its
// place.
template <class State>
__device__ __forceinline__ void publish(const KernelArgs& args, int64_t index, State state) {
  const auto word = bit_cast<Word<State>>(state);
  reinterpret_cast<volatile Word<State>*>(args.followed)[index] =
      word == kPending<State> ? word - 1 : word;
}

template <class Op, bool Following, int N>
__device__ __forceinline__ void load_batch(const char* row, int64_t stride, int64_t first,
                                           int64_t length, typename Op::State (&items)[N]) {
  using State = typename Op::State;
  const char* at = row + first * stride;
  const int left = clamp_count(length - first, N * kChainFillers);
  bool pending;
  do {
    pending = false;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const char* item = at + i * kChainFillers * stride;
      if constexpr (Following) {
        const Word<State> word = i * kChainFillers < left
                                     ? *reinterpret_cast<const volatile Word<State>*>(item)
                                     : bit_cast<Word<State>>(Op::identity());
        pending |= word == kPending<State>;
        items[i] = bit_cast<State>(word);
      } else {
        items[i] =
            i * kChainFillers < left ? *reinterpret_cast<const State*>(item) : Op::identity();
      }
    }
  } while (pending);
}

// For kChainThreads threads. The first warp only joins, and gets the total; the others fill the
// next batch meanwhile.
template <class Op, bool Following>
__device__ __forceinline__ typename Op::State fold_long_chain(const char* row, int64_t stride,
                                                              int64_t length, char* shared) {
  using State = typename Op::State;
  constexpr int kBatch = chain_batch(sizeof(State));
  constexpr int kLoads = kBatch / kChainFillers;
  constexpr int kRun = sizeof(State) == 4 ? kChainFillers : 16;
  auto* batches = reinterpret_cast<Pack<State, kBatch>*>(shared);

  State total = Op::identity();
  int filling = 0;
#pragma unroll 1
  for (int64_t first = 0; first - kBatch < length; first += kBatch, filling ^= 1) {
    if (threadIdx.x >= kWarpSize) {
      const int filler = threadIdx.x - kWarpSize;
      State items[kLoads];
      load_batch<Op, Following>(row, stride, first + filler, length, items);
#pragma unroll
      for (int i = 0; i < kLoads; ++i) batches[filling].at[i * kChainFillers + filler] = items[i];
    } else if (first > 0) {
      const int count = clamp_count(length - (first - kBatch), kBatch);
#pragma unroll 1
      for (int run = 0; run < count; run += kRun) {
#pragma unroll
        for (int i = 0; i < kRun; ++i) total = Op::join(total, batches[filling ^ 1].at[run + i]);
      }
    }
    asm volatile("barrier.sync 1, %0;" ::"n"(kChainThreads) : "memory");
  }
  return total;
}

template <class Op>
__device__ __forceinline__ void follow(const KernelArgs& args, char* shared) {
  constexpr int kStride = sizeof(typename Op::State);
  if (threadIdx.x >= kChainThreads) return;
#pragma unroll 1
  for (int output = 0; output < args.packs; ++output) {
    const char* row = args.followed + output * args.splits * kStride;
    const auto total = fold_long_chain<Op, true>(row, kStride, args.splits, shared);
    if (threadIdx.x == 0) emit<Op, 1>(args, output, 0, {total});
  }
}

/// A pass of its own. A block takes one long chain, or a short one for each thread.
template <class Op>
__global__ __launch_bounds__(kChainThreads) void fold_chain(
    const __grid_constant__ KernelArgs args) {
  using State = typename Op::State;
  extern __shared__ __align__(16) char shared[];
  const bool is_short = args.length <= kShortChain;
  const int64_t output = is_short ? int64_t{blockIdx.x} * kChainThreads + threadIdx.x : blockIdx.x;
  const char* row = args.source.data + args.kept.offset(output);
  const int64_t stride = args.reduced.offset(1);
  begin_pass(args.sync);
  if (output >= args.packs) return;

  State total = Op::identity();
  if (is_short) {
#pragma unroll 8
    for (int i = 0; i < args.length; ++i) {
      total = Op::join(total, *reinterpret_cast<const State*>(row + i * stride));
    }
  } else {
    total = fold_long_chain<Op, false>(row, stride, args.length, shared);
  }
  if (is_short || threadIdx.x == 0) emit<Op, 1>(args, output, 0, {total});
}

}  // namespace samebits::detail::cuda
