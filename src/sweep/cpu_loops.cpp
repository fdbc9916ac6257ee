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

// Whether loops get code of their own for whole steps. For all, the build would take twice as long.
#if defined(SAMEBITS_HIGHWAY) && (HWY_TARGET <= HWY_AVX2 || HWY_ARCH_ARM_A64)
template <class T>
constexpr bool kTuned = std::is_same_v<T, float>;
#else
template <class T>
constexpr bool kTuned = false;
#endif

// N arrays, seen as one array of Numbers.
template <class T, int N>
struct Arrays {
  T* at[N > 0 ? N : 1];

  Arrays() = default;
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

// One line of each of N operands.
template <class T, int N>
struct Line {
  Arrays<T, N> start;
  int64_t moves[N > 0 ? N : 1];  // all ones, or 0 for a uniform line

  SAMEBITS_SHARED Line(const Lines* lines, int64_t line) {
    for (int k = 0; k < N; ++k) {
      start.at[k] = reinterpret_cast<T*>(lines[k].data + line * lines[k].pitch);
      moves[k] = lines[k].uniform ? 0 : -1;
    }
  }
  /// Holds a step of values.
  SAMEBITS_SHARED Arrays<T, N> from(int64_t first) const {
    Arrays<T, N> step;
    for (int k = 0; k < N; ++k) step.at[k] = start.at[k] + (first & moves[k]);
    return step;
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

  static void load(const Lines* inputs, int lines, int count, int pitch, const Planes& planes) {
    const Planes to = planes;
    for (int line = 0; line < lines; ++line) {
      const Line<T, Formula::kInputs> in(inputs, line);
      const bool whole_steps = kTuned<T> && count >= kSweepStep;
      // The last step overlaps the one before it, which is faster than a scalar tail.
      for (int done = 0; whole_steps && done < count; done += kSweepStep) {
        const int first = std::min(done, count - kSweepStep);
        load_lanes(in.from(first), kSweepStep, States<State>(to + (line * pitch + first)));
      }
      for (int first = 0; !whole_steps && first < count; first += kSweepStep) {
        load_lanes(in.from(first), std::min(count - first, kSweepStep),
                   States<State>(to + (line * pitch + first)));
      }
      if (count < pitch) Joins::pad(to + (line * pitch + count), pitch - count);
    }
  }

  static void load_quads(const Lines* inputs, int lines, int count, int pitch,
                         const Planes& planes) {
    const Planes to = planes;
    for (int line = 0; line < lines; ++line) {
      const Line<T, Formula::kInputs> in(inputs, line);
      for (int first = 0; first < count; first += kQuadStep) {
        // The compiler keeps these in registers, as far as it has them.
        alignas(64) char memory[3][kSweepStep * sizeof(State)];
        const States<State> left({memory[0], kSweepStep}), right({memory[1], kSweepStep});
        const Planes pairs{memory[2], kSweepStep};
        load_lanes(in.from(first), kSweepStep, left);
        join_granule(left, States<State>(pairs));
        load_lanes(in.from(first + kSweepStep), kSweepStep, right);
        join_granule(right, States<State>(pairs + kGranule));
        join_granule(States<State>(pairs), States<State>(to + (line * pitch + first) / 4));
      }
      if (count < pitch) Joins::pad(to + (line * pitch + count) / 4, (pitch - count) / 4);
    }
  }

  static void finish(const Planes& planes, const Lines* row_inputs, int count,
                     const RowConstants& given, const Lines* to) {
    const RowConstants constants = given;
    for (int first = 0; first < count; first += kSweepStep) {
      const States<State> states(planes + first);
      const auto row = Line<T, Formula::kRowInputs>(row_inputs, 0).from(first);
      const auto results = Line<T, Formula::kResults>(to, 0).from(first);
      const int64_t lanes = std::min(count - first, kSweepStep);
      SAMEBITS_LANES
      for (int64_t i = 0; i < lanes; ++i) {
        auto finished = finish_row<Formula>(states[i], row[i], constants);
        for (T& result : finished.at) result = to_result<T>(result);
        results.set(i, finished);
      }
    }
  }

  static SAMEBITS_SHARED void load_lanes(const Arrays<T, Formula::kInputs>& in, int64_t count,
                                         const States<State>& states) {
    SAMEBITS_UNROLLED_LANES
    for (int64_t i = 0; i < count; ++i) states.set(i, Formula::load(in[i]));
  }
  static SAMEBITS_SHARED void join_granule(const States<State>& from, const States<State>& to) {
    SAMEBITS_LANES
    for (int64_t i = 0; i < kGranule; ++i) to.set(i, Formula::join(from[2 * i], from[2 * i + 1]));
  }
};

template <class Formula, class T>
SAMEBITS_SHARED void apply_lanes(const Arrays<T, Formula::kInputs>& in, int64_t count, T* results) {
  SAMEBITS_UNROLLED_LANES
  for (int64_t i = 0; i < count; ++i) results[i] = to_result<T>(Formula::apply(in[i]));
}

template <class Formula, class T>
void apply(const Lines* inputs, int lines, int count, Lines out) {
  for (int line = 0; line < lines; ++line) {
    const Line<T, Formula::kInputs> in(inputs, line);
    auto* results = reinterpret_cast<T*>(out.data + line * out.pitch);
    if (!kTuned<T> || count < kSweepStep) {
      for (int first = 0; first < count; first += kSweepStep)
        apply_lanes<Formula>(in.from(first), std::min(count - first, kSweepStep), results + first);
      continue;
    }
    // The last step may overlap the one before it. It is computed first and stored last, since the
    // results may replace an input.
    T last[kSweepStep];
    for (int first = -kSweepStep; first < count - kSweepStep; first += kSweepStep) {
      apply_lanes<Formula>(in.from(first < 0 ? count - kSweepStep : first), kSweepStep,
                           first < 0 ? last : results + first);
    }
    std::memcpy(results + count - kSweepStep, last, sizeof last);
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
void fill(const char* from, int64_t stride, int lines, int count, char* to) {
  auto* copies = reinterpret_cast<T*>(to);
  for (int line = 0; line < lines; ++line, copies += count) {
    const T value = *reinterpret_cast<const T*>(from + line * stride);
    count == kSweepStep ? std::fill_n(copies, kSweepStep, value)
                        : std::fill_n(copies, count, value);
  }
}

// The formulas of the norms and of softmax's gradient, whose cost is mostly that of moving states.
template <class Formula, class T>
constexpr bool kLoadsQuads = kTuned<T> && (std::is_same_v<Formula, RowStatistics> ||
                                           std::is_same_v<Formula, NormGradientSums> ||
                                           std::is_same_v<Formula, RmsGradientSums> ||
                                           std::is_same_v<Formula, ExpectedGradient<true>> ||
                                           std::is_same_v<Formula, ExpectedGradient<false>>);

using Reals = Types<float, double>;

RowLoops row_loops(int formula, DType accumulator) {
  RowLoops loops{};
  visit_type(Reals{}, accumulator, [&]<class T>(T) {
    visit_formula(RowFormulas{}, formula, [&]<class Formula>(Formula) {
      using Fold = Folding<Formula, T>;
      using Joins = typename Fold::Joins;
      using State = typename Fold::State;
      loops = {State::kCount, sizeof(typename State::Number),
               Fold::load,    nullptr,
               Joins::pad,    Joins::halve,
               Joins::join,   Fold::finish};
      if constexpr (kLoadsQuads<Formula, T>) loops.load_quads = Fold::load_quads;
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
