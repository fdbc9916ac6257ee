// Counts of what is not zero, and bitwise operations.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

/// count_nonzero, any, all, and the norm of order 0.
template <class T>
struct Count : Defaults {
  using Value = T;
  using State = uint64_t;
  using Outputs =
      std::conditional_t<std::is_same_v<T, float>, Types<Bool, uint64_t, float, BFloat16, Half>,
                         Types<Bool, uint64_t, double>>;
  using Combiner = Count;
  static constexpr bool any_order = true;

  static SAMEBITS_SHARED State identity() { return 0; }
  static SAMEBITS_SHARED State load(T x, const Settings& /*how*/) { return x != 0; }
  static SAMEBITS_SHARED State join(State a, State b) { return a + b; }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State count, const Settings& how) {
    if constexpr (std::is_same_v<Out, Bool>) {
      return {how.result == Result::all ? count == static_cast<State>(how.count) : count > 0};
    } else {
      return convert<Out>(count);
    }
  }
};

/// An "and" is the "or" of flipped bits, flipped back.
template <bool Exclusive>
struct Bitwise : Defaults {
  using Value = uint64_t;
  using State = uint64_t;
  using Outputs = OutputsOf<uint64_t>;
  using Combiner = Bitwise;
  static constexpr bool any_order = true;

  static SAMEBITS_SHARED State identity() { return 0; }
  static SAMEBITS_SHARED State load(Value x, const Settings& how) {
    return Exclusive ? x : x ^ how.flipped;
  }
  static SAMEBITS_SHARED State join(State a, State b) { return Exclusive ? a ^ b : a | b; }
  template <class Out>
  static SAMEBITS_SHARED Out finish(State bits, const Settings& how) {
    return to_result<Out>(bits ^ how.flipped);
  }
};

}  // namespace samebits::detail
