// The pieces that every kernel shares: launch ordering, and writing states or results.
#pragma once

#include <numeric>

#include "plan/pass.hpp"
#include "samebits/detail/fold.cuh"

// Two blocks of the largest size on a multiprocessor leave a thread 64 registers.
#define SAMEBITS_KERNEL(Op) \
  __global__ __launch_bounds__(kMaxThreads, sizeof(typename Op::State) <= 8 ? 2 : 1) void

namespace samebits::detail::cuda {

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

/// Comes before any access to global memory.
__device__ __forceinline__ void begin_pass([[maybe_unused]] Sync sync) {
#if __CUDA_ARCH__ >= 900
  if (sync == Sync::dependent) cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

template <class T, int N>
__device__ __forceinline__ void store(char* address, int64_t stride, const Pack<T, N>& pack,
                                      int count) {
  const bool whole = N == 1 || (count == N && stride == sizeof(T));
  if (whole && reinterpret_cast<std::uintptr_t>(address) % alignof(Pack<T, N>) == 0) {
    *reinterpret_cast<Pack<T, N>*>(address) = pack;
  } else if constexpr (N == 1) {
    // Volatile, or the compiler merges this with the aligned store above.
    const auto bytes = bit_cast<Pack<char, sizeof(T)>>(pack);
#pragma unroll
    for (int i = 0; i < sizeof(T); ++i) static_cast<volatile char*>(address)[i] = bytes.at[i];
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) *reinterpret_cast<T*>(address + i * stride) = pack.at[i];
    }
  }
}

template <class Op, class Out>
__device__ __noinline__ Out finish_apart(typename Op::State state, const Settings& how,
                                         Result result) {
  Settings chosen = how;
  chosen.result = result;
  return Op::template finish<Out>(state, chosen);
}

/// Writes one part of the first `count` outputs of a pack: as states, or finished.
template <class Op, int N>
__device__ __forceinline__ void emit_at(const KernelArgs& args, int64_t offset, int64_t part,
                                        const Pack<typename Op::State, N>& states, int count = N) {
  const Sink& sink = args.sink;
  if (sink.partial) {
    return store(sink.data + offset + part * sink.part_stride, sink.lane_stride, states, count);
  }
  Settings how = args.settings;
  char* data = sink.data;
  DType dtype = sink.dtype;
  int64_t scale = 1;
#pragma unroll 1
  for (bool more = Op::paired && sink.second.output != nullptr;; more = false) {
    visit_type(typename Op::Outputs{}, dtype, [&](auto out) {
      using Out = decltype(out);
      Pack<Out, N> results;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if constexpr (Op::long_finish) {
          results.at[i] = finish_apart<Op, Out>(states.at[i], args.settings, how.result);
        } else {
          results.at[i] = Op::template finish<Out>(states.at[i], how);
        }
      }
      store(data + offset * scale, sink.lane_stride * scale, results, count);
    });
    if (!more) return;
    how.result = sink.second.result;
    data = sink.second.output;
    dtype = sink.second.written;
    scale <<= sink.second.shift;
  }
}

template <class Op, int N>
__device__ __forceinline__ void emit(const KernelArgs& args, int64_t pack, int64_t part,
                                     const Pack<typename Op::State, N>& states, int count = N) {
  emit_at<Op>(args, args.written.offset(pack), part, states, count);
}

template <class Op, int N>
__device__ __forceinline__ Pack<typename Op::State, N> join_packs(
    const Pack<typename Op::State, N> left, Pack<typename Op::State, N> right) {
#pragma unroll
  for (int i = 0; i < N; ++i) right.at[i] = Op::join(left.at[i], right.at[i]);
  return right;
}

/// The tree over `count` inputs, of which `strip(first, left)` folds up to `per_step`, a power of
/// two. `stack` holds a finished subtree for each set bit of the step count, `pitch` apart.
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
