// The pieces that every kernel shares: launch ordering, and writing states or results.
#pragma once

#include "plan/pass.hpp"
#include "samebits/warp.cuh"

// Two blocks of the largest size on a multiprocessor leave a thread 64 registers.
#define SAMEBITS_KERNEL(Op) \
  __global__ __launch_bounds__(kMaxThreads, sizeof(typename Op::State) <= 8 ? 2 : 1) void

namespace samebits::detail::cuda {

template <class Op>
struct Join {
  using State = typename Op::State;
  static constexpr bool commutative = Op::commutative;
  __device__ State operator()(State a, State b) const { return Op::join(a, b); }
};

template <class T, int N>
struct alignas(N * sizeof(T) % 16 == 0 ? 16 : N * alignof(T)) Pack {
  T at[N];
};

__device__ __forceinline__ void wait_for_predecessor() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Comes before any access to global memory.
__device__ __forceinline__ void begin_pass(Sync sync) {
  if (sync == Sync::first) wait_for_predecessor();
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  if (sync == Sync::dependent) wait_for_predecessor();
}

__device__ __forceinline__ void end_pass(Sync sync) {
  if (sync == Sync::alongside && blockIdx.x == 0) wait_for_predecessor();
}

// Addresses travel as integers, so the compiler has to be told their memory space.
template <class T>
__device__ __forceinline__ T* global(std::uintptr_t address) {
  asm("" : "+l"(address));  // nvcc 13.0 never finishes compiling if it can see the arithmetic
  return static_cast<T*>(__cvta_global_to_generic(address));
}

template <class T, int N>
__device__ __forceinline__ void store(std::uintptr_t address, int64_t stride,
                                      const Pack<T, N>& pack, int count) {
  const bool whole = N == 1 || (count == N && stride == sizeof(T));
  if (whole && address % alignof(Pack<T, N>) == 0) {
    *global<Pack<T, N>>(address) = pack;
  } else if constexpr (N == 1) {
    memcpy(global<char>(address), &pack, sizeof pack);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) *global<T>(address + i * stride) = pack.at[i];
    }
  }
}

/// Writes one part of the first `count` outputs of a pack: as states, or finished.
template <class Op, int N>
__device__ __forceinline__ void emit(const KernelArgs& args, int64_t pack, int64_t part,
                                     const Pack<typename Op::State, N>& states, int count = N) {
  const Sink& sink = args.sink;
  const std::uintptr_t address = sink.address + args.written.offset(pack);
  if (sink.partial)
    return store(address + part * sink.part_stride, sink.lane_stride, states, count);
  visit_type(typename Op::Outputs{}, sink.dtype, [&](auto out) {
    using Out = decltype(out);
    Pack<Out, N> results;
#pragma unroll
    for (int i = 0; i < N; ++i) results.at[i] = Op::template finish<Out>(states.at[i], sink.finish);
    store(address, sink.lane_stride, results, count);
  });
}

template <class Op, int N>
__device__ __forceinline__ Pack<typename Op::State, N> join_packs(
    const Pack<typename Op::State, N> left, Pack<typename Op::State, N> right) {
#pragma unroll
  for (int i = 0; i < N; ++i) right.at[i] = Op::join(left.at[i], right.at[i]);
  return right;
}

/// The tree over threadIdx.y, which ends in the threads of y = 0. `slot` is the calling thread's
/// own, in an array of one for each thread of the block.
template <class Op, int N>
__device__ __forceinline__ void fold_groups(Pack<typename Op::State, N>& states,
                                            Pack<typename Op::State, N>* slot) {
#pragma unroll 1
  for (unsigned gap = 1; gap < blockDim.y; gap *= 2) {
    const unsigned place = threadIdx.y & (2 * gap - 1);
    if (place == gap) *slot = states;
    __syncthreads();
    if (place == 0 && threadIdx.y + gap < blockDim.y) {
      states = join_packs<Op>(states, slot[gap * blockDim.x]);
    }
  }
}

/// `count`, held to [0, limit].
__device__ __forceinline__ int clamp_count(int64_t count, int limit) {
  return count <= 0 ? 0 : count < limit ? static_cast<int>(count) : limit;
}

}  // namespace samebits::detail::cuda
