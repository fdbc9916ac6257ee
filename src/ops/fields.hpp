// Walks the numbers that a state is made of.
#pragma once

#include "ops/numbers.hpp"

namespace samebits::detail {

/// Converts to any type, so that trial initialisations can count the fields of a struct.
struct AnyField {
  template <class T>
  operator T() const;
};

/// Calls `visitor` on each number in a state.
template <class State, class Visitor>
SAMEBITS_SHARED constexpr void each_field(State& state, Visitor& visitor) {
  if constexpr (std::is_arithmetic_v<State>) {
    visitor(state);
  } else if constexpr (requires { State{AnyField{}, AnyField{}, AnyField{}}; }) {
    auto& [a, b, c] = state;
    each_field(a, visitor), each_field(b, visitor), each_field(c, visitor);
  } else if constexpr (requires { State{AnyField{}, AnyField{}}; }) {
    auto& [a, b] = state;
    each_field(a, visitor), each_field(b, visitor);
  } else {
    auto& [a] = state;
    each_field(a, visitor);
  }
}

struct FieldByteCounter {
  std::size_t bytes = 0;
  template <class Field>
  SAMEBITS_SHARED constexpr void operator()(Field& field) {
    bytes += sizeof field;
  }
};

template <class State>
inline constexpr bool kHasPadding = [] {
  State state{};
  FieldByteCounter counter;
  each_field(state, counter);
  return counter.bytes != sizeof state;
}();

}  // namespace samebits::detail
