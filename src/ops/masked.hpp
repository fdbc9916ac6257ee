// Any operation, over the inputs that a mask selects. The others keep their places in the tree.
#pragma once

#include "ops/operation.hpp"

namespace samebits::detail {

/// An input and its entry of the mask, which is 0 or 1.
template <class T>
struct Selected {
  T value;
  BitsOf<T> chosen;
};

template <class Inner>
struct CountedState {
  Inner inner;  // unspecified if the count is 0
  uint64_t count;
};

/// Counts the selected inputs beside the operation's state. A mean divides by that count. It also
/// marks empty subtrees, which a join must skip: an identity is only guaranteed to be harmless on
/// the right, and a mask can put one on the left.
template <class Op>
struct Masked : Defaults {
  using Value = Selected<typename Op::Value>;
  using State = CountedState<typename Op::State>;
  using Outputs = typename Op::Outputs;
  using Combiner = Masked<typename Op::Combiner>;
  static constexpr bool commutative = Op::commutative;
  static constexpr bool any_order = Op::any_order;
  static constexpr bool chains = Op::chains;
  static constexpr bool paired = Op::paired;
  static constexpr bool long_finish = true;

  static SAMEBITS_SHARED State identity() { return {Op::identity(), 0}; }
  static SAMEBITS_SHARED State load(Value x, const Settings& how) {
    return {Op::load(x.value, how), x.chosen};
  }
  static SAMEBITS_SHARED State moved(State state, int64_t by) requires Positional<Op> {
    return {Op::moved(state.inner, by), state.count};
  }
  static SAMEBITS_SHARED State join(State a, State b) {
    const auto both = join_inner(a.inner, b.inner);
    return {choose(b.count == 0, a.inner, choose(a.count == 0, b.inner, both)), a.count + b.count};
  }

  template <class Out>
  static SAMEBITS_SHARED Out finish(State state, Settings how) {
    how.count = static_cast<int64_t>(state.count);
    if constexpr (Op::ranks && (std::is_integral_v<Out> || std::is_same_v<Out, Bool>)) {
      if (state.count == 0 && !how.has_initial) return empty_integer_result<Out>(how);
    }
    return Op::template finish<Out>(choose(state.count == 0, empty_state(how), state.inner), how);
  }

 private:
  using Inner = typename Op::State;

  static SAMEBITS_SHARED Inner empty_state(const Settings& how) {
    if constexpr (requires { Op::empty_state(how); }) {
      return Op::empty_state(how);
    } else {
      return Op::identity();
    }
  }

  static SAMEBITS_SHARED Inner join_inner(Inner a, Inner b) {
    if constexpr (requires { Op::template join<false>(a, b); }) {
      return Op::template join<false>(a, b);
    } else {
      return Op::join(a, b);
    }
  }

  static SAMEBITS_SHARED Inner choose(bool condition, Inner a, Inner b) {
    if constexpr (std::is_arithmetic_v<Inner>) {
      return pick(condition, a, b);
    } else {
      return condition ? a : b;
    }
  }

  // The result when the mask selects nothing. A position is then -1. An extremum is its identity,
  // which is one end of the 64-bit range, and whose top bits are the same end of a narrower type's.
  template <class Out>
  static SAMEBITS_SHARED Out empty_integer_result(const Settings& how) {
    if (how.result == Result::position) return convert<Out>(~uint64_t{0});
    if constexpr (std::is_integral_v<typename Op::Value>) {
      return convert<Out>(Op::template finish<uint64_t>(Op::identity(), how) >>
                          (64 - 8 * sizeof(Out)));
    } else {
      return Out{};
    }
  }
};

}  // namespace samebits::detail
