// The arithmetic of the element types, compiled alike for CPU and GPU.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "core/dtypes.hpp"

#ifdef __CUDACC__
#include "samebits/detail/extreme.cuh"
#endif

namespace samebits::detail {

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
template <class T>
inline constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

template <class To, class From>
SAMEBITS_SHARED To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// `condition ? a : b`, in a form that a CPU's compiler cannot turn into a branch, which would stop
/// it from making vector code.
template <class T>
SAMEBITS_SHARED T pick(bool condition, T a, std::type_identity_t<T> b) {
#ifdef __CUDA_ARCH__
  return condition ? a : b;
#else
  const BitsOf<T> mask = -static_cast<BitsOf<T>>(condition);
  return bit_cast<T>((bit_cast<BitsOf<T>>(a) & mask) | (bit_cast<BitsOf<T>>(b) & ~mask));
#endif
}

// The build turns contraction off, so none of these becomes a fused multiply-add.
template <class Real>
SAMEBITS_SHARED Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
  return {a.re + b.re, a.im + b.im};
}
template <class Real>
SAMEBITS_SHARED Complex<Real> operator*(Complex<Real> a, Complex<Real> b) {
#ifdef __CUDA_ARCH__
  return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
#else
  // GCC fuses a subtraction and an addition in neighbouring lanes even so. With the sign flipped by
  // an integer operation, it sees two additions.
  const auto negated = bit_cast<Real>(bit_cast<BitsOf<Real>>(a.im) ^ ~(~BitsOf<Real>{0} >> 1));
  return {a.re * b.re + negated * b.im, a.re * b.im + a.im * b.re};
#endif
}

template <class T>
SAMEBITS_SHARED bool is_nan(T x) {
  if constexpr (kIsComplex<T>) {
    return is_nan(x.re) || is_nan(x.im);
  } else {
    return x != x;  // NOLINT(misc-redundant-expression)
  }
}

template <class T>
SAMEBITS_SHARED bool is_finite(T x) {
  if constexpr (kIsComplex<T>) {
    return is_finite(x.re) && is_finite(x.im);
  } else {
    return std::abs(x) < kInfinity<T>;
  }
}

/// The larger or smaller. NaN propagates, and +0.0 ranks above -0.0.
template <bool Max, class T>
SAMEBITS_SHARED T extremum(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return (Max ? a < b : b < a) ? b : a;
  } else {
#ifdef __CUDA_ARCH__
    return extreme<Max>(a, b);
#else
    // x and y differ only for zeros of opposite sign, or if an input is NaN. Combining their bits
    // settles both cases without a branch.
    const auto x = bit_cast<BitsOf<T>>((Max ? a > b : a < b) ? a : b);
    const auto y = bit_cast<BitsOf<T>>((Max ? b > a : b < a) ? b : a);
    if (!Max) return bit_cast<T>(x | y);  // which keeps a NaN
    return std::isunordered(a, b) ? kNan<T> : bit_cast<T>(x & y);
#endif
  }
}

template <class T>
SAMEBITS_SHARED T divide(T total, int64_t count) {
  if constexpr (kIsComplex<T>) {
    return {divide(total.re, count), divide(total.im, count)};
  } else {
    return total / static_cast<T>(count);
  }
}

}  // namespace samebits::detail
