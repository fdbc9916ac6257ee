// Sums that are held in two doubles, and the arithmetic that tells what they lose.
#pragma once

#include "ops/numbers.hpp"

namespace samebits::detail::exact {

/// Stands for `high + low`, unrounded.
struct Pair {
  double high, low;
};

/// Knuth's sum, whose `low` is the rounding error of `high`. After an overflow that is NaN.
SAMEBITS_SHARED Pair two_sum(double a, double b) {
  const double sum = a + b, of_b = sum - a;
  return {sum, (a - (sum - of_b)) + (b - of_b)};
}

/// Adds a term, and returns what the pair cannot hold. That is nearly always 0.
SAMEBITS_SHARED double add_to_pair(double& high, double& low, double term) {
  const Pair upper = two_sum(high, term), lower = two_sum(low, upper.low);
  const bool is_refused = is_nan(lower.low);
  high = pick(is_refused, high, upper.high);
  low = pick(is_refused, low, lower.high);
  return pick(is_refused, term, lower.low);
}

/// `a + b`. For an accumulator of float it is rounded to odd, so that it may be rounded again.
template <class T>
SAMEBITS_SHARED double rounded_sum(double a, double b) {
  if constexpr (std::is_same_v<T, double>) return a + b;
  const auto [sum, error] = two_sum(a, b);
  const uint64_t overshot = (bit_cast<uint64_t>(sum) ^ bit_cast<uint64_t>(error)) >> 63;
  return pick(error == 0, sum, bit_cast<double>((bit_cast<uint64_t>(sum) - overshot) | 1));
}

/// `(a + b) / count`, rounded likewise. It is NaN where this arithmetic cannot tell the rounding.
template <class T>
SAMEBITS_SHARED double rounded_quotient(double a, double b, double count) {
  const auto [sum, error] = two_sum(a, b);
  const double first = sum / count;
  const auto [rest, lost] = two_sum(std::fma(-first, count, sum), error);
  const double second = rest / count;
  const bool is_exact = (lost == 0) & (std::fma(-second, count, rest) == 0);
  const double doubt = pick(is_exact, 0.0, std::abs(second) * 0x1p-48);
  const double least = rounded_sum<T>(first, second - doubt);
  // The remainders above are exact only well clear of the subnormals.
  const bool is_sum_tiny = (sum != 0) & (std::abs(sum) < 0x1p-800);
  const bool is_rest_tiny = (rest != 0) & (std::abs(rest) < 0x1p-900);
  const bool is_tiny = is_sum_tiny | is_rest_tiny;
  return pick((least == rounded_sum<T>(first, second + doubt)) & !is_tiny, least, kNan<double>);
}

}  // namespace samebits::detail::exact
