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

/// For inputs in the range of Real. Float64 holds the square of any float32.
template <class Real>
struct Squares {
  double plain;

  static SAMEBITS_SHARED Squares of(double x) { return {x * x}; }
  SAMEBITS_SHARED Squares operator+(Squares other) const { return {plain + other.plain}; }
  SAMEBITS_SHARED Squares operator*(double weight) const { return {plain * weight}; }
  SAMEBITS_SHARED ScaledSum sum() const { return {plain, 1}; }
};

/// Keeps the sum at three scales, of which one is always in range.
template <>
struct Squares<double> {
  double plain, shrunk, grown;

  static SAMEBITS_SHARED Squares of(double x) {
    const double small = x * 0x1p-600;
    const double large = x * 0x1p600;
    return {x * x, small * small, large * large};
  }
  SAMEBITS_SHARED Squares operator+(Squares other) const {
    return {plain + other.plain, shrunk + other.shrunk, grown + other.grown};
  }
  SAMEBITS_SHARED Squares operator*(double weight) const {
    return {plain * weight, shrunk * weight, grown * weight};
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
