// Norms and logsumexp. Their states are scaled, so that only a result can overflow.
#pragma once

#include "ops/elementary.hpp"
#include "ops/operation.hpp"

namespace samebits::detail {

/// The norm of order 2, and the factor of rms_norm.
template <class T, bool Guarded = false>
struct SumOfSquares : Defaults {
  using Value = T;
  using State = Squares<T>;
  using Outputs = OutputsOf<T>;
  using Combiner = SumOfSquares;
  using ForSubnormals = SumOfSquares<T, std::is_same_v<T, double>>;
  static constexpr bool long_finish = true;

  static SAMEBITS_SHARED State identity() { return {}; }
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) {
    return State::template of<Guarded>(x);
  }
  static SAMEBITS_SHARED State join(State a, State b) { return a + b; }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State squares, const Settings& how) {
    ScaledSum sum = squares.sum();
    if (how.result != Result::reciprocal) return to_result<Out>(sum.root());
    sum.scaled = divide(sum.scaled, how.count);
    if (std::is_same_v<T, float>) return to_result<Out>(1 / std::sqrt(sum.scaled + how.parameter));
    // At the scale of a tiny sum, epsilon could overflow.
    if (sum.unit < 1 && how.parameter != 0) sum = {sum.scaled * sum.unit * sum.unit, 1};
    sum.scaled += how.parameter / sum.unit / sum.unit;
    return to_result<Out>(1 / sum.root());
  }
};

/// The norm of any other order: the sum of (|x| / anchor)^order, where the anchor is the largest
/// magnitude, or for a negative order the smallest.
template <class T>
struct SumOfPowers : Defaults {
  using Value = T;
  struct State {
    T anchor, total, order;
  };
  using Outputs = OutputsOf<T>;
  using Combiner = SumOfPowers;
  static constexpr bool long_finish = true;
  static constexpr bool commutative = false;

  static SAMEBITS_SHARED State identity() { return {}; }
  static SAMEBITS_SHARED State load(T x, const Settings& how) {
    return {std::abs(x), 1, static_cast<T>(how.parameter)};
  }
  /// For a mask that selects nothing. A negative power of an empty sum is infinite.
  static SAMEBITS_SHARED State empty_state(const Settings& how) {
    return load(how.parameter < 0 ? kInfinity<T> : 0, how);
  }
#ifdef __CUDACC__
  // Too long to inline at every join of an unrolled fold.
  static __host__ __device__ __noinline__
#else
  static SAMEBITS_SHARED
#endif
      State
      join(State a, State b) {
    const T low = extremum<false>(a.anchor, b.anchor);
    const T high = extremum<true>(a.anchor, b.anchor);
    const T ratio = low / high;
    // At a small order even a ratio that underflows matters, so then the logarithms are subtracted.
    const bool tiny = ratio < std::numeric_limits<T>::min();
#ifdef __CUDA_ARCH__
    const T log_ratio = tiny ? logarithm(low) - logarithm(high) : logarithm(ratio);
#else
    const T log_ratio = logarithm(pick(tiny, low, ratio)) - logarithm(pick(tiny, high, 1));
#endif
    const T weight = exp_decay(std::abs(a.order) * log_ratio);
    const T anchor = pick(a.order > 0, high, low);
    const bool first = a.anchor == anchor;
    const T total = std::fma(pick(first, b.total, a.total), weight, pick(first, a.total, b.total));
    return {pick(b.total == 0, a.anchor, anchor), pick(b.total == 0, a.total, total), a.order};
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State state, const Settings& /*how*/) {
    const double anchor = state.anchor;
    if (anchor == 0 || !is_finite(anchor)) return to_result<Out>(anchor);
    const double power = logarithm<double>(state.total) / state.order;
    // At a tiny order, exp(power) could overflow though the result does not. It is then applied as
    // four equal factors.
    const bool in_quarters = std::abs(power) > 700;
    const double factor = exponential(in_quarters ? power / 4 : power);
    return to_result<Out>(in_quarters ? anchor * factor * factor * factor * factor
                                      : anchor * factor);
  }
};

/// The sum of exp(x - peak), where the peak is the largest input.
template <class T>
struct LogSumExp : Defaults {
  using Value = T;
  struct State {
    T peak, total;
  };
  using Outputs = OutputsOf<T>;
  using Combiner = LogSumExp;
  static constexpr bool long_finish = true;
  static constexpr bool paired = true;

  static SAMEBITS_SHARED State identity() { return {-kInfinity<T>, 0}; }
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) { return {x, 1}; }
  // Where the gap is NaN the peak is not finite, and the total no longer matters.
  static SAMEBITS_SHARED State join(State a, State b) {
    const T gap = a.peak - b.peak;
    const bool first = gap >= 0;
    return {
        extremum<true>(a.peak, b.peak),
        std::fma(first ? b.total : a.total, exp_decay(-std::abs(gap)), first ? a.total : b.total)};
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State state, const Settings& how) {
    const bool finite = is_finite(state.peak);
    if (how.result == Result::peak) return to_result<Out>(state.peak);
    if (how.result == Result::value) {
      return to_result<Out>(pick(finite, state.peak + logarithm<double>(state.total), state.peak));
    }
    const T factor = how.result == Result::reciprocal ? 1 / state.total : logarithm(state.total);
    return to_result<Out>(pick(finite, factor, kNan<T>));
  }
};

}  // namespace samebits::detail
