// Warp reductions in the contract's order. Header-only, C++17.
#pragma once

#include <cstring>
#include <type_traits>

namespace samebits::detail {

inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;

// An operation may declare `static constexpr bool commutative = true` to save a select a shuffle.
template <class Op, class = void>
inline constexpr bool kIsCommutative = false;
template <class Op>
inline constexpr bool kIsCommutative<Op, std::enable_if_t<Op::commutative>> = true;

__device__ __forceinline__ int lane_id() {
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

template <class T>
__device__ __forceinline__ T shuffle_xor(T value, int distance) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = __shfl_xor_sync(kAllLanes, word, distance);
  memcpy(&value, words, sizeof(T));
  return value;
}

// `condition ? a : b`. Written that way, the compiler may branch, and split a warp round a shuffle.
template <class T>
__device__ __forceinline__ T select(bool condition, T a, T b) {
  unsigned first[(sizeof(T) + 3) / 4] = {};
  unsigned second[(sizeof(T) + 3) / 4] = {};
  memcpy(first, &a, sizeof(T));
  memcpy(second, &b, sizeof(T));
#pragma unroll
  for (int i = 0; i < sizeof first / 4; ++i) {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.b32 %0, %0, %1, p; }"
        : "+r"(first[i])
        : "r"(second[i]), "r"(unsigned{condition}));
  }
  memcpy(&a, first, sizeof(T));
  return a;
}

// Joins `kept` with what the lane `distance` away has `sent`, the lower lane's value on the left.
template <class T, class Op>
__device__ __forceinline__ T exchange(T kept, T sent, int distance, Op op) {
  const T other = shuffle_xor(sent, distance);
  if constexpr (kIsCommutative<Op>) {
    return op(kept, other);
  } else {
    const bool upper = (lane_id() & distance) != 0;
    return op(select(upper, other, kept), select(upper, kept, other));
  }
}

/// The tree over a thread's own N items.
template <int N, class T, class Op>
__device__ __forceinline__ T fold_items(const T* items, Op op) {
  if constexpr (N == 1) {
    return items[0];
  } else {
    return op(fold_items<N / 2>(items, op), fold_items<N / 2>(items + N / 2, op));
  }
}

/// The levels of the tree from lane distance `First` up to groups of `width` lanes, a power of
/// two. Every lane of a group gets the result.
template <int First = 1, class T, class Op>
__device__ __forceinline__ T fold_lanes(T value, int width, Op op) {
#pragma unroll
  for (int distance = First; distance < 32; distance *= 2) {
    if (distance >= width) break;
    value = exchange(value, value, distance, op);
  }
  return value;
}

/// Folds N sequences over groups of N lanes, leaving sequence i in lane i of the group. At each
/// level neighbours swap half of their values, so this takes N - 1 shuffles and not N log N.
template <int N, int Distance = 1, class T, class Op>
__device__ __forceinline__ T fold_transposing(const T (&items)[N], Op op) {
  if constexpr (N == 1) {
    return items[0];
  } else {
    const bool upper = (lane_id() & Distance) != 0;
    T halved[N / 2];
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const T even = items[2 * i];
      const T odd = items[2 * i + 1];
      halved[i] = exchange(select(upper, odd, even), select(upper, even, odd), Distance, op);
    }
    return fold_transposing<N / 2, Distance * 2>(halved, op);
  }
}

/// The tree over a sequence dealt round `width` lanes: item i of lane l is input i * width + l.
template <int N, class T, class Op>
__device__ __forceinline__ T fold_striped(T (&items)[N], int width, Op op) {
  if (width >= N) return fold_lanes(fold_lanes<N>(fold_transposing(items, op), width, op), N, op);
#pragma unroll 1
  for (int distance = 1; distance < width; distance *= 2) {
#pragma unroll
    for (T& item : items) item = exchange(item, item, distance, op);
  }
  return fold_items<N>(items, op);
}

}  // namespace samebits::detail
