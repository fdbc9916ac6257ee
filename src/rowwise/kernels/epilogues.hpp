// An epilogue turns each input of a row into an output, given the results of the row's reduction.
#pragma once

#include "ops/norms.hpp"

namespace samebits::detail {

enum class RowwiseKind : std::uint8_t { softmax, log_softmax, rms_norm };

template <class T>
struct RowFactors {
  T factor;
  T peak;  // not set for rms_norm
};

template <class T>
struct Softmax {
  using Op = LogSumExp<T>;
  static constexpr bool weighted = false;
  static constexpr Result factor = Result::reciprocal;
  static SAMEBITS_SHARED T apply(T x, RowFactors<T> row) {
    return exp_decay(x - row.peak) * row.factor;
  }
};

template <class T>
struct LogSoftmax {
  using Op = LogSumExp<T>;
  static constexpr bool weighted = false;
  static constexpr Result factor = Result::logarithm;
  static SAMEBITS_SHARED T apply(T x, RowFactors<T> row) { return (x - row.peak) - row.factor; }
};

template <class T>
struct RmsNorm {
  using Op = SumOfSquares<T>;
  static constexpr bool weighted = true;  // the weight multiplies what `apply` gives
  static constexpr Result factor = Result::reciprocal;
  static SAMEBITS_SHARED T apply(T x, RowFactors<T> row) { return x * row.factor; }
};

template <class Epilogue, class Op = typename Epilogue::Op, class T = typename Op::Value>
SAMEBITS_SHARED RowFactors<T> factors_of(typename Op::State state, Settings how) {
  how.result = Epilogue::factor;
  const T factor = Op::template finish<T>(state, how);
  how.result = Result::peak;
  return {factor, Op::paired ? Op::template finish<T>(state, how) : 0};
}

}  // namespace samebits::detail
