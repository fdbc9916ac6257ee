// The exp and log that CPU and GPU share. docs/formulas.md spells them out; they cannot change.
#pragma once

#include "ops/numbers.hpp"

namespace samebits::detail {

template <class T>
struct Format;

template <>
struct Format<float> {
  static constexpr int kFractionBits = 23;
  static constexpr int kBias = 127;
  static constexpr float kExpLimit = 110;  // exp gives 0 or infinity well before this
  static constexpr float kLog2E = 0x1.715476p0F;
  static constexpr float kLn2 = 0x1.62e43p-1F;
  static constexpr float kLn2Rest = -0x1.05c61p-29F;
  static constexpr float kRootHalf = 0x1.6a09e6p-1F;
  static constexpr int kExpDegree = 6;
  static constexpr int kLogDegree = 4;

  // A minimax fit of the relative error.
  static constexpr float exp_term(int k) {
    constexpr float kTerms[] = {
        1, 1, 0x1.fffffcp-2F, 0x1.555492p-3F, 0x1.5558b6p-5F, 0x1.1239a2p-7F, 0x1.6a4748p-10F};
    return kTerms[k];
  }
};

template <>
struct Format<double> {
  static constexpr int kFractionBits = 52;
  static constexpr int kBias = 1023;
  static constexpr double kExpLimit = 750;
  static constexpr double kLog2E = 0x1.71547652b82fep0;
  static constexpr double kLn2 = 0x1.62e42fefa39efp-1;
  static constexpr double kLn2Rest = 0x1.abc9e3b39803fp-56;
  static constexpr double kRootHalf = 0x1.6a09e667f3bcdp-1;
  static constexpr int kExpDegree = 13;
  static constexpr int kLogDegree = 10;

  static constexpr double exp_term(int k) {
    double factorial = 1;
    for (int i = 2; i <= k; ++i) factorial *= i;
    return 1 / factorial;
  }
};

// Horner's rule for exp(r) from the term K on, scaled by 2^-Shift. The scaling is exact.
template <class T, int Shift, int K = 0>
SAMEBITS_SHARED T exp_polynomial(T r) {
  constexpr T kTerm = Format<T>::exp_term(K) * (Shift > 0 ? T{0x1p-63} : T{0x1p63});
  static_assert(Shift == 63 || Shift == -63);
  if constexpr (K == Format<T>::kExpDegree) {
    return kTerm;
  } else {
    return std::fma(exp_polynomial<T, Shift, K + 1>(r), r, kTerm);
  }
}

/// Splits x into n ln 2 + rest, with a whole n. The power is 2^(n + shift).
template <class T>
struct Octaves {
  T rest, power;

  SAMEBITS_SHARED Octaves(T x, T shift) {
    using F = Format<T>;
    // Adding this rounds to an integer, and leaves the power's exponent field in the low bits.
    const T rounder = T{3} * T(BitsOf<T>{1} << (F::kFractionBits - 1)) + F::kBias + shift;
    const T rounded = std::fma(x, F::kLog2E, rounder);
    const T n = rounded - rounder;
    rest = std::fma(n, -F::kLn2Rest, std::fma(n, -F::kLn2, x));
    power = bit_cast<T>(bit_cast<BitsOf<T>>(rounded) << F::kFractionBits);
  }
};

// exp(x) is computed as (exp(rest) * 2^-Shift) * 2^(n + Shift), so that both factors are normal
// numbers and even a subnormal result rounds only once.
template <int Shift, class T>
SAMEBITS_SHARED T exp_shifted(T x) {
  const Octaves<T> split(x, Shift);
  return exp_polynomial<T, Shift>(split.rest) * split.power;
}

/// exp(x) for x <= 0. NaN gives 0.
template <class T>
SAMEBITS_SHARED T exp_decay(T x) {
  constexpr T kLowest = -Format<T>::kExpLimit;
#ifdef __CUDA_ARCH__
  return exp_shifted<63>(fmax(x, kLowest));
#else
  // Masks and padding often give -infinity, and underflow is slow on a CPU, so such inputs are
  // replaced before the arithmetic.
  return pick(x > kLowest, exp_shifted<63>(pick(x > kLowest, x, 0)), 0);
#endif
}

template <class T>
SAMEBITS_SHARED T exponential(T x) {
  if (x > 0) return exp_shifted<-63>(x < Format<T>::kExpLimit ? x : T{Format<T>::kExpLimit});
  return is_nan(x) ? x : exp_decay(x);
}

// 2/3 + 2w/5 + 2w^2/7 and so on, from the term K on.
template <class T, int K = 1>
SAMEBITS_SHARED T log_series(T w) {
  constexpr T kTerm = T{2} / (2 * K + 1);
  if constexpr (K == Format<T>::kLogDegree) {
    return kTerm;
  } else {
    return std::fma(log_series<T, K + 1>(w), w, kTerm);
  }
}

/// To the base e, or else to the base 2, where a power of two gives a whole number.
template <class T, bool IsNatural = true>
SAMEBITS_SHARED T logarithm(T x) {
  using F = Format<T>;
  using Signed = std::make_signed_t<BitsOf<T>>;
  const bool subnormal = x < std::numeric_limits<T>::min();
  const auto bits = bit_cast<BitsOf<T>>(pick(subnormal, x * T{0x1p64}, x));
  const Signed power =
      static_cast<Signed>(bits - bit_cast<BitsOf<T>>(T{F::kRootHalf})) >> F::kFractionBits;
  const T f = bit_cast<T>(bits - (static_cast<BitsOf<T>>(power) << F::kFractionBits)) - 1;
  const auto k = static_cast<T>(static_cast<int>(power)) - pick(subnormal, T{64}, 0);
  const T z = f / (2 + f);
  const T w = z * z;
  const T near = std::fma(-z, f - w * log_series(w), f);
  const T result = IsNatural ? std::fma(k, F::kLn2, std::fma(k, F::kLn2Rest, near))
                             : std::fma(near, F::kLog2E, k);
  return pick(x > 0, pick(x < kInfinity<T>, result, x), pick(x == 0, -kInfinity<T>, kNan<T>));
}

}  // namespace samebits::detail
