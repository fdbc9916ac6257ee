// The parts of Sklansky's network that stay within a thread.
#pragma once

#include "ops/kernels/loaders.cuh"
#include "ops/kernels/outputs.cuh"
#include "scan/kernels/earlier.cuh"

namespace samebits::detail::cuda {

/// A block that waits for earlier tiles loads nothing, so as many must fit as the registers allow.
template <class Op, class Loader, int Loads>
inline constexpr int kResidentBlocks =
    sizeof(typename Op::State) <= 4 && Loads * sizeof(typename Loader::Items) <= 64 ? 4 : 2;

template <class Op, int N>
__device__ __forceinline__ void prepend(typename Op::State left, typename Op::State* states) {
#pragma unroll
  for (int i = 0; i < N; ++i) states[i] = Op::join(left, states[i]);
}

/// Makes state i the tree over the states 0 to i.
template <class Op, int N>
__device__ __forceinline__ void scan_items(typename Op::State* states) {
  if constexpr (N > 1) {
    scan_items<Op, N / 2>(states);
    scan_items<Op, N / 2>(states + N / 2);
    prepend<Op, N / 2>(states[N / 2 - 1], states + N / 2);
  }
}

/// Makes the compiler convert the items anew. It would else hold their wider states meanwhile.
template <class Items, int N>
__device__ __forceinline__ void keep_packed(Items (&packs)[N]) {
  if constexpr (requires { packs[0].word; }) {
#pragma unroll
    for (Items& pack : packs) {
#pragma unroll
      for (uint32_t& word : pack.word) asm volatile("" : "+r"(word));
    }
  }
}

template <class Op, class Out>
__device__ __forceinline__ Out finish_prefix(typename Op::State state, const Settings& settings) {
  if constexpr (Op::long_finish) {
    return finish_out_of_line<Op, Out>(state, settings, Result::value);
  } else {
    // These constants spare each element the tests for a mean and an initial value.
    return Op::template finish<Out>(state, {.flipped = settings.flipped, .result = Result::value});
  }
}

/// A pack of several results is aligned, and a single one need not be.
template <class Out, int N>
__device__ __forceinline__ void store_results(char* address, const Pack<Out, N>& results) {
  if constexpr (N == 1) {
    store(address, 0, results, 1);
  } else {
    *reinterpret_cast<Pack<Out, N>*>(address) = results;
  }
}

}  // namespace samebits::detail::cuda
