// The CPU's folding loops, compiled once for each instruction set. They call the same operation
// structs as the GPU's kernels, one lane at a time, and the compiler vectorises them.
// SAMEBITS_LOOP_UNIT selects the operations that this translation unit compiles.
#include <array>

#include "ops/cpu/planes.hpp"
#include "ops/cpu/unzip.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif
#ifndef SAMEBITS_LOOP_UNIT
#define SAMEBITS_LOOP_UNIT 0
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr int kLine = 64;

template <int Bytes>
SAMEBITS_SHARED void prefetch(const char* at) {
  for (int line = 0; line < Bytes; line += kLine) __builtin_prefetch(at + line, 0, 2);
}

#if defined(SAMEBITS_HIGHWAY) && HWY_TARGET == HWY_AVX2
constexpr bool kIsAvx2 = true;
#else
constexpr bool kIsAvx2 = false;
#endif
// Whether to separate neighbours with unzip.hpp. For doubles the compiler's own shuffles are
// faster.
template <class T>
constexpr bool kUnzips = kIsAvx2 && !std::is_same_v<T, double>;

template <class Op>
struct Loops {
  using State = typename Op::State;
  using Value = typename Op::Value;

  // The tree over N inputs. `inputs` gives the `value` and the position (`place`) of each, and says
  // whether it `counts` or is padding. Only a Masked fold checks for padding.
  template <int N, bool Masked, int First = 0, class Inputs>
  static SAMEBITS_SHARED State fold(const Inputs& inputs, const Settings& how) {
    if constexpr (N > 1) {
      return Op::join(fold<N / 2, Masked, First>(inputs, how),
                      fold<N / 2, Masked, First + N / 2>(inputs, how));
    } else {
      const State state = moved<Op>(Op::load(inputs.value(First), how), inputs.place(First));
      if constexpr (Positional<Op>) {
        return pick_state(!Masked || inputs.counts(First), state, Op::identity());
      } else {
        return !Masked || inputs.counts(First) ? state : Op::identity();
      }
    }
  }

  // Values `Pitch` apart in one run.
  template <int Pitch>
  struct StridedInputs {
    const char* values;
    int first;
    int count;
    uint32_t position;

    SAMEBITS_SHARED Value value(int i) const {
      return value_at<Value>(values, int64_t{first} + i * Pitch);
    }
    SAMEBITS_SHARED uint32_t place(int i) const { return position + first + i * Pitch; }
    SAMEBITS_SHARED bool counts(int i) const { return first + i * Pitch < count; }
  };

  // A pair of neighbours that have been unzipped.
  struct UnzippedInputs : StridedInputs<1> {
    int lane;

    SAMEBITS_SHARED Value value(int i) const {
      return value_at<Value>(this->values, lane + i * kGranule);
    }
  };

  // One lane of a strip.
  struct StripInputs {
    const std::array<const char*, kStripRows>& rows;
    const std::array<int, kStripRows>& live_lanes;
    int lane;

    SAMEBITS_SHARED Value value(int i) const { return value_at<Value>(rows[i], lane); }
    SAMEBITS_SHARED uint32_t place(int i) const { return i; }
    SAMEBITS_SHARED bool counts(int i) const { return lane < live_lanes[i]; }
  };

  // Joins neighbouring values in pairs, into the `Lanes` states from number `first` on.
  template <int Lanes, bool Masked>
  static SAMEBITS_SHARED void join_pairs(const char* values, int first, int count, uint32_t start,
                                         const Planes& to, const Settings& how) {
    if constexpr (kUnzips<Value> && (sizeof(Value) == 4 || sizeof(Value) == 8)) {
      for (int done = first; done < first + Lanes; done += kGranule) {
        alignas(kLine) char apart[2 * kGranule * sizeof(Value)];
        unzip<sizeof(Value)>(values + 2 * done * sizeof(Value), apart);
        SAMEBITS_LANES
        for (int i = 0; i < kGranule; ++i)
          put(to, done + i,
              fold<2, Masked>(UnzippedInputs{{apart, 2 * (done + i), count, start}, i}, how));
      }
    } else {
      SAMEBITS_LANES
      for (int i = 0; i < Lanes; ++i)
        put(to, first + i,
            fold<2, Masked>(StridedInputs<1>{values, 2 * (first + i), count, start}, how));
    }
  }

  // Joins `count` values in pairs. Returns the number of states written, in whole granules.
  static SAMEBITS_SHARED int fold_pairs(const char* values, int count, uint32_t start,
                                        const char* ahead, const Planes& to, const Settings& how) {
    int done = 0;
    for (; 2 * (done + kGranule) <= count; done += kGranule) {
      prefetch<2 * kGranule * sizeof(Value)>(ahead + 2 * done * sizeof(Value));
      join_pairs<kGranule, false>(values, done, count, start, to, how);
    }
    if (2 * done >= count) return done;
    prefetch<2 * kGranule * sizeof(Value)>(ahead + 2 * done * sizeof(Value));
    join_pairs<kGranule, true>(values, done, count, start, to, how);
    return done + kGranule;
  }

  // Like fold_pairs, but folds kDeepLevels levels of the tree. The upper levels are computed
  // between the reads, so that prefetches are in flight meanwhile.
  static SAMEBITS_SHARED int fold_deeply(const char* values, int count, uint32_t start,
                                         const char* ahead, const Planes& to, const Settings& how) {
    constexpr int kStep = kGranule << kDeepLevels;
    alignas(kLine) char memory[2][kStep / 2 * sizeof(State)];
    const Planes pairs{memory[0], kStep / 2};
    const Planes fours{memory[1], kStep / 2};
    int made = 0;
    for (int done = 0; done < count; done += kStep, made += kGranule) {
      const int64_t offset = done * sizeof(Value);
      if (done + kStep <= count) {
        prefetch<kStep * sizeof(Value)>(ahead + offset);
        join_pairs<kStep / 2, false>(values + offset, 0, kStep, start + done, pairs, how);
      } else {
        const int used =
            fold_pairs(values + offset, count - done, start + done, ahead + offset, pairs, how);
        pad_granules(pairs + used, kStep / 2 - used);
      }
      halve_lanes(pairs, fours, 2 * kGranule);
      halve_lanes(fours, to + made, kGranule);
    }
    return made;
  }

  static SAMEBITS_SHARED void fold_in_any_order(const char* values, int count, const char* ahead,
                                                const Planes& to, const Settings& how) {
    constexpr int kStep = 8 * kGranule;

    pad_granules(to, kGranule);
    int done = 0;
    for (; done + kStep <= count; done += kStep) {
      prefetch<kStep * sizeof(Value)>(ahead + done * sizeof(Value));
      SAMEBITS_LANES
      for (int i = 0; i < kGranule; ++i) {
        put(to, i,
            Op::join(get<State>(to, i),
                     fold<8, false>(StridedInputs<kGranule>{values, done + i, count, 0}, how)));
      }
    }
    for (; done < count; done += 2 * kGranule) {
      prefetch<2 * kGranule * sizeof(Value)>(ahead + done * sizeof(Value));
      SAMEBITS_LANES
      for (int i = 0; i < kGranule; ++i) {
        put(to, i,
            Op::join(get<State>(to, i),
                     fold<2, true>(StridedInputs<kGranule>{values, done + i, count, 0}, how)));
      }
    }
  }

  // The arguments are copied to locals. Otherwise the compiler must assume that any store could
  // change them, and does not vectorise.
  static void fold_runs(const Runs& given, const Planes& planes, const Settings& settings) {
    const Runs runs = given;
    const Settings how = settings;
    Planes to = planes;
    for (int64_t run = 0; run < runs.runs; ++run, to.first += runs.states_per_run) {
      const char* values = runs.values + run * runs.stride;
      const char* ahead = runs.ahead + run * runs.stride;
      if constexpr (Op::any_order) {
        fold_in_any_order(values, runs.count, ahead, to, how);
      } else {
        const int made = runs.deep ? fold_deeply(values, runs.count, runs.position, ahead, to, how)
                                   : fold_pairs(values, runs.count, runs.position, ahead, to, how);
        pad_granules(to + made, runs.states_per_run - made);
      }
    }
  }

  static SAMEBITS_SHARED void halve_lanes(Planes from, Planes to, int64_t lanes) {
    if constexpr (kUnzips<State>) {
      for (int64_t done = 0; done < lanes; done += kGranule) {
        alignas(kLine) char memory[2 * kGranule * sizeof(State)];
        unzip_states<State>(from + 2 * done, memory);
        const Planes apart{memory, 2 * kGranule};
        SAMEBITS_LANES
        for (int i = 0; i < kGranule; ++i)
          put(to, done + i, Op::join(get<State>(apart, i), get<State>(apart, kGranule + i)));
      }
    } else {
      SAMEBITS_LANES
      for (int64_t i = 0; i < lanes; ++i)
        put(to, i, Op::join(get<State>(from, 2 * i), get<State>(from, 2 * i + 1)));
    }
  }

  static void halve(const Planes& from, const Planes& to, int count) {
    halve_lanes(from, to, whole_granules(count));
  }

  template <bool Masked>
  static SAMEBITS_SHARED void fold_rows(const char* const* values, int live, int lanes,
                                        int64_t ahead, Planes to, const Settings& how) {
    std::array<const char*, kStripRows> rows;
    // A test against the lane becomes a vector mask, where `i < live` would become a branch.
    std::array<int, kStripRows> live_lanes;
    for (int i = 0; i < kStripRows; ++i) {
      rows[i] = values[i];
      live_lanes[i] = i < live ? lanes : 0;
    }
    for (int done = 0; done < lanes; done += kGranule) {
      for (const char* row : rows)
        prefetch<kGranule * sizeof(Value)>(row + ahead + done * sizeof(Value));
      SAMEBITS_LANES
      for (int i = 0; i < kGranule; ++i)
        put(to, done + i, fold<kStripRows, Masked>(StripInputs{rows, live_lanes, done + i}, how));
    }
  }

  static void fold_strip(const char* const* values, int live, int lanes, int64_t position,
                         int64_t ahead, const Planes& to, const Settings& settings) {
    const Settings how = settings;
    live == kStripRows ? fold_rows<false>(values, live, lanes, ahead, to, how)
                       : fold_rows<true>(values, live, lanes, ahead, to, how);
    if (Positional<Op>) copy(to, to, lanes, position);
  }

  static void join(const Planes& given_left, const Planes& given_right, int count) {
    const Planes left = given_left;
    const Planes right = given_right;
    const int64_t lanes = whole_granules(count);
    SAMEBITS_LANES
    for (int64_t i = 0; i < lanes; ++i)
      put(left, i, Op::join(get<State>(left, i), get<State>(right, i)));
  }

  static SAMEBITS_SHARED void pad_granules(Planes to, int lanes) {
    for (int done = 0; done < lanes; done += kGranule) {
      SAMEBITS_LANES
      for (int i = 0; i < kGranule; ++i) put(to, done + i, Op::identity());
    }
  }

  static void pad(const Planes& to, int lanes) { pad_granules(to, lanes); }

  static void copy(const Planes& given_from, const Planes& given_to, int lanes, int64_t moved_by) {
    const Planes from = given_from;
    const Planes to = given_to;
    SAMEBITS_LANES
    for (int64_t i = 0; i < lanes; ++i) put(to, i, moved<Op>(get<State>(from, i), moved_by));
  }

  static void pack(const Planes& from, int lanes, int64_t moved_by, char* states, int64_t stride) {
    for (int i = 0; i < lanes; ++i)
      *reinterpret_cast<State*>(states + i * stride) = moved<Op>(get<State>(from, i), moved_by);
  }

  static void unpack(const char* states, int lanes, const Planes& to) {
    for (int i = 0; i < lanes; ++i) put(to, i, reinterpret_cast<const State*>(states)[i]);
  }

  template <class Out>
  static void finish_as(Planes from, int lanes, const Settings how, Out* results) {
    SAMEBITS_LANES
    for (int64_t i = 0; i < lanes; ++i) {
      results[i] = Op::template finish<Out>(get<State>(from, i), how);
    }
  }

  static void finish(const Planes& from, int lanes, DType written, const Settings& how,
                     char* results) {
    [&]<class... Outs>(Types<Outs...>) {
      ((written == kDTypeOf<Outs> ? finish_as(from, lanes, how, reinterpret_cast<Outs*>(results))
                                  : void()),
       ...);
    }(typename Op::Outputs{});
  }

  static const LoopTable* table() {
    static constexpr LoopTable kTable{sizeof(Value), sizeof(State), fold_runs, halve,
                                      fold_strip,    join,          pad,       copy,
                                      pack,          unpack,        finish};
    return &kTable;
  }
};

#if defined(SAMEBITS_HIGHWAY) && (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)
// x86 sets a sticky flag when an operand is subnormal, and each call starts with it cleared. Once
// it is set, the thread switches to the guarded loops, which are slower in general but do not stall
// on subnormals.
template <auto Usual, auto Guarded, class... Arguments>
void guarded_after_subnormals(Arguments... arguments) {
  (_mm_getcsr() & _MM_EXCEPT_DENORM) != 0 ? Guarded(arguments...) : Usual(arguments...);
}

template <class Op>
requires(!std::is_same_v<Op, typename Op::ForSubnormals>) const LoopTable* loops_of(Op /*op*/) {
  using Usual = Loops<Op>;
  using Guarded = Loops<typename Op::ForSubnormals>;
  static const LoopTable loops = [] {
    LoopTable both = *Usual::table();
    both.fold_runs = guarded_after_subnormals<Usual::fold_runs, Guarded::fold_runs>;
    both.halve = guarded_after_subnormals<Usual::halve, Guarded::halve>;
    both.fold_strip = guarded_after_subnormals<Usual::fold_strip, Guarded::fold_strip>;
    both.join = guarded_after_subnormals<Usual::join, Guarded::join>;
    return both;
  }();
  return &loops;
}
#endif

template <class Op>
const LoopTable* loops_of(Op /*op*/) {
  return Loops<Op>::table();
}

// Vector code for every masked operation would double the build, so only sums of reals get it.
template <class Op>
constexpr int kUnitOfMasked = std::is_same_v<Op, Sum<float>>    ? 1
                              : std::is_same_v<Op, Sum<double>> ? 2
                                                                : kMaskedUnit;

template <class... Entries>
const LoopTable* find_among(Types<Entries...> all, int operation) {
  const LoopTable* found = nullptr;
  const auto offer = [&]<class E, class Op = typename E::Op>(E) {
    constexpr int kIndex = index_in<E>(decltype(all){});
    constexpr int kUnit = E::cpu_loops == kRare ? kMaskedUnit : kIndex % kLoopUnits;
    if constexpr (E::cpu_loops != kGpuOnly && kUnit == SAMEBITS_LOOP_UNIT) {
      if (operation == kIndex) found = loops_of(Op{});
    }
    if constexpr (E::cpu_loops != kGpuOnly && kUnitOfMasked<Op> == SAMEBITS_LOOP_UNIT) {
      if (operation == kCatalogSize + kIndex) found = loops_of(Masked<Op>{});
    }
  };
  (offer(Entries{}), ...);
  return found;
}

const LoopTable* find(int operation) { return find_among(Catalog{}, operation); }

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

template <>
const LoopTable* find_loops<SAMEBITS_LOOP_UNIT>(int target, int operation) {
  const LoopTable* (*const versions[])(int) = SAMEBITS_VERSIONS(find);
  return versions[target] != nullptr ? versions[target](operation) : nullptr;
}

}  // namespace samebits::detail::cpu
#endif
