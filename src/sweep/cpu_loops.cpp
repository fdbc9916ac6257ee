// The loops of the formulas, compiled once for each instruction set.
#include "sweep/cpu_loops.hpp"

#include "runtime/cpu/targets.hpp"
#include "sweep/problem.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sweep/cpu_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

// N arrays, seen as one array of Numbers.
template <class T, int N>
struct Arrays {
  T* at[N > 0 ? N : 1];

  SAMEBITS_SHARED Arrays(const Lines* lines, int64_t line) {
    for (int k = 0; k < N; ++k) at[k] = reinterpret_cast<T*>(lines[k].data + line * lines[k].pitch);
  }
  SAMEBITS_SHARED explicit Arrays(const Planes& planes) {
    for (int k = 0; k < N; ++k)
      at[k] = reinterpret_cast<T*>(planes.base) + k * planes.capacity + planes.first;
  }
  SAMEBITS_SHARED Numbers<T, N> operator[](int64_t i) const {
    return [&]<int... K>(std::integer_sequence<int, K...>) __attribute__((always_inline)) {
      return Numbers<T, N>{at[K][i]...};
    }
    (std::make_integer_sequence<int, N>{});
  }
  SAMEBITS_SHARED void set(int64_t i, const Numbers<T, N>& numbers) const {
    for (int k = 0; k < N; ++k) at[k][i] = numbers.at[k];
  }
};

template <class State>
using States = Arrays<typename State::Number, State::kCount>;

// Formulas that inherit their join share these loops.
template <class State, auto Join, auto Identity>
struct Joining {
  static void pad(const Planes& to, int count) {
    const States<State> states(to);
    SAMEBITS_LANES
    for (int64_t i = 0; i < count; ++i) states.set(i, Identity());
  }
  static void halve(const Planes& planes, int count) {
    const States<State> states(planes);
    const int64_t lanes = whole_granules(count);
    SAMEBITS_LANES
    for (int64_t i = 0; i < lanes; ++i) states.set(i, Join(states[2 * i], states[2 * i + 1]));
  }
  static void join(const Planes& left_planes, const Planes& right_planes, int count) {
    const States<State> left(left_planes);
    const States<State> right(right_planes);
    const int64_t lanes = whole_granules(count);
    SAMEBITS_LANES
    for (int64_t i = 0; i < lanes; ++i) left.set(i, Join(left[i], right[i]));
  }
};

template <class Formula, class T>
struct Folding {
  using State = typename Formula::template State<T>;
  using Joins = Joining<State, static_cast<State (*)(State, State)>(Formula::join),
                        Formula::template identity<State>>;

  static void load(const Lines* inputs, int lines, int count, int pitch, const Planes& to) {
    for (int line = 0; line < lines; ++line) {
      const Arrays<T, Formula::kInputs> in(inputs, line);
      const States<State> states(to + line * pitch);
      SAMEBITS_LANES
      for (int64_t i = 0; i < count; ++i) states.set(i, Formula::load(in[i]));
      if (count < pitch) Joins::pad(to + (line * pitch + count), pitch - count);
    }
  }
  static void finish(const Planes& planes, const Lines* row_inputs, int count,
                     const RowConstants& given, const Lines* to) {
    const RowConstants constants = given;
    const States<State> states(planes);
    const Arrays<T, Formula::kRowInputs> row(row_inputs, 0);
    const Arrays<T, Formula::kResults> results(to, 0);
    SAMEBITS_LANES
    for (int64_t i = 0; i < count; ++i) {
      auto finished = finish_row<Formula>(states[i], row[i], constants);
      for (T& result : finished.at) result = to_result<T>(result);
      results.set(i, finished);
    }
  }
};

template <class Formula, class T>
void apply(const Lines* inputs, int lines, int count, Lines out) {
  for (int line = 0; line < lines; ++line) {
    const Arrays<T, Formula::kInputs> in(inputs, line);
    auto* results = reinterpret_cast<T*>(out.data + line * out.pitch);
    SAMEBITS_LANES
    for (int64_t i = 0; i < count; ++i) results[i] = to_result<T>(Formula::apply(in[i]));
  }
}

template <class T, class Out>
void round_to(const char* from, int count, char* to) {
  using Stored = std::conditional_t<kIsHalf<Out>, std::uint16_t, Out>;
  const auto* values = reinterpret_cast<const T*>(from);
  auto* elements = reinterpret_cast<Stored*>(to);
  SAMEBITS_LANES
  for (int64_t i = 0; i < count; ++i) elements[i] = bit_cast<Stored>(to_result<Out>(values[i]));
}

template <class T>
void fill(const char* from, int count, char* to) {
  const T value = *reinterpret_cast<const T*>(from);
  auto* values = reinterpret_cast<T*>(to);
  SAMEBITS_LANES
  for (int64_t i = 0; i < count; ++i) values[i] = value;
}

using Reals = Types<float, double>;

RowLoops row_loops(int formula, DType accumulator) {
  RowLoops loops{};
  visit_type(Reals{}, accumulator, [&]<class T>(T) {
    visit_formula(RowFormulas{}, formula, [&]<class Formula>(Formula) {
      using Fold = Folding<Formula, T>;
      using Joins = typename Fold::Joins;
      using State = typename Fold::State;
      loops = {State::kCount, sizeof(typename State::Number),
               Fold::load,    Joins::pad,
               Joins::halve,  Joins::join,
               Fold::finish};
    });
  });
  return loops;
}

ElementLoop element_loop(int formula, DType accumulator) {
  ElementLoop loop = nullptr;
  visit_type(Reals{}, accumulator, [&]<class T>(T) {
    visit_formula(ElementFormulas{}, formula,
                  [&]<class Formula>(Formula) { loop = apply<Formula, T>; });
  });
  return loop;
}

Rounder rounder(DType accumulator, DType written) {
  Rounder loop = nullptr;
  visit_type(Reals{}, accumulator, [&]<class T>(T) {
    visit_type(Types<Half, BFloat16, float, double>{}, written,
               [&]<class Out>(Out) { loop = round_to<T, Out>; });
  });
  return loop;
}

Filler filler(DType accumulator) {
  return accumulator == DType::float32 ? fill<float> : fill<double>;
}

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

RowLoops row_loops_for(int formula, DType accumulator) {
  RowLoops (*const versions[])(int, DType) = SAMEBITS_VERSIONS(row_loops);
  return versions[current_target()](formula, accumulator);
}

ElementLoop element_loop_for(int formula, DType accumulator) {
  ElementLoop (*const versions[])(int, DType) = SAMEBITS_VERSIONS(element_loop);
  return versions[current_target()](formula, accumulator);
}

Rounder rounder_for(DType accumulator, DType written) {
  Rounder (*const versions[])(DType, DType) = SAMEBITS_VERSIONS(rounder);
  return versions[current_target()](accumulator, written);
}

Filler filler_for(DType accumulator) {
  Filler (*const versions[])(DType) = SAMEBITS_VERSIONS(filler);
  return versions[current_target()](accumulator);
}

}  // namespace samebits::detail::cpu
#endif
