// The contract's tree over registers, lanes and shared memory. The public primitives and the
// library's own kernels are both made of these pieces.
//
// A `Join` is a functor on two states, left first. It declares whether it is `commutative`, which
// saves selects, and whether it is `padded`: has an `identity()` that can stand for missing inputs.
#pragma once

#include <cstring>

namespace samebits::detail {

inline constexpr unsigned kAllLanes = 0xFFFFFFFFU;

__host__ __device__ constexpr bool is_pow2(int n) { return n > 0 && (n & (n - 1)) == 0; }
__host__ __device__ constexpr int pow2_at_least(int n) {
  return n <= 1 ? 1 : 2 * pow2_at_least((n + 1) / 2);
}

__device__ __forceinline__ int lane_id() {
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  return lane;
}

// Applies `f` to each pair of 32-bit words.
template <class T, class F>
__device__ __forceinline__ T zip_words(T a, T b, F f) {
  constexpr int kWords = (sizeof(T) + 3) / 4;
  unsigned first[kWords] = {};
  unsigned second[kWords] = {};
  memcpy(first, &a, sizeof(T));
  memcpy(second, &b, sizeof(T));
#pragma unroll
  for (int i = 0; i < kWords; ++i) first[i] = f(first[i], second[i]);
  memcpy(&a, first, sizeof(T));
  return a;
}

template <class T>
__device__ __forceinline__ T shuffle_xor(T value, int distance, unsigned mask) {
  return detail::zip_words(
      value, value, [=](unsigned w, unsigned) { return __shfl_xor_sync(mask, w, distance); });
}
template <class T>
__device__ __forceinline__ T shuffle_down(T value, int distance, unsigned mask) {
  return detail::zip_words(
      value, value, [=](unsigned w, unsigned) { return __shfl_down_sync(mask, w, distance); });
}
template <class T>
__device__ __forceinline__ T shuffle_from(T value, int lane, unsigned mask) {
  return detail::zip_words(value, value,
                           [=](unsigned w, unsigned) { return __shfl_sync(mask, w, lane); });
}

// `condition ? a : b`. Written that way, the compiler may branch, and split a warp round a shuffle.
template <class T>
__device__ __forceinline__ T select(bool condition, T a, T b) {
  return detail::zip_words(a, b, [=](unsigned first, unsigned second) {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.b32 %0, %0, %1, p; }"
        : "+r"(first)
        : "r"(second), "r"(unsigned{condition}));
    return first;
  });
}

// Joins `kept` with what the lane `distance` away has `sent`, the lower lane's value on the left.
template <class T, class Join>
__device__ __forceinline__ T exchange(T kept, T sent, int distance, Join join, unsigned mask) {
  const T other = detail::shuffle_xor(sent, distance, mask);
  if constexpr (Join::commutative) {
    return join(kept, other);
  } else {
    const bool upper = (lane_id() & distance) != 0;
    return join(detail::select(upper, other, kept), detail::select(upper, kept, other));
  }
}

/// The tree over the first `count` of N items that lie `Pitch` apart. N is a power of two, and
/// there is at least one item.
template <int N, int Pitch = 1, class T, class Join>
__device__ __forceinline__ T fold_items(const T* items, Join join, int count = N) {
  if constexpr (N == 1) {
    return items[0];
  } else {
    const T left = fold_items<N / 2, Pitch>(items, join, count);
    if (count <= N / 2) return left;
    return join(left, fold_items<N / 2, Pitch>(items + N / 2 * Pitch, join, count - N / 2));
  }
}

/// The levels of the tree from lane distance `First` up to groups of `width` lanes, a power of
/// two. Every lane of a group gets the result. Distances go up: going down is another tree.
template <int First = 1, class T, class Join>
__device__ __forceinline__ T fold_lanes(T value, int width, Join join, unsigned mask = kAllLanes) {
#pragma unroll
  for (int distance = First; distance < 32; distance *= 2) {
    if (distance >= width) break;
    value = detail::exchange(value, value, distance, join, mask);
  }
  return value;
}

/// The tree over every `Stride`-th of `Width` lanes, for any of both. `left` counts the lanes that
/// hold a value, from the calling one on. The first `Stride` lanes get the results.
template <int Width, int Stride, class T, class Join>
__device__ __forceinline__ T fold_down(T value, int left, Join join, unsigned mask) {
#pragma unroll
  for (int distance = Stride; distance < Width; distance *= 2) {
    const T other = detail::shuffle_down(value, distance, mask);
    if (distance < left) value = join(value, other);
  }
  return value;
}

/// Folds N sequences over groups of N lanes, leaving sequence i in lane i of the group. At each
/// level neighbours swap half of their values, so this takes N - 1 shuffles and not N log N.
template <int N, int Distance = 1, class T, class Join>
__device__ __forceinline__ T fold_transposing(const T (&items)[N], Join join,
                                              unsigned mask = kAllLanes) {
  if constexpr (N == 1) {
    return items[0];
  } else {
    const bool upper = (lane_id() & Distance) != 0;
    T halved[N / 2];
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const T even = items[2 * i];
      const T odd = items[2 * i + 1];
      halved[i] = detail::exchange(detail::select(upper, odd, even),
                                   detail::select(upper, even, odd), Distance, join, mask);
    }
    return fold_transposing<N / 2, Distance * 2>(halved, join, mask);
  }
}

/// The tree over a sequence dealt round `width` lanes: item i of lane l is input i * width + l.
template <int N, class T, class Join>
__device__ __forceinline__ T fold_striped(T (&items)[N], int width, Join join) {
  if (width >= N) {
    return fold_lanes(fold_lanes<N>(fold_transposing(items, join), width, join), N, join);
  }
#pragma unroll 1
  for (int distance = 1; distance < width; distance *= 2) {
#pragma unroll
    for (T& item : items) item = detail::exchange(item, item, distance, join, kAllLanes);
  }
  return fold_items<N>(items, join);
}

/// For a whole warp: the trees down the columns of a row-major table of up to `Rows` rows, whose
/// first `filled` slots are set. Lane l gets column l, and column l % Columns if that is a power of
/// two. A lane folds at least `Run` rows by itself; more make for fewer shuffles.
template <int Rows, int Columns, int Run, class T, class Join>
__device__ __forceinline__ T fold_slots(const T* slots, int filled, Join join) {
  constexpr int kRows = pow2_at_least(Rows);
  constexpr int kMostRuns = 32 / pow2_at_least(Columns);
  constexpr int kRuns = kRows <= Run ? 1 : kRows / Run < kMostRuns ? kRows / Run : kMostRuns;
  constexpr int kRun = kRows / kRuns;
  // Neighbouring lanes share a run, since wide loads of one address take fewer cycles.
  constexpr int kPitch = 32 / kRuns;
  const int place = static_cast<unsigned>(lane_id()) % kPitch;
  const int run = static_cast<unsigned>(lane_id()) / kPitch % kRuns;
  const int first = run * kRun * Columns + place % Columns;
  const bool full = filled == kRows * Columns;

  T total{};
  if constexpr (Join::padded) total = join.identity();
  if (full) {
    // Swapping the sides of joins puts the runs on different banks.
    const int swap = Join::commutative && Columns > 1 ? run % kRun : 0;
    T items[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) items[i] = slots[first + (i ^ swap) * Columns];
    total = fold_items<kRun>(items, join);
  } else if (first < filled) {
    total =
        fold_items<kRun, Columns>(slots + first, join, (filled - first + Columns - 1) / Columns);
  }
  if (full || kRuns == 1 || Join::padded) return fold_lanes<kPitch>(total, 32, join);
  const int runs_left = (filled - first + kRun * Columns - 1) / (kRun * Columns);
  return detail::shuffle_from(fold_down<32, kPitch>(total, runs_left * kPitch, join, kAllLanes),
                              place, kAllLanes);
}

}  // namespace samebits::detail
