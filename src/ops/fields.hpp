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

// A visitor that is run twice: first it records the fields of one state, and then it picks between
// those and the fields of another.
struct FieldPicker {
  bool keep;
  bool gathering = true;
  int field = 0;
  uint64_t others[8] = {};

  template <class Field>
  SAMEBITS_SHARED void operator()(Field& value) {
    uint64_t& other = others[field++];
    if (gathering) {
      other = bit_cast<BitsOf<Field>>(value);
    } else {
      value = pick(keep, value, bit_cast<Field>(static_cast<BitsOf<Field>>(other)));
    }
  }
};

/// `pick` for states.
template <class State>
SAMEBITS_SHARED State pick_state(bool keep, State state, State other) {
  FieldPicker picker{keep};
  each_field(other, picker);
  picker.gathering = false;
  picker.field = 0;
  each_field(state, picker);
  return state;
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
