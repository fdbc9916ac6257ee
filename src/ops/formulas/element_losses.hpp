// Losses that compare each element with its own target.
//
// A loss has a `value` and its `slope` along x, both of (x, target, parameter). The parameter is
// beta, delta or the weight of positives.
#pragma once

#include "ops/formulas/formula.hpp"
#include "ops/special.hpp"

namespace samebits::detail {

template <class T>
SAMEBITS_SHARED T sign_of(T x) {
  return pick(x > 0, T{1}, pick(x < 0, T{-1}, 0));
}

struct SquaredError {
  template <class T>
  static SAMEBITS_SHARED T value(T x, T target, T /*parameter*/) {
    return (x - target) * (x - target);
  }
  template <class T>
  static SAMEBITS_SHARED T slope(T x, T target, T /*parameter*/) {
    return 2 * (x - target);
  }
};

struct SmoothAbsoluteError {
  template <class T>
  static SAMEBITS_SHARED T value(T x, T target, T beta) {
    const T error = std::abs(x - target);
    return pick(error >= beta, error - T{0.5} * beta, T{0.5} * error * error / divisor(beta));
  }
  template <class T>
  static SAMEBITS_SHARED T slope(T x, T target, T beta) {
    const T error = x - target;
    // As in torch, l1_loss gives a NaN the slope 0, so that missing targets can be masked later.
    return pick((std::abs(error) >= beta) | (beta == 0), sign_of(error), error / divisor(beta));
  }
  // With beta = 0 only a NaN takes the quotient, and a GPU divides by 0 slowly.
  template <class T>
  static SAMEBITS_SHARED T divisor(T beta) {
    return pick(beta == 0, T{1}, beta);
  }
};

struct HuberError {
  template <class T>
  static SAMEBITS_SHARED T value(T x, T target, T delta) {
    const T error = std::abs(x - target);
    return pick(error >= delta, delta * (error - T{0.5} * delta), T{0.5} * error * error);
  }
  template <class T>
  static SAMEBITS_SHARED T slope(T x, T target, T delta) {
    const T error = x - target;
    return pick(std::abs(error) >= delta, delta * sign_of(error), error);
  }
};

template <class T>
SAMEBITS_SHARED bool are_probabilities(T a, T b) {
  return (a >= 0) & (a <= 1) & (b >= 0) & (b <= 1);
}

struct BinaryCrossEntropy {
  template <class T>
  static SAMEBITS_SHARED T value(T x, T target, T /*parameter*/) {
    const auto cost = [](T log) { return pick(log < -100, T{100}, -log); };
    const T loss = target * cost(logarithm(x)) + (1 - target) * cost(log_of_one_plus(-x));
    return pick(are_probabilities(x, target), loss, kNan<T>);
  }
  template <class T>
  static SAMEBITS_SHARED T slope(T x, T target, T /*parameter*/) {
    const T variance = (1 - x) * x;
    constexpr auto kLeast = static_cast<T>(1e-12);
    return (x - target) / pick(variance < kLeast, kLeast, variance);
  }
  template <class T>
  static SAMEBITS_SHARED T target_slope(T x, T /*parameter*/) {
    return log_of_one_plus(-x) - logarithm(x);
  }
};

struct LogitCrossEntropy {
  /// The losses for the targets 1 and 0.
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 2> costs(T x, T positives) {
    const T tail = log_of_one_plus(exp_decay(-std::abs(x)));
    return {(pick(x > 0, T{0}, -x) + tail) * positives, pick(x < 0, T{0}, x) + tail};
  }
  template <class T>
  static SAMEBITS_SHARED T value(T x, T target, T positives) {
    const auto [of_one, of_zero] = costs(x, positives).at;
    return target * of_one + (1 - target) * of_zero;
  }
  template <class T>
  static SAMEBITS_SHARED T slope(T x, T target, T positives) {
    const T decay = pick(is_nan(x), x, exp_decay(-std::abs(x)));
    const T likely = 1 / (1 + decay);
    const T unlikely = decay * likely;
    return (1 - target) * pick(x >= 0, likely, unlikely) -
           target * pick(x >= 0, unlikely, likely) * positives;
  }
  template <class T>
  static SAMEBITS_SHARED T target_slope(T x, T positives) {
    const auto [of_one, of_zero] = costs(x, positives).at;
    return of_one - of_zero;
  }
};

template <class Loss>
struct LossValue {
  static constexpr int kInputs = 4;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 4>& in) {
    const auto& [x, target, parameter, weight] = in.at;
    return Loss::value(x, target, parameter) * weight + 0;
  }
};

template <class Loss, bool OfTarget = false>
struct LossGradient {
  static constexpr int kInputs = 6;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 6>& in) {
    const auto& [x, target, parameter, weight, grad, divisor] = in.at;
    if constexpr (OfTarget) {
      return Loss::target_slope(x, parameter) * weight * (grad / divisor);
    } else {
      return Loss::slope(x, target, parameter) * weight * (grad / divisor);
    }
  }
};

/// 1 unless both inputs are probabilities.
struct NotProbabilities {
  static constexpr int kInputs = 2;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 2>& in) {
    return pick(are_probabilities(in.at[0], in.at[1]), T{0}, 1);
  }
};

}  // namespace samebits::detail
