// The first attempt at an exact sum on a GPU. It adds once rounding down and once rounding up, so
// the exact sum lies between the two. If both round to one result, that is the answer. Otherwise
// the result is NaN, and the wide sums of src/exact take over.
#pragma once

#include "ops/pair.hpp"
#include "ops/sums.hpp"

namespace samebits::detail {

struct Interval {
  double least, most;
};

#ifdef __CUDA_ARCH__
SAMEBITS_SHARED Interval operator+(Interval a, Interval b) {
  return {__dadd_rd(a.least, b.least), __dadd_ru(a.most, b.most)};
}
SAMEBITS_SHARED Interval operator/(Interval a, double positive) {
  return {__ddiv_rd(a.least, positive), __ddiv_ru(a.most, positive)};
}
#else
// The CPU has no loops for brackets, so it never calls these.
Interval operator+(Interval a, Interval b);
Interval operator/(Interval a, double positive);
#endif

/// Bounds on a sum of terms of the type T.
template <class T>
struct Bounds;

template <>
struct Bounds<float> {
  Interval sum;

  static SAMEBITS_SHARED Bounds of(float x) { return {{x, x}}; }
  SAMEBITS_SHARED Bounds operator+(Bounds other) const { return {sum + other.sum}; }
  SAMEBITS_SHARED Interval results(const Settings& how) const {
    return how.result == Result::mean ? sum / static_cast<double>(how.count) : sum;
  }
};

/// A double has no bits to spare, so this bounds only what the running sum has lost.
template <>
struct Bounds<double> {
  double sum;
  Interval lost;

  static SAMEBITS_SHARED Bounds of(double x) { return {x, {}}; }
  SAMEBITS_SHARED Bounds operator+(Bounds other) const {
    const auto [high, low] = exact::two_sum(sum, other.sum);
    return {high, lost + other.lost + Interval{low, low}};
  }
  SAMEBITS_SHARED Interval results(const Settings& how) const {
    if (how.result != Result::mean) return {sum + lost.least, sum + lost.most};
    const auto count = static_cast<double>(how.count);
    return {exact::rounded_quotient<double>(sum, lost.least, count),
            exact::rounded_quotient<double>(sum, lost.most, count)};
  }
};

template <class T>
struct Bracket : Defaults {
  using Value = T;
  using State = Bounds<T>;
  using Outputs = OutputsOf<T>;
  using Combiner = Bracket;
  static constexpr bool any_order = true;
  static constexpr bool long_finish = true;
  static constexpr bool may_give_up = true;

  static SAMEBITS_SHARED State identity() { return {}; }
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) { return State::of(x); }
  static SAMEBITS_SHARED State join(State a, State b) { return a + b; }

  template <class Out>
  static SAMEBITS_SHARED Out finish(State bounds, const Settings& how) {
    return rounded<Out>(how.has_initial ? bounds + State::of(how.initial<T>()) : bounds, how);
  }

  template <class Out>
  static SAMEBITS_SHARED Out rounded(State bounds, const Settings& how) {
    const Interval results = bounds.results(how);
    const auto least = convert<T>(convert<Out>(results.least));
    if (least == convert<T>(convert<Out>(results.most))) return convert<Out>(least + 0);
    *how.gave_up = 1;
    return to_result<Out>(kNan<T>);
  }
};

template <class Real>
struct Bracket<Complex<Real>> : Defaults {
  using Value = Complex<Real>;
  struct State {
    Bounds<Real> re, im;
  };
  using Outputs = OutputsOf<Value>;
  using Combiner = Bracket;
  static constexpr bool any_order = true;
  static constexpr bool long_finish = true;
  static constexpr bool may_give_up = true;

  static SAMEBITS_SHARED State identity() { return {}; }
  static SAMEBITS_SHARED State load(Value x, const Settings& /*how*/) {
    return {Bounds<Real>::of(x.re), Bounds<Real>::of(x.im)};
  }
  static SAMEBITS_SHARED State join(State a, State b) { return {a.re + b.re, a.im + b.im}; }

  template <class Out>
  static SAMEBITS_SHARED Out finish(State bounds, const Settings& how) {
    if (how.has_initial) bounds = join(bounds, load(how.initial<Value>(), how));
    return {Bracket<Real>::template rounded<Real>(bounds.re, how),
            Bracket<Real>::template rounded<Real>(bounds.im, how)};
  }
};

}  // namespace samebits::detail
