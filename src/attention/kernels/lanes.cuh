// How a warp's lanes share 16 rows of numbers, and combine what they have.
//
// Of each 16 x 8 numbers, a lane has two neighbours in its upper row and two in its lower one,
// which lies eight below. The four lanes that share those rows are a *quad*.
#pragma once

#include "attention/kernels/tile.hpp"
#include "ops/kernels/outputs.cuh"

namespace samebits::detail::attention {

using namespace cuda;  // NOLINT(google-build-using-namespace): kernels are written in its terms

/// How many of a lane's numbers belong to one step of 16 columns.
inline constexpr int kInStep = 8;

__device__ __forceinline__ int lane() { return threadIdx.x % kWarpSize; }
/// `which` is 0 for the upper row and 1 for the lower.
__device__ __forceinline__ int row_in_warp(int which) { return lane() / 4 + 8 * which; }
__device__ __forceinline__ int first_column() { return threadIdx.x % 4 * 2; }
/// Of a lane's number `i`: its row, and its distance from the first column.
__device__ constexpr int which_row(int i) { return i / 2 % 2; }
__device__ constexpr int across(int i) { return i / 4 * 8 + i % 2; }

template <int Lanes, class T, class Join>
__device__ __forceinline__ T across_lanes(T x, Join join) {
#pragma unroll
  for (int distance = 1; distance < Lanes; distance *= 2)
    x = join(x, __shfl_xor_sync(kAllLanes, x, distance));
  return x;
}

__device__ __forceinline__ float highest_in_quad(float x) {
  return across_lanes<4>(x, [](float a, float b) { return extremum<true>(a, b); });
}

__device__ __forceinline__ Span hull_in_warp(Span span) {
#if __CUDA_ARCH__ >= 800
  return {__reduce_min_sync(kAllLanes, span.first), __reduce_max_sync(kAllLanes, span.end)};
#else
  return {across_lanes<kWarpSize>(span.first, [](int a, int b) { return min(a, b); }),
          across_lanes<kWarpSize>(span.end, [](int a, int b) { return max(a, b); })};
#endif
}

__device__ __forceinline__ uint32_t bits_in_warp(uint32_t bits) {
#if __CUDA_ARCH__ >= 800
  return __reduce_or_sync(kAllLanes, bits);
#else
  return across_lanes<kWarpSize>(bits, [](uint32_t a, uint32_t b) { return a | b; });
#endif
}

__device__ __forceinline__ uint64_t bits_in_warp(uint64_t bits) {
  return uint64_t{bits_in_warp(static_cast<uint32_t>(bits >> 32))} << 32 |
         bits_in_warp(static_cast<uint32_t>(bits));
}

/// Writes `finish(total)` for one of each lane's rows, unless `row` is null. All lanes take part.
template <class T, bool IsPacked, int N, class Finish>
__device__ __forceinline__ void write_row(const float (&totals)[N], int which, char* row,
                                          int64_t stride, int size, Finish finish) {
  const auto pair_at = [&](int i) {
    const float values[] = {finish(totals[i + 2 * which]), finish(totals[i + 2 * which + 1])};
    return to_results<T>(values);
  };
  if constexpr (IsPacked && kIsHalf<T>) {
    // Neighbours swap a pair, so that a quad writes a whole sector.
    const bool is_odd = threadIdx.x % 2 == 1;
    const int own_column = first_column() + (is_odd ? 6 : 0);
#pragma unroll
    for (int i = 0; i < N; i += kInStep) {
      const auto left = bit_cast<uint32_t>(pair_at(i)), right = bit_cast<uint32_t>(pair_at(i + 4));
      const uint32_t other = __shfl_xor_sync(kAllLanes, is_odd ? left : right, 1);
      if (const int column = own_column + across(i); row != nullptr && column < size) {
        *reinterpret_cast<Pack<uint32_t, 2>*>(row + column * sizeof(T)) = {is_odd ? other : left,
                                                                           is_odd ? right : other};
      }
    }
  } else if (row != nullptr) {
#pragma unroll
    for (int i = 0; i < N; i += 4) {
      const Pack<T, 2> pair = pair_at(i);
      const int column = first_column() + across(i);
      if constexpr (IsPacked) {
        if (column < size) *reinterpret_cast<Pack<T, 2>*>(row + column * sizeof(T)) = pair;
      } else {
        for (int j = 0; j < 2; ++j) {
          if (column + j < size) store(row + (column + j) * stride, 0, Pack<T, 1>{pair.at[j]}, 1);
        }
      }
    }
  }
}

/// The same into a matrix, for totals that are scaled by `factor`.
template <class T, bool IsPacked, int N>
__device__ __forceinline__ void write_results(const float (&totals)[N], int which, float factor,
                                              const Matrix& to, int row, int size) {
  write_row<T, IsPacked>(totals, which, row < 0 ? nullptr : to.row(row), to.column_stride, size,
                         [&](float total) { return scaled_total(total, factor); });
}

}  // namespace samebits::detail::attention
