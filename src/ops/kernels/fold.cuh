// Folds states within a thread and across a block, for any operation.
#pragma once

#include <numeric>

#include "ops/operation.hpp"
#include "runtime/kernels/launch_order.cuh"
#include "samebits/detail/fold.cuh"

// Declares a kernel. For small states it asks that two blocks of the largest size fit a
// multiprocessor, which limits a thread to 64 registers.
#define SAMEBITS_KERNEL(Op) \
  __global__ __launch_bounds__(kMaxThreads, sizeof(typename Op::State) <= 8 ? 2 : 1) void

namespace samebits::detail::cuda {

/// Adapts an operation to the folds of samebits/detail/fold.cuh.
template <class Op>
struct Join {
  using State = typename Op::State;
  static constexpr bool commutative = Op::commutative;
  static constexpr bool padded = true;
  __device__ State identity() const { return Op::identity(); }
  __device__ State operator()(State a, State b) const { return Op::join(a, b); }
};

template <class T, int N>
struct alignas(std::gcd(N * sizeof(T), 16)) Pack {
  T at[N];
};

template <class Op, int N>
__device__ __forceinline__ Pack<typename Op::State, N> join_packs(
    const Pack<typename Op::State, N> left, Pack<typename Op::State, N> right) {
#pragma unroll
  for (int i = 0; i < N; ++i) right.at[i] = Op::join(left.at[i], right.at[i]);
  return right;
}

/// The tree over `count` inputs, taken in steps of `per_step`, a power of two. `strip(first, left)`
/// folds one step, which starts at input `first` with `left` inputs remaining. `stack` works like a
/// binary counter: it holds a finished subtree for each set bit of the number of steps done. Its
/// entries are `pitch` apart.
template <class Op, class States, class Strip>
__device__ __forceinline__ States fold_steps(int count, int per_step, States* stack, int pitch,
                                             Strip strip) {
#pragma unroll 1
  for (int step = 0;; ++step) {
    const int left = count - step * per_step;
    States states = strip(step * per_step, left);
    const bool last = left <= per_step;
    States* level = stack;
#pragma unroll 1
    for (int bits = step; last ? bits != 0 : bits & 1; bits /= 2, level += pitch) {
      if (bits & 1) states = join_packs<Op>(*level, states);
    }
    if (last) return states;
    *level = states;
  }
}

/// Joins the states of threads along threadIdx.y, and leaves the result in those with y = 0. `own`
/// is the calling thread's element of a shared array that has one for each thread of the block.
template <class Op, int N>
__device__ __forceinline__ void fold_team(Pack<typename Op::State, N>& states,
                                          Pack<typename Op::State, N>* own) {
#pragma unroll 1
  for (unsigned gap = 1; gap < blockDim.y; gap *= 2) {
    const unsigned place = threadIdx.y & (2 * gap - 1);
    if (place == gap) *own = states;
    __syncthreads();
    if (place == 0 && threadIdx.y + gap < blockDim.y) {
      states = join_packs<Op>(states, own[gap * blockDim.x]);
    }
  }
}

}  // namespace samebits::detail::cuda
