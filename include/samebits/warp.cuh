// Warp reductions in the contract's order. Header-only, C++17. docs/kernels.md is the manual.
//
// `Width` cuts the warp into groups of that many lanes, and any lanes left over are a shorter last
// group. Groups reduce independently, so any of them may call. All lanes of a group make the same
// call, and all get the result.
#pragma once

#include "samebits/detail/fold.cuh"
#include "samebits/detail/join.cuh"

namespace samebits {
namespace detail {

/// Groups of `Width` lanes. `Alone` says that there is one, at lane 0.
template <int Width, bool Alone = Width == 32>
struct Lanes {
  static_assert(Width >= 1 && Width <= 32, "samebits: a warp's Width must be from 1 to 32");

  static __device__ __forceinline__ int first() {
    if (Alone) return 0;
    return is_pow2(Width) ? lane_id() & -Width : static_cast<unsigned>(lane_id()) / Width * Width;
  }
  /// The warp's end cuts a last group short, both here and in its mask.
  static __device__ __forceinline__ int size() {
    return Alone || is_pow2(Width) ? Width : min(Width, 32 - first());
  }
  static __device__ __forceinline__ int index() { return lane_id() - first(); }
  static __device__ __forceinline__ unsigned mask() { return kAllLanes >> (32 - Width) << first(); }

  /// Lanes `Stride` apart fold together. Without `Everyone`, only the first `Stride` get results.
  template <int Stride, bool Everyone, class State, class Join>
  static __device__ __forceinline__ State reduce(State value, Join join, int valid) {
    if constexpr (Join::padded) {
      if (valid < Width && index() >= valid) value = join.identity();
      valid = Width;
    }
    // Groups take turns at the instruction, so shuffles are quicker where several whole ones fit.
    if constexpr (Join::has_redux && (Alone || Width > 16) && Stride == 1) {
      return join.redux(value, mask());
    } else {
      if constexpr (is_pow2(Width) && is_pow2(Stride) && (Everyone || Join::commutative)) {
        if (valid >= Width) return fold_lanes<Stride>(value, Width, join, mask());
      }
      value = fold_down<Width, Stride>(value, min(valid, size()) - index(), join, mask());
      return Everyone ? detail::shuffle_from(value, first() + index() % Stride, mask()) : value;
    }
  }

  /// Whether `reduce_transposing` serves, and is the quicker way.
  template <int N, class Join>
  static constexpr bool kTransposes = is_pow2(Width) && N <= Width && !(Join::has_redux && Alone);

  /// Leaves the total of sequence i in lane i, for all N in fewer than 2 N + 5 shuffles. Unless
  /// the join is padded, all lanes are valid.
  template <class T, int N, class Join>
  static __device__ __forceinline__ auto reduce_transposing(const T (&values)[N], Join join,
                                                            int valid) {
    constexpr int kPadded = pow2_at_least(N);
    typename Join::State states[kPadded];
#pragma unroll
    for (int i = 0; i < kPadded; ++i) {
      states[i] = join.enter(values[i < N ? i : 0]);
      if constexpr (Join::padded) {
        if (valid < Width && index() >= valid) states[i] = join.identity();
      }
    }
    return fold_lanes<kPadded>(fold_transposing(states, join, mask()), Width, join, mask());
  }

  /// Gives every lane the results whose totals lie in the first N lanes.
  template <class T, int N, class State, class Join>
  static __device__ __forceinline__ void spread(T (&values)[N], State total, Join join) {
    const T result = join.leave(total);
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = detail::shuffle_from(result, first() + i, mask());
  }

  template <class T, int N, class Join>
  static __device__ __forceinline__ void reduce_batch(T (&values)[N], Join join, int valid) {
    if constexpr (kTransposes<N, Join>) {
      if (valid >= Width || Join::padded) {
        return spread(values, reduce_transposing(values, join, valid), join);
      }
    }
#pragma unroll
    for (T& value : values) value = join.leave(reduce<1, true>(join.enter(value), join, valid));
  }
};

/// The subtree of one thread's items. `left` counts the valid items from its first on.
template <class T, int N, class Join>
__device__ __forceinline__ auto fold_own(const T (&items)[N], Join join, int left) {
  static_assert(
      is_pow2(N),
      "samebits: the items of a thread must number a power of two, or they are not a subtree");
  typename Join::State states[N];
#pragma unroll
  for (int i = 0; i < N; ++i) states[i] = join.enter(items[i]);
  return fold_items<N>(states, join, left);
}

}  // namespace detail

/// The tree over the first `valid` lanes of each group.
template <int Width = 32, class T, class Op>
__device__ __forceinline__ T warp_reduce(T value, Op op, int valid = detail::kAllValid) {
  const auto join = detail::make_join<T>(op);
  return join.leave(detail::Lanes<Width>::template reduce<1, true>(join.enter(value), join, valid));
}

/// One sequence, of which lane l holds items N l to N l + N - 1. `valid` counts items.
template <int Width = 32, class T, int N, class Op>
__device__ __forceinline__ T warp_reduce_items(const T (&items)[N], Op op,
                                               int valid = detail::kAllValid) {
  using Lanes = detail::Lanes<Width>;
  const auto join = detail::make_join<T>(op);
  const auto own =
      detail::fold_own(items, join, valid >= Width * N ? N : valid - Lanes::index() * N);
  return join.leave(
      Lanes::template reduce<1, true>(own, join, (min(valid, Width * N) + N - 1) / N));
}

/// N independent reductions, in place, which share their shuffles.
template <int Width = 32, class T, int N, class Op>
__device__ __forceinline__ void warp_reduce_batch(T (&values)[N], Op op,
                                                  int valid = detail::kAllValid) {
  detail::Lanes<Width>::reduce_batch(values, detail::make_join<T>(op), valid);
}

/// One reduction for each value of lane % Stride. A lane gets its own.
template <int Stride, int Width = 32, class T, class Op>
__device__ __forceinline__ T warp_reduce_interleaved(T value, Op op,
                                                     int valid = detail::kAllValid) {
  static_assert(Stride >= 1 && Stride <= Width, "samebits: Stride must be from 1 to the Width");
  const auto join = detail::make_join<T>(op);
  return join.leave(
      detail::Lanes<Width>::template reduce<Stride, true>(join.enter(value), join, valid));
}

}  // namespace samebits
