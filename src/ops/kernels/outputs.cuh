// Writes states, or finishes them into results.
#pragma once

#include "ops/kernels/fold.cuh"
#include "ops/operands.hpp"

namespace samebits::detail::cuda {

#if __CUDA_ARCH__ >= 900
inline constexpr bool kRoundsPairs = true;
#else
inline constexpr bool kRoundsPairs = false;
#endif

/// Two halves in one word. A NaN need not be the canonical one.
template <class Out>
__device__ __forceinline__ uint32_t rounded_pair(float first, float second) {
#if __CUDA_ARCH__ >= 800
  uint32_t pair;
  if constexpr (std::is_same_v<Out, BFloat16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
#else
  return bit_cast<uint32_t>(Pack<Out, 2>{convert<Out>(first), convert<Out>(second)});
#endif
}

/// to_result for a pack. Halves are rounded in pairs.
template <class Out, class Value, int N>
__device__ __forceinline__ Pack<Out, N> to_results(const Value (&values)[N]) {
  if constexpr (kRoundsPairs && kIsHalf<Out> && std::is_same_v<Value, float> && N % 2 == 0) {
    constexpr bool kIsBFloat16 = std::is_same_v<Out, BFloat16>;
    Pack<uint32_t, N / 2> pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const uint32_t pair = rounded_pair<Out>(values[2 * i], values[2 * i + 1]);
      // cvt gives the NaN 0x7FFF, which a signed minimum turns into the canonical one.
      pairs.at[i] = __vmins2(pair, kIsBFloat16 ? 0x7FC07FC0 : 0x7E007E00);
    }
    return bit_cast<Pack<Out, N>>(pairs);
  } else {
    Pack<Out, N> results;
#pragma unroll
    for (int i = 0; i < N; ++i) results.at[i] = to_result<Out>(values[i]);
    return results;
  }
}

/// Stores the first `count` items of a pack, `stride` bytes apart, with one instruction if
/// possible.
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

/// Not inlined, so that a kernel holds one copy of a long `finish`.
template <class Op, class Out>
__device__ __noinline__ Out finish_out_of_line(typename Op::State state, const Settings& how,
                                               Result result) {
  Settings chosen = how;
  chosen.result = result;
  return Op::template finish<Out>(state, chosen);
}

/// Writes the first `count` states of a pack at the byte `offset` of `args.sink`. If a later pass
/// is to join them, they are stored as the states of split number `split`. Otherwise they are
/// finished with `args.settings`, into one output or two.
template <class Op, int N, class Args>
__device__ __forceinline__ void emit_at(const Args& args, int64_t offset, int64_t split,
                                        const Pack<typename Op::State, N>& states, int count = N) {
  const Sink& sink = args.sink;
  if (sink.takes_states) {
    return store(sink.data + offset + split * sink.split_stride, sink.output_stride, states, count);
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
          results.at[i] = finish_out_of_line<Op, Out>(states.at[i], args.settings, how.result);
        } else {
          results.at[i] = Op::template finish<Out>(states.at[i], how);
        }
      }
      store(data + offset * scale, sink.output_stride * scale, results, count);
    });
    if (!more) return;
    how.result = sink.second.result;
    data = sink.second.output;
    dtype = sink.second.written;
    scale <<= sink.second.shift;
  }
}

/// The same for the outputs of pack number `pack`, which `args.written` locates.
template <class Op, int N, class Args>
__device__ __forceinline__ void emit(const Args& args, int64_t pack, int64_t split,
                                     const Pack<typename Op::State, N>& states, int count = N) {
  emit_at<Op>(args, args.written.offset(pack), split, states, count);
}

}  // namespace samebits::detail::cuda
