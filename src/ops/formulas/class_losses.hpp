// Cross-entropy and the negative log-likelihood.
//
// A row's `counted` is 1, or 0 if its target is ignored, or NaN if the target is out of range.
#pragma once

#include "ops/formulas/softmax.hpp"

namespace samebits::detail {

/// A row's loss. `sign` is -1, or +1 for the log-probability itself.
struct TargetLoss {
  static constexpr int kInputs = 4;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 4>& in) {
    const auto& [log_probability, weight, counted, sign] = in.at;
    return pick(counted == 0, T{0}, sign * (weight * log_probability) + 0);
  }
};

/// A row's peak, the reciprocal of its total, and its loss.
struct IndexCrossEntropy : PeakAndTotal {
  static constexpr int kRowInputs = 4, kResults = 3;
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 3> finish(State<T> state, const Numbers<T, 4>& row,
                                              const RowConstants& /*constants*/) {
    const auto& [logit, weight, counted, sign] = row.at;
    const auto [peak, reciprocal, log_total] = factors(state).at;
    return {peak, reciprocal,
            TargetLoss::apply(Numbers<T, 4>{(logit - peak) - log_total, weight, counted, sign})};
  }
};

/// A class's weight times its smoothed probability.
struct SoftTarget {
  static constexpr int kInputs = 4;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 4>& in) {
    const auto& [probability, weight, kept, spread] = in.at;
    return weight * std::fma(probability, kept, spread);
  }
};

struct SoftCrossEntropy : Summing {
  static constexpr int kInputs = 7, kRowInputs = 1, kResults = 1;
  template <class T>
  using State = Numbers<T, 1>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 7>& in) {
    const auto& [x, peak, log_total, probability, weight, kept, spread] = in.at;
    return {SoftTarget::apply(Numbers<T, 4>{probability, weight, kept, spread}) *
            ((x - peak) - log_total)};
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 1> finish(State<T> sum, const Numbers<T, 1>& row,
                                              const RowConstants& /*constants*/) {
    const T counted = row.at[0];
    return {TargetLoss::apply(Numbers<T, 4>{sum.at[0], counted, counted, -1})};
  }
};

/// The sum of the rows' losses over the sum of their weights.
struct WeightedMean : Summing {
  static constexpr int kInputs = 2, kResults = 1;
  template <class T>
  using State = Numbers<T, 2>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 2>& loss_and_weight) {
    return loss_and_weight;
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 1> finish(State<T> sums, const Numbers<T, 0>& /*row*/,
                                              const RowConstants& /*constants*/) {
    return {sums.at[0] / sums.at[1]};
  }
};

/// What multiplies the gradient of one row.
struct RowFactor {
  static constexpr int kInputs = 4;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 4>& in) {
    const auto& [grad, divisor, weight, counted] = in.at;
    return pick(counted == 0, T{0}, grad / divisor * weight);
  }
};

struct LikelihoodGradient {
  static constexpr int kInputs = 2;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 2>& in) {
    const auto& [is_target, factor] = in.at;
    // A bad target names no class, so its NaN goes to all of them.
    return pick((is_target != 0) | is_nan(factor), 0 - factor, 0);
  }
};

struct IndexCrossEntropyGradient {
  static constexpr int kInputs = 5;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 5>& in) {
    const auto& [x, peak, reciprocal, is_target, factor] = in.at;
    return pick(factor == 0, T{0}, factor * (exp_decay(x - peak) * reciprocal - is_target));
  }
};

struct SoftCrossEntropyGradient {
  static constexpr int kInputs = 9;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 9>& in) {
    const auto& [x, peak, reciprocal, factor, total, probability, weight, kept, spread] = in.at;
    const T target = SoftTarget::apply(Numbers<T, 4>{probability, weight, kept, spread});
    return pick(factor == 0, T{0},
                factor * std::fma(exp_decay(x - peak) * reciprocal, total, -target));
  }
};

}  // namespace samebits::detail
