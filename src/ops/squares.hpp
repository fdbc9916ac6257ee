// Sums of squares that neither overflow nor underflow.
#pragma once

#include "ops/numbers.hpp"

namespace samebits::detail {

/// A sum of squares is `scaled * unit^2`.
struct ScaledSum {
  double scaled;
  double unit;

  SAMEBITS_SHARED double root() const { return std::sqrt(scaled) * unit; }
};

/// A sum of squares of values in the range of Real. For float32, one double is enough, since it
/// holds the square of any float32.
template <class Real>
struct Squares {
  double plain;

  template <bool Guarded = false>
  static SAMEBITS_SHARED Squares of(double x) {
    return {x * x};
  }
  SAMEBITS_SHARED Squares operator+(Squares other) const { return {plain + other.plain}; }
  template <bool Guarded = false>
  SAMEBITS_SHARED Squares times(double weight) const {
    return {plain * weight};
  }
  SAMEBITS_SHARED ScaledSum sum() const { return {plain, 1}; }
};

// A CPU multiplies far more slowly if a factor or the product is subnormal. The next two functions
// get the exact bits of such a product from normal numbers alone. An fma adds a power of two whose
// last place is the spacing of subnormals, so that it rounds where the subnormal product would. The
// bits of that power are then subtracted as an integer.

/// `x * x`.
SAMEBITS_SHARED double square_without_underflow(double x) {
  const double lift = pick(std::abs(x) < 0x1p-511, 0x1p-1022, 0);
  return bit_cast<double>(bit_cast<uint64_t>(std::fma(x, x, lift)) - bit_cast<uint64_t>(lift));
}

/// `square * weight`, where `square` is not negative and `weight` is from 1 to 2^52.
SAMEBITS_SHARED double weigh_without_underflow(double square, double weight) {
  constexpr uint64_t kTwoTo52 = uint64_t{1075} << 52;
  constexpr uint64_t kScale = uint64_t{1074} << 52;
  const bool subnormal = square < 0x1p-1022;
  // A subnormal is a whole number of units of 2^-1074.
  const double units = bit_cast<double>(bit_cast<uint64_t>(square) | kTwoTo52) - 0x1p52;
  const double factor = pick(subnormal, units, square);
  const bool stays_subnormal = subnormal & (factor * weight < 0x1p52);
  const double product = std::fma(factor, weight, pick(stays_subnormal, 0x1p52, 0));
  return bit_cast<double>(bit_cast<uint64_t>(product) -
                          pick(stays_subnormal, kTwoTo52, pick(subnormal, kScale, 0)));
}

/// Keeps the sum at three scales, of which one is always in range. A scale that is not needed can
/// be subnormal, as `shrunk` is for values near 1e20, which slows a CPU down. `Guarded` avoids such
/// products at the cost of more instructions, and gives the same bits.
template <>
struct Squares<double> {
  double plain, shrunk, grown;

  template <bool Guarded = false>
  static SAMEBITS_SHARED Squares of(double x) {
    const double large = x * 0x1p600;
    if constexpr (Guarded) {
      // Below 2^62 the shrunk square rounds to 0, and `small` itself could be subnormal.
      const double small = pick(std::abs(x) < 0x1p62, 0.0, x) * 0x1p-600;
      return {square_without_underflow(x), square_without_underflow(small), large * large};
    } else {
      const double small = x * 0x1p-600;
      return {x * x, small * small, large * large};
    }
  }
  SAMEBITS_SHARED Squares operator+(Squares other) const {
    return {plain + other.plain, shrunk + other.shrunk, grown + other.grown};
  }
  template <bool Guarded = false>
  SAMEBITS_SHARED Squares times(double weight) const {
    if constexpr (Guarded) {
      return {weigh_without_underflow(plain, weight), weigh_without_underflow(shrunk, weight),
              grown * weight};
    } else {
      return {plain * weight, shrunk * weight, grown * weight};
    }
  }
  SAMEBITS_SHARED ScaledSum sum() const {
    if (plain > 0x1p900) return {shrunk, 0x1p600};
    return plain < 0x1p-900 ? ScaledSum{grown, 0x1p-600} : ScaledSum{plain, 1};
  }
};

template <class Real>
SAMEBITS_SHARED double magnitude(Complex<Real> z) {
  return (Squares<Real>::of(z.re) + Squares<Real>::of(z.im)).sum().root();
}

}  // namespace samebits::detail
