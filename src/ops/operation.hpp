// What an operation is: one struct that both back ends compile. No kernel knows any by name.
#pragma once

#include <concepts>

#include "ops/convert.hpp"

namespace samebits::detail {

/// Which result `finish` computes from the final state.
enum class Result : std::uint8_t {
  value,  // the operation's own
  mean,
  any,
  all,
  lowest,
  position,
  root,        // a standard deviation instead of a variance
  peak,        // of logsumexp's inputs
  reciprocal,  // of logsumexp's scaled sum, or of a root mean square
  logarithm,   // of logsumexp's scaled sum
  total,       // logsumexp's scaled sum itself, which only the exact order gives
};

/// What an operation learns at run time.
struct Settings {
  int64_t count;
  double parameter;  // a correction, an order or an epsilon
  // Extrema and bitwise operations see `(x & ~cleared) ^ flipped`. So one kernel serves both
  // minimum and maximum, or both "and" and "or".
  uint64_t cleared;
  uint64_t flipped;
  Result result;
  bool signed_input;
  bool has_initial = false;
  uint64_t initial_bits[2] = {};
  uint32_t* gave_up = nullptr;  // set by an operation that `may_give_up`, if it does

  /// The accumulator value that joins a sum, a product or an extremum last. It is 0 by default.
  template <class T>
  SAMEBITS_SHARED T initial() const {
    T value;
    memcpy(&value, initial_bits, sizeof value);
    return value;
  }
};

/// The traits of an operation. It inherits these, and redefines those that differ.
struct Defaults {
  /// join(a, b) and join(b, a) give the same result, which saves a select in each shuffle.
  static constexpr bool commutative = true;
  /// Every order gives the same result, so the planner may read the inputs in memory order.
  static constexpr bool any_order = false;
  /// Order::inner_tree applies, and differs from the tree.
  static constexpr bool chains = false;
  /// One state can give two results.
  static constexpr bool paired = false;
  /// `finish` is too long to inline for each output of a pack.
  static constexpr bool long_finish = false;
  /// The result is one of the inputs, chosen by rank.
  static constexpr bool ranks = false;
  /// A result of NaN means that a later pass must compute it.
  static constexpr bool may_give_up = false;
};

template <class Op>
concept Operation = requires(typename Op::Value value, typename Op::State state, Settings how) {
  requires std::derived_from<Op, Defaults>;
  // Padding: joining it after a state must not change the result's bits.
  { Op::identity() } -> std::same_as<typename Op::State>;
  { Op::load(value, how) } -> std::same_as<typename Op::State>;
  { Op::join(state, state) } -> std::same_as<typename Op::State>;
  // The types for which `finish<Out>(state, Settings)` exists.
  typename Op::Outputs;
  // An operation with the same join and finish. Passes that read states use its kernels, so that
  // operations that differ only in `load` share them.
  requires std::same_as<typename Op::Combiner::State, typename Op::State>;
};

/// An operation whose state holds a position, such as argmax. `load` gives position 0, and
/// `moved(state, by)` adds `by` to it.
template <class Op>
concept Positional = requires(typename Op::State state) {
  Op::moved(state, int64_t{});
};

template <class Op>
SAMEBITS_SHARED typename Op::State moved(typename Op::State state, [[maybe_unused]] int64_t by) {
  if constexpr (Positional<Op>) state = Op::moved(state, by);
  return state;
}

/// Whether a state is a single word, so that under inner_tree one block can join states while the
/// others still publish them: see reduce/kernels/chain.cuh.
template <class Op>
inline constexpr bool kFollowable = (Op::chains && std::is_floating_point_v<typename Op::State>);

using Accumulators = Types<float, double, uint64_t, Complex64, Complex128>;

// Integer results are written as the unsigned type of their width.
template <class Value, class... ExtraForIntegers>
using OutputsOf = std::conditional_t<
    std::is_integral_v<Value>,
    Types<uint64_t, uint32_t, std::uint16_t, std::uint8_t, Bool, ExtraForIntegers...>,
    std::conditional_t<std::is_same_v<Value, float>, Types<float, BFloat16, Half>, Types<Value>>>;

}  // namespace samebits::detail
