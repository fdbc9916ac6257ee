// What the formulas of a sweep look like. docs/layer-formulas.md fixes their arithmetic.
//
// A row formula turns each row into a few results. It has
//   State<T>                              a few numbers, which `join` and `identity` work on
//   load(kInputs values)                  the state of one position
//   finish(state, kRowInputs values, RowConstants)   kResults values
// An element formula has `apply(kInputs values)`, which gives one element of the output.
//
// T is the accumulator. Formulas choose with `pick`, so that a CPU runs them as vector code.
#pragma once

#include "ops/convert.hpp"
#include "ops/elementary.hpp"

namespace samebits::detail {

template <class T, int N>
struct Numbers {
  using Number = T;
  static constexpr int kCount = N;
  T at[N > 0 ? N : 1];
};

/// What `finish` needs in full precision.
struct RowConstants {
  double count;  // of the positions in a row
  double eps;
  double momentum;
};

/// The base of row formulas whose state is a set of sums.
struct Summing {
  static constexpr int kRowInputs = 0;

  template <class State>
  static SAMEBITS_SHARED State identity() {
    return {};
  }
  template <class T, int N>
  static SAMEBITS_SHARED Numbers<T, N> join(Numbers<T, N> a, Numbers<T, N> b) {
    for (int i = 0; i < N; ++i) a.at[i] += b.at[i];
    return a;
  }
};

/// Adds +0.0 to the last state first, so that padding cannot show in the sign of a zero.
template <class Formula, class State, class T, int N>
SAMEBITS_SHARED Numbers<T, Formula::kResults> finish_row(State state, const Numbers<T, N>& row,
                                                         const RowConstants& constants) {
  for (auto& number : state.at) number += 0;
  return Formula::finish(state, row, constants);
}

/// The sum of an element formula's values, over a divisor.
template <class Element>
struct Total : Summing {
  static constexpr int kInputs = Element::kInputs, kRowInputs = 1, kResults = 1;
  template <class T>
  using State = Numbers<T, 1>;

  template <class T>
  static SAMEBITS_SHARED State<T> load(const Numbers<T, kInputs>& in) {
    return {Element::apply(in)};
  }
  template <class T>
  static SAMEBITS_SHARED Numbers<T, 1> finish(State<T> sum, const Numbers<T, 1>& divisor,
                                              const RowConstants& /*constants*/) {
    return {sum.at[0] / divisor.at[0]};
  }
};

struct Copy {
  static constexpr int kInputs = 1;
  template <class T>
  static SAMEBITS_SHARED T apply(const Numbers<T, 1>& in) {
    return in.at[0];
  }
};

}  // namespace samebits::detail
