// Softmax and its relatives, and their gradients.
#pragma once

#include "ops/formulas/formula.hpp"
#include "ops/norms.hpp"

namespace samebits::detail {

/// The base of row formulas whose state is that of the operation LogSumExp.
struct PeakAndTotal {
  static constexpr int kInputs = 1, kRowInputs = 0;
  template <class T>
  using State = Numbers<T, 2>;

  template <class Peaked>
  static SAMEBITS_SHARED Peaked identity() {
    return {-kInfinity<typename Peaked::Number>, 0};
  }
  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 1>& x) {
    return {x.at[0], 1};
  }
  template <class T>
  static SAMEBITS_SHARED State<T> join(State<T> a, State<T> b) {
    const auto [peak, total] = LogSumExp<T>::join({a.at[0], a.at[1]}, {b.at[0], b.at[1]});
    return {peak, total};
  }
  /// The peak, and the total's reciprocal and logarithm, which are NaN if the peak is not finite.
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 3> factors(State<T> state) {
    const auto [peak, total] = state.at;
    return {peak, pick(is_finite(peak), 1 / total, kNan<T>),
            pick(is_finite(peak), logarithm(total), kNan<T>)};
  }
};

struct SoftmaxFactors : PeakAndTotal {
  static constexpr int kResults = 3;
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 3> finish(State<T> state, const Numbers<T, 0>& /*row*/,
                                              const RowConstants& /*constants*/) {
    return factors(state);
  }
};

struct Probability {
  static constexpr int kInputs = 3;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 3>& in) {
    const auto& [x, peak, reciprocal] = in.at;
    return exp_decay(x - peak) * reciprocal;
  }
};

struct LogProbability {
  static constexpr int kInputs = 3;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 3>& in) {
    const auto& [x, peak, log_total] = in.at;
    return (x - peak) - log_total;
  }
};

/// The mean of the gradient under the probabilities. Rounded ones do not add up to 1, so with
/// `Rounded` it divides by their sum.
template <bool Rounded>
struct ExpectedGradient : Summing {
  static constexpr int kInputs = 2, kResults = 1;
  template <class T>
  using State = Numbers<T, 1 + Rounded>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 2>& in) {
    const auto& [y, grad] = in.at;
    if constexpr (Rounded) {
      return {grad * y, y};
    } else {
      return {grad * y};
    }
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 1> finish(State<T> sums, const Numbers<T, 0>& /*row*/,
                                              const RowConstants& /*constants*/) {
    if constexpr (Rounded) return {sums.at[0] / pick(sums.at[1] == 0, T{1}, sums.at[1])};
    return {sums.at[0]};
  }
};

struct SoftmaxGradient {
  static constexpr int kInputs = 3;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 3>& in) {
    const auto& [y, grad, expected] = in.at;
    return (grad - expected) * y;
  }
};

struct LogSoftmaxGradient {
  static constexpr int kInputs = 3;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 3>& in) {
    const auto& [y, grad, total] = in.at;
    return pick(is_nan(y), y, std::fma(-exp_decay(y), total, grad));
  }
};

/// `a - b`, but 0 for equal infinities.
template <class T>
SAMEBITS_SHARED T gap_between(T a, T b) {
  return pick(a == b, T{0}, a - b);
}

/// A row's peak, and its gradient over its total. Here the total counts inputs of +inf.
struct LogSumExpShares : PeakAndTotal {
  static constexpr int kInputs = 2, kRowInputs = 1, kResults = 2;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 2>& in) {
    const auto& [x, selected] = in.at;
    return {pick(selected != 0, x, -kInfinity<T>), 1};
  }
  template <class T>
  static SAMEBITS_SHARED State<T> join(State<T> a, State<T> b) {
    const T gap = gap_between(a.at[0], b.at[0]);
    return {extremum<true>(a.at[0], b.at[0]),
            std::fma(pick(gap >= 0, b.at[1], a.at[1]), exp_decay(-std::abs(gap)),
                     pick(gap >= 0, a.at[1], b.at[1]))};
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 2> finish(State<T> state, const Numbers<T, 1>& grad,
                                              const RowConstants& /*constants*/) {
    const auto [peak, total] = state.at;
    return {peak, pick(is_nan(peak), peak, grad.at[0] / total)};
  }
};

struct LogSumExpGradient {
  static constexpr int kInputs = 4;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 4>& in) {
    const auto& [x, selected, peak, share] = in.at;
    return pick((selected != 0) & (x != -kInfinity<T>), exp_decay(gap_between(x, peak)) * share, 0);
  }
};

}  // namespace samebits::detail
