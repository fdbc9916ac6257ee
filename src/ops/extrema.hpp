// Extrema and their positions. Inputs are XORed with `Settings::flipped`, which can reverse their
// order or make signed integers compare as unsigned. So one operation serves both minimum and
// maximum, of either signedness.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

template <class T>
SAMEBITS_SHARED T flip(T x, const Settings& how) {
  return bit_cast<T>(bit_cast<BitsOf<T>>(x) ^ static_cast<BitsOf<T>>(how.flipped));
}

/// The value that loses to all others in a maximum, or in a minimum.
template <bool Max, class T>
SAMEBITS_SHARED T extremum_identity() {
  if constexpr (std::is_integral_v<T>) {
    return Max ? T{0} : ~T{0};
  } else {
    return Max ? -kInfinity<T> : kInfinity<T>;
  }
}

/// amin, amax and, with the sign bit cleared, the norms of infinite order. All are computed as a
/// minimum, which takes a CPU fewer instructions than a maximum. Where NaN is skipped, it is the
/// identity.
template <class T, bool SkipsNan = false>
struct Lowest : Defaults {
  using Value = T;
  using State = T;
  using Outputs = OutputsOf<T>;
  using Combiner = Lowest;
  static constexpr bool any_order = true;
  static constexpr bool ranks = true;

  static SAMEBITS_SHARED T identity() { return SkipsNan ? kNan<T> : extremum_identity<false, T>(); }
  static SAMEBITS_SHARED T load(T x, const Settings& how) {
    return flip(bit_cast<T>(bit_cast<BitsOf<T>>(x) & static_cast<BitsOf<T>>(~how.cleared)), how);
  }
  /// For a mask that selects nothing. The largest of no magnitudes is 0, and not -inf.
  static SAMEBITS_SHARED T empty_state(const Settings& how) {
    return how.cleared != 0 && how.flipped != 0 ? load(0, how) : identity();
  }
  static SAMEBITS_SHARED T join(T a, T b) {
    if constexpr (!SkipsNan) return extremum<false>(a, b);
    const T lower = pick(is_nan(a) | (b < a), b, a);
    // Of two equal values, this keeps the sign of a -0.0.
    return bit_cast<T>(bit_cast<BitsOf<T>>(lower) | bit_cast<BitsOf<T>>(pick(a == b, b, 0)));
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(T lowest, const Settings& how) {
    if (how.has_initial) lowest = join(load(how.initial<T>(), how), lowest);
    return to_result<Out>(flip(lowest, how));
  }
};

/// aminmax.
template <class T>
struct Range : Defaults {
  using Value = T;
  struct State {
    T low, high;
  };
  using Outputs = OutputsOf<T>;
  using Combiner = Range;
  static constexpr bool any_order = true;
  static constexpr bool paired = true;
  static constexpr bool ranks = true;

  static SAMEBITS_SHARED State identity() {
    return {extremum_identity<false, T>(), extremum_identity<true, T>()};
  }
  static SAMEBITS_SHARED State load(T x, const Settings& how) {
    return {ranked(x, how), ranked(x, how)};
  }
  static SAMEBITS_SHARED State join(State a, State b) {
    return {extremum<false>(a.low, b.low), extremum<true>(a.high, b.high)};
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State range, const Settings& how) {
    return to_result<Out>(ranked(how.result == Result::lowest ? range.low : range.high, how));
  }

 private:
  static SAMEBITS_SHARED T ranked(T x, const Settings& how) {
    return std::is_integral_v<T> ? flip(x, how) : x;
  }
};

/// The first NaN, or else the first of the highest values, with its position. -0.0 equals +0.0
/// here. Where NaN is skipped, it loses to every number, and its position is -1.
template <class T, bool SkipsNan = false>
struct FirstHighest : Defaults {
  using Value = T;
  // The position is two 32-bit words, so that the state of a float takes 12 bytes and not 16.
  struct State {
    T value;
    uint32_t low, high;
  };
  using Outputs = std::conditional_t<
      std::is_same_v<T, float>, Types<uint64_t, float, BFloat16, Half>,
      std::conditional_t<std::is_integral_v<T>, OutputsOf<T>, Types<uint64_t, T>>>;
  using Combiner = FirstHighest;
  static constexpr bool commutative = false;
  static constexpr bool paired = true;
  static constexpr bool ranks = true;

  static SAMEBITS_SHARED State identity() {
    return {SkipsNan ? kNan<T> : extremum_identity<true, T>(), 0, 0};
  }
  static SAMEBITS_SHARED State load(T x, const Settings& how) { return {flip(x, how), 0, 0}; }
  static SAMEBITS_SHARED State moved(State state, int64_t by) {
    const uint64_t position = position_of(state) + by;
    return {state.value, static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32)};
  }
  static SAMEBITS_SHARED State join(State a, State b) {
    const bool first = (b.value <= a.value) | is_nan(SkipsNan ? b.value : a.value);
    return {pick(first, a.value, b.value), pick(first, a.low, b.low), pick(first, a.high, b.high)};
  }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State best, const Settings& how) {
    if constexpr (std::is_same_v<Out, uint64_t>) {
      if (how.result == Result::position)
        return SkipsNan && is_nan(best.value) ? ~uint64_t{0} : position_of(best);
    }
    return to_result<Out>(flip(best.value, how));
  }

 private:
  static SAMEBITS_SHARED uint64_t position_of(State state) {
    return uint64_t{state.high} << 32 | state.low;
  }
};

}  // namespace samebits::detail
