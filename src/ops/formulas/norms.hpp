// Layer, group, instance and batch norm, and the gradient of RMSNorm.
#pragma once

#include "ops/formulas/formula.hpp"
#include "ops/norms.hpp"

namespace samebits::detail {

template <class T>
SAMEBITS_SHARED T moved_average(T old, double fresh, double momentum) {
  return static_cast<T>((1 - momentum) * old + momentum * fresh);
}

/// A row's mean and reciprocal standard deviation, and the running statistics after it. It sums
/// distances to the row's first element, so that a large mean does not cancel the variance.
struct RowStatistics : Summing {
  static constexpr int kInputs = 2, kRowInputs = 3, kResults = 4;
  template <class T>
  using State = Numbers<double, 2>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 2>& in) {
    const auto& [x, first] = in.at;
    const double distance = static_cast<double>(x) - first;
    return {distance, distance * distance};
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 4> finish(State<T> sums, const Numbers<T, 3>& row,
                                              const RowConstants& constants) {
    const auto& [first, running_mean, running_var] = row.at;
    const auto [count, eps, momentum] = constants;
    const double shift = sums.at[0] / count;
    const double difference = sums.at[1] / count - shift * shift;
    const double variance = pick(difference < 0, 0.0, difference);
    return {static_cast<T>(first + shift), static_cast<T>(1 / std::sqrt(variance + eps)),
            moved_average(running_mean, first + shift, momentum),
            moved_average(running_var, variance * (count / (count - 1)), momentum)};
  }
};

/// Instance norm's running statistics, from the mean and variance of each sample.
struct RunningStatistics : Summing {
  static constexpr int kInputs = 2, kRowInputs = 2, kResults = 2;
  template <class T>
  using State = Numbers<double, 2>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 2>& in) {
    return {in.at[0], in.at[1]};
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 2> finish(State<T> sums, const Numbers<T, 2>& old,
                                              const RowConstants& constants) {
    return {moved_average(old.at[0], sums.at[0] / constants.count, constants.momentum),
            moved_average(old.at[1], sums.at[1] / constants.count, constants.momentum)};
  }
};

/// The reciprocal standard deviation in evaluation. Its rows have one element, the variance.
struct StoredDeviation : Summing {
  static constexpr int kInputs = 1, kResults = 1;
  template <class T>
  using State = Numbers<T, 1>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 1>& variance) {
    return variance;
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 1> finish(State<T> variance, const Numbers<T, 0>& /*row*/,
                                              const RowConstants& constants) {
    return {static_cast<T>(1 / std::sqrt(variance.at[0] + constants.eps))};
  }
};

struct Normalized {
  static constexpr int kInputs = 5;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 5>& in) {
    const auto& [x, mean, rstd, weight, bias] = in.at;
    return std::fma((x - mean) * rstd, weight, bias);
  }
};

/// The sums of the weighted gradient, alone and times the normalized input, and then their means.
/// Without a weight, the sums are the gradients of the bias and the weight.
struct NormGradientSums : Summing {
  static constexpr int kInputs = 5, kResults = 4;
  template <class T>
  using State = Numbers<T, 2>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 5>& in) {
    const auto& [x, grad, mean, rstd, weight] = in.at;
    return {grad * weight, grad * weight * ((x - mean) * rstd)};
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 4> finish(State<T> sums, const Numbers<T, 0>& /*row*/,
                                              const RowConstants& constants) {
    const auto count = static_cast<T>(constants.count);
    return {sums.at[0], sums.at[1], sums.at[0] / count, sums.at[1] / count};
  }
};

/// RMSNorm's factor, with the forward pass's bits, and the mean that NormGradient calls `slope`.
struct RmsGradientSums : Summing {
  static constexpr int kInputs = 3, kResults = 2;
  /// The sum of products, and then the fields of Squares<T>.
  template <class T>
  using State = Numbers<double, 1 + sizeof(Squares<T>) / sizeof(double)>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, 3>& in) {
    const auto& [x, grad, weight] = in.at;
    const double product = static_cast<double>(grad * weight) * x;
    const Squares<T> squares = Squares<T>::of(x);
    if constexpr (std::is_same_v<T, float>) {
      return {product, squares.plain};
    } else {
      return {product, squares.plain, squares.shrunk, squares.grown};
    }
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 2> finish(State<T> sums, const Numbers<T, 0>& /*row*/,
                                              const RowConstants& constants) {
    Squares<T> squares{};
    squares.plain = sums.at[1];
    if constexpr (std::is_same_v<T, double>) squares = {sums.at[1], sums.at[2], sums.at[3]};
    const Settings how{
        static_cast<int64_t>(constants.count), constants.eps, 0, 0, Result::reciprocal, false};
    const T factor = SumOfSquares<T>::template finish<T>(squares, how);
    return {factor, static_cast<T>(sums.at[0] / constants.count * factor)};
  }
};

/// The input's gradient. A weight that varies along the row applies before the row's means are
/// taken out, and batch norm's after.
struct NormGradient {
  static constexpr int kInputs = 8;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 8>& in) {
    const auto& [x, grad, mean, rstd, offset, slope, inner_weight, outer_weight] = in.at;
    return std::fma(-((x - mean) * rstd), slope, grad * inner_weight - offset) *
           (rstd * outer_weight);
  }
};

/// The input's gradient in evaluation.
struct ScaledGradient {
  static constexpr int kInputs = 3;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 3>& in) {
    const auto& [grad, rstd, weight] = in.at;
    return grad * (rstd * weight);
  }
};

}  // namespace samebits::detail
