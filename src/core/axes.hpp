// The axes of a call: each with its extent, and its stride in every array.
#pragma once

#include <algorithm>
#include <bit>
#include <limits>

#include "core/layout.hpp"
#include "samebits/view.hpp"

namespace samebits::detail {

/// Strides count bytes. A call with one input leaves those of its other operands 0.
struct Axis {
  int64_t extent;
  int64_t in_stride;
  int64_t out_stride;
  int64_t second_stride;
  int64_t third_stride;

  Axis() = default;  // uninitialised, so that making a PerAxis writes nothing
  Axis(int64_t extent, int64_t in, int64_t out, int64_t second = 0, int64_t third = 0)
      : extent(extent),
        in_stride(in),
        out_stride(out),
        second_stride(second),
        third_stride(third) {}

  /// The stride that decides the order of reading: the first input's, unless that is broadcast.
  int64_t leading_stride() const { return in_stride != 0 ? in_stride : second_stride; }
};

using Stride = int64_t Axis::*;
inline constexpr Stride kOperandStrides[] = {&Axis::in_stride, &Axis::second_stride,
                                             &Axis::third_stride};
inline constexpr int kMaxOperands = std::size(kOperandStrides);

inline int64_t element_count(const PerAxis<Axis>& axes) {
  int64_t product = 1;
  for (const Axis& axis : axes) product *= axis.extent;
  return product;
}

/// The axes of one input, from the innermost outward.
PerAxis<Axis> input_axes(const View& view);

/// Smallest input stride first, and broadcast axes last, so that neighbours are near in memory.
void sort_by_memory(PerAxis<Axis>& axes);

/// Merges neighbouring axes that one stride can walk, and drops axes of extent 1. `axes` run from
/// the innermost outward. Throws if more than kMaxMergedAxes remain; `kind` names them in the
/// error.
PerAxis<Axis> merged(const PerAxis<Axis>& axes, const char* kind);

/// The bitwise or of the strides from the `first` axis on. It is a multiple of a power of two only
/// if they all are, so one test shows their alignment.
uint64_t stride_bits(const PerAxis<Axis>& axes, int first, Stride stride = &Axis::in_stride);

/// Whether the input is broadcast along all of the axes.
bool is_repeated(const PerAxis<Axis>& axes);

/// Clamp `n` to [1, limit], and then round it down or up to a power of two.
template <class T = int64_t>
constexpr T floor_pow2(int64_t n, T limit = std::numeric_limits<T>::max()) {
  return static_cast<T>(std::bit_floor<uint64_t>(std::clamp<int64_t>(n, 1, limit)));
}
template <class T = int64_t>
constexpr T ceil_pow2(int64_t n, T limit = std::numeric_limits<T>::max()) {
  return static_cast<T>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(n, 1, limit)));
}

}  // namespace samebits::detail
