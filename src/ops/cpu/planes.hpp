// Reads and writes states whose fields lie in separate arrays, as vector code wants them.
#pragma once

#include "ops/cpu/loops.hpp"
#include "ops/fields.hpp"

namespace samebits::detail::cpu {

/// A visitor for `each_field` that stores or loads one lane, stepping from plane to plane.
template <bool Writes>
struct FieldMover {
  char* plane;
  int64_t capacity;
  int64_t lane;

  template <class Field>
  SAMEBITS_SHARED void operator()(Field& field) {
    Field& stored = reinterpret_cast<Field*>(plane)[lane];
    Writes ? stored = field : field = stored;
    plane += capacity * sizeof(Field);
  }
};

template <class State>
SAMEBITS_SHARED State get(const Planes& from, int64_t lane) {
  State state;
  FieldMover<false> mover{from.base, from.capacity, from.first + lane};
  each_field(state, mover);
  return state;
}

template <class State>
SAMEBITS_SHARED void put(const Planes& to, int64_t lane, State state) {
  FieldMover<true> mover{to.base, to.capacity, to.first + lane};
  each_field(state, mover);
}

/// Reads `values[index]` field by field, since the compiler does not vectorise a copy of a struct.
template <class Value>
SAMEBITS_SHARED Value value_at(const char* values, int64_t index) {
  if constexpr (kIsComplex<Value>) {
    const auto* parts = reinterpret_cast<const decltype(Value::re)*>(values);
    return {parts[2 * index], parts[2 * index + 1]};
  } else if constexpr (requires { Value::chosen; }) {
    const Value& selected = reinterpret_cast<const Value*>(values)[index];
    return {selected.value, selected.chosen};
  } else {
    return reinterpret_cast<const Value*>(values)[index];
  }
}

}  // namespace samebits::detail::cpu
