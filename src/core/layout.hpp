// Index arithmetic that the host prepares and both back ends evaluate.
#pragma once

#include "core/portable.hpp"

namespace samebits {
template <class T>
class PerAxis;
}

namespace samebits::detail {

struct Axis;

/// The most axes of one kind that may be left after merging.
inline constexpr int kMaxMergedAxes = 16;

/// The upper half of the double-width product.
template <class T>
SAMEBITS_SHARED T high_product(T a, T b) {
#ifdef __CUDA_ARCH__
  return sizeof(T) == 4 ? __umulhi(a, b) : __umul64hi(a, b);
#else
  return static_cast<T>(__uint128_t{a} * b >> (8 * sizeof(T)));
#endif
}

/// Divides by a fixed number with a multiplication and a shift, since integer division is slow.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t divisor);

  /// For 0 <= n < 2^63.
  SAMEBITS_SHARED int64_t quotient(int64_t n) const {
    return static_cast<int64_t>(high_product(magic_, 2 * static_cast<uint64_t>(n)) >> shift_);
  }

  /// Sets `result[i]` to `quotient(n + i * step) - quotient(n)`, in cheaper 32-bit arithmetic. `i *
  /// step` must be below 2^30. So it crosses at most one multiple of a larger divisor, and 2^30 can
  /// stand in for that divisor.
  template <int N>
  SAMEBITS_SHARED void growth(int64_t n, int step, uint32_t (&result)[N]) const {
    const int64_t room = (quotient(n) + 1) * divisor_ - n;
    const int64_t span = divisor_ < kNear ? divisor_ : kNear;
    const auto start = static_cast<uint32_t>(room < span ? span - room : 0);
    const int shift = shift_ < kNearBits ? shift_ : kNearBits;
    result[0] = 0;
    for (int i = 1; i < N; ++i) {
      result[i] = high_product(near_magic_, 2 * (start + i * step)) >> shift;
    }
  }

 private:
  static constexpr int kNearBits = 30;
  static constexpr int64_t kNear = int64_t{1} << kNearBits;
  int64_t divisor_;
  uint64_t magic_;
  uint32_t near_magic_;
  int shift_;
};

/// A cheaper Divisor, for numbers below 2^31.
class Divisor32 {
 public:
  Divisor32() = default;
  explicit Divisor32(int64_t divisor);

  SAMEBITS_SHARED uint32_t value() const { return divisor_; }
  SAMEBITS_SHARED uint32_t quotient(uint32_t n) const {
    return high_product(magic_, 2 * n) >> shift_;
  }
  /// Leaves the quotient in `n`, and returns the remainder.
  SAMEBITS_SHARED uint32_t divide(uint32_t& n) const {
    const uint32_t whole = n;
    n = quotient(n);
    return whole - n * divisor_;
  }

 private:
  uint32_t divisor_;
  int shift_;
  uint32_t magic_;
};

/// Maps a position along merged axes to an address. The address grows by the innermost stride,
/// and jumps each time an axis wraps round, so it needs quotients and no remainders. The terms
/// may overflow; their sum is right.
class Layout {
 public:
  Layout() = default;
  /// Counts in packs of `width` neighbours along the innermost axis; its last pack may be short.
  Layout(const PerAxis<Axis>& axes, int64_t Axis::*stride, int width = 1);

  /// The addresses of the positions `first`, `first + step`, and so on.
  template <int N>
  SAMEBITS_SHARED void addresses(const char* base, int64_t first, int step,
                                 const char* (&result)[N]) const {
    uint64_t further[N];
    base += offsets(first, step, further);
    for (int i = 0; i < N; ++i) result[i] = base + static_cast<int64_t>(further[i]);
  }

  /// The addresses of the positions `first + later[i]`.
  template <int N>
  SAMEBITS_SHARED void gather(const char* base, int64_t first, const uint32_t (&later)[N],
                              const char* (&result)[N]) const {
    if (wraps_ == 0) {
      for (int i = 0; i < N; ++i)
        result[i] = base + static_cast<int64_t>(first * stride_ + later[i] * stride_);
    } else {
      for (int i = 0; i < N; ++i) result[i] = base + offset(first + later[i]);
    }
  }

  SAMEBITS_SHARED int64_t offset(int64_t position) const {
    uint64_t further[1];
    return offsets(position, 0, further);
  }

  /// Returns the byte offset of the position `first`, and sets `further[i]` to the bytes from there
  /// to the position `first + i * step`.
  template <int N>
  SAMEBITS_SHARED int64_t offsets(int64_t first, int step, uint64_t (&further)[N]) const {
    uint64_t offset = first * stride_;
    for (int i = 0; i < N; ++i) further[i] = i * (step * stride_);
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis < wraps_; ++axis) {
      const Wrap wrap = wrap_[axis];
      offset += wrap.period.quotient(first) * wrap.jump;
      uint32_t more[N];
      wrap.period.growth(first, step, more);
      for (int i = 0; i < N; ++i) further[i] += more[i] * wrap.jump;
    }
    return static_cast<int64_t>(offset);
  }

 private:
  /// Every `period` positions an axis wraps round, and the address moves by `jump` more bytes.
  struct Wrap {
    Divisor period;
    uint64_t jump;
  };
  uint64_t stride_;
  int wraps_;
  Wrap wrap_[kMaxMergedAxes - 1];
};

}  // namespace samebits::detail
