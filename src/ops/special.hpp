// The functions beyond exp and log that CPU and GPU share. docs/pointwise.md describes them; they
// cannot change.
#pragma once

#include "ops/elementary.hpp"

namespace samebits::detail {

template <class T>
SAMEBITS_SHARED T with_sign_of(T sign, T magnitude) {
  constexpr BitsOf<T> kSign = ~(~BitsOf<T>{0} >> 1);
  return bit_cast<T>((bit_cast<BitsOf<T>>(sign) & kSign) |
                     (bit_cast<BitsOf<T>>(magnitude) & ~kSign));
}

/// Horner's rule for the sum of `Series::term(k) * x^(k - First)`, with k from First to Last.
template <class Series, int First, int Last, class T>
SAMEBITS_SHARED T polynomial(T x) {
  constexpr auto kTerm = static_cast<T>(Series::term(First));
  if constexpr (First == Last) {
    return kTerm;
  } else {
    return std::fma(polynomial<Series, First + 1, Last>(x), x, kTerm);
  }
}

/// The terms (+-1)^k / (Step * k + Offset)!, as in the series of exp, sin and cos.
template <int Step, int Offset, bool Alternates>
struct Taylor {
  static constexpr double term(int k) {
    return Format<double>::exp_term(Step * k + Offset) * (Alternates && k % 2 == 1 ? -1 : 1);
  }
};

/// `exponential` without a branch.
template <class T>
SAMEBITS_SHARED T exp_of_any(T x) {
  constexpr T kLimit = Format<T>::kExpLimit;
  const Octaves<T> split(pick(x > kLimit, kLimit, pick(x < -kLimit, -kLimit, x)),
                         pick(x > 0, T{-63}, T{63}));
  return exp_polynomial<T, 63>(split.rest) * pick(x > 0, T{0x1p126}, T{1}) * split.power;
}

/// 2^x, which is exact for a whole x. It is scaled as `exp_of_any` is.
template <class T>
SAMEBITS_SHARED T power_of_two(T x) {
  using F = Format<T>;
  constexpr T kLimit = F::kExpLimit * F::kLog2E;
  const T held = pick(x > kLimit, kLimit, pick(x < -kLimit, -kLimit, x)), whole = std::rint(held);
  const T power = Octaves<T>(whole * F::kLn2, pick(x > 0, T{-63}, T{63})).power;
  return exp_polynomial<T, 63>((held - whole) * F::kLn2) * pick(x > 0, T{0x1p126}, T{1}) * power;
}

/// exp(x) - 1, for |x| up to 50.
template <class T>
SAMEBITS_SHARED T exp_less_one(T x) {
  constexpr int kDegree = sizeof(T) == 4 ? 7 : 13;
  const Octaves<T> split(x, 0);
  const T r = split.rest;
  const T small = std::fma(r * r, polynomial<Taylor<1, 0, false>, 2, kDegree>(r), r);
  return std::fma(split.power, small, split.power - 1);
}

/// log(1 + z). The quotient puts back what rounding took from 1 + z.
template <class T>
SAMEBITS_SHARED T log_of_one_plus(T z) {
  const T sum = 1 + z;
  return pick(sum == 0, -kInfinity<T>, logarithm(sum) + (z - (sum - 1)) / sum);
}

/// The logistic function of x and of -x.
template <class T>
struct Logistic {
  T rising, falling;

  SAMEBITS_SHARED explicit Logistic(T x) {
    const T decay = exp_decay(-std::abs(x)), large = 1 / (1 + decay), small = decay * large;
    rising = pick(is_nan(x), x, pick(x < 0, small, large));
    falling = pick(x < 0, large, small);
  }
};

/// Chebyshev fits of Phi(-a) * exp(a^2 / 2) * (a + 4), in t = (a - 4) / (a + 4).
template <class T>
struct NormalTailSeries {
  static constexpr int kDegree = sizeof(T) == 4 ? 7 : 22;
  /// The fit ends here, where the tail is 0.
  static constexpr T kEnd = sizeof(T) == 4 ? 16 : 40;

  static constexpr double term(int k) {
    constexpr double kOfFloat[] = {0x1.82b4c4p-1, -0x1.373d9ap-1, 0x1.8c6a44p-2,  -0x1.7e2bdep-3,
                                   0x1.ef88d4p-5, -0x1.d280c2p-8, -0x1.d72f76p-9, 0x1.e3af92p-11};
    constexpr double kOfDouble[] = {
        0x1.82b4bb8c94dcep-1,   -0x1.373e3a893c287p-1,  0x1.8c6dbf2cfc306p-2,
        -0x1.7dff2bff6887ep-3,  0x1.eec4cc3e44934p-5,   -0x1.ee276103553f4p-8,
        -0x1.c81719c9c6173p-9,  0x1.ab825f813220cp-10,  0x1.17a4a6244ab27p-13,
        -0x1.e4a416c8b21ebp-13, -0x1.001100120093ap-19, 0x1.26cfa080da321p-15,
        0x1.7fd3586e1dc36p-21,  -0x1.8d37df4ae41f3p-18, -0x1.4f8a115316eb1p-21,
        0x1.11d2c4c75e533p-20,  0x1.1afa2d60d4048p-22,  -0x1.4c0b11aec08afp-23,
        -0x1.47e88e32b035ep-24, 0x1.fdfb0b3351b0dp-27,  0x1.e03ad77f5e906p-27,
        -0x1.6539b554097c0p-37, -0x1.129ec47f6a0a6p-30};
    return sizeof(T) == 4 ? kOfFloat[k] : kOfDouble[k];
  }
};

/// The standard normal distribution at x.
template <class T>
struct Normal {
  /// exp(-x^2 / 2), the probability beyond |x|, and that below x.
  T bell, tail, below;

  SAMEBITS_SHARED explicit Normal(T x) {
    using Series = NormalTailSeries<T>;
    const T a = pick(std::abs(x) < Series::kEnd, std::abs(x), Series::kEnd);
    // The square's rounding error would grow with a.
    const T square = a * a, rough = exp_decay(T{-0.5} * square);
    bell = std::fma(T{-0.5} * std::fma(a, a, -square), rough, rough);
    const T inverse = 1 / (a + 4);
    tail =
        bell * (polynomial<Series, 0, Series::kDegree>(std::fma(inverse, T{-8}, T{1})) * inverse);
    below = pick(x < 0, tail, 1 - tail);
  }
};

struct ErfSeries {
  static constexpr double term(int k) {
    return 0x1.20dd750429b6dp0 * Taylor<1, 0, true>::term(k) / (2 * k + 1);
  }
};

template <class T>
SAMEBITS_SHARED T error_function(T x) {
  const bool is_far = std::abs(x) >= T{0.75};
  const T near = pick(is_far, T{0}, x);
  const T far = std::fma(Normal<T>(x * T(0x1.6a09e667f3bcdp0)).tail, T{-2}, T{1});
  constexpr int kDegree = sizeof(T) == 4 ? 7 : 14;
  return pick(is_far, with_sign_of(x, far), near * polynomial<ErfSeries, 0, kDegree>(near * near));
}

/// |x|^y with the signs and the special cases of C's pow.
template <class T>
SAMEBITS_SHARED T power(T x, T y) {
  const T size = std::abs(x);
  const T magnitude = pick((y == 0) | (size == 1), T{1}, exp_of_any(y * logarithm(size)));
  const bool is_whole = std::trunc(y) == y, is_odd = is_whole & (std::trunc(y / 2) != y / 2);
  const bool is_undefined = (x < 0) & !is_whole & ((size < kInfinity<T>) | is_nan(y));
  return pick(is_undefined, kNan<T>, pick(is_odd, with_sign_of(x, magnitude), magnitude));
}

}  // namespace samebits::detail
