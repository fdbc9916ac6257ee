// Compiles the loops of scans once for each instruction set.
#include "scan/cpu_loops.hpp"

#include "ops/cpu/planes.hpp"
#include "runtime/cpu/targets.hpp"

#ifdef SAMEBITS_HIGHWAY
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scan/cpu_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace samebits::detail::cpu::HWY_NAMESPACE {
namespace {

// The arguments are copied to locals. Otherwise the compiler must assume that any store could
// change them, and does not vectorise.
template <class Op>
struct Loops {
  using State = typename Op::State;
  using Value = typename Op::Value;

  static void load(const char* values, int count, const Settings& settings, const Planes& planes) {
    const Settings how = settings;
    const Planes to = planes;
    const int64_t lanes = whole_granules(count);
    SAMEBITS_LANES
    for (int64_t i = 0; i < lanes; ++i) put(to, i, Op::load(value_at<Value>(values, i), how));
  }

  template <int Lanes>
  static SAMEBITS_SHARED void prepend(State left, Planes right, int64_t first) {
    SAMEBITS_LANES
    for (int i = 0; i < Lanes; ++i)
      put(right, first + i, Op::join(left, get<State>(right, first + i)));
  }

  // Sklansky's network: at each level, the upper half of every aligned run joins the last state of
  // the lower half, which is that half's total.
  static void scan_run(const char* values, int count, const Settings& settings,
                       const Planes& planes) {
    const Settings how = settings;
    const Planes to = planes;
    const int64_t lanes = whole_granules(count);
    // The halves of the first two levels are too short for a vector, so each lane takes four
    // inputs.
    SAMEBITS_LANES
    for (int64_t group = 0; group < lanes / 4; ++group) {
      const auto input = [&](int i) __attribute__((always_inline)) {
        return Op::load(value_at<Value>(values, 4 * group + i), how);
      };
      const State first = input(0), pair = Op::join(first, input(1)), third = input(2);
      const State all = Op::join(pair, Op::join(third, input(3)));
      put(to, 4 * group, first);
      put(to, 4 * group + 1, pair);
      put(to, 4 * group + 2, Op::join(pair, third));
      put(to, 4 * group + 3, all);
    }
    for (int64_t upper = 4; upper < lanes; upper += 8)
      prepend<4>(get<State>(to, upper - 1), to, upper);
    for (int64_t upper = 8; upper < lanes; upper += 16)
      prepend<8>(get<State>(to, upper - 1), to, upper);
    for (int64_t half = kGranule; half < lanes; half *= 2) {
      for (int64_t upper = half; upper < lanes; upper += 2 * half) {
        const auto left = get<State>(to, upper - 1);
        for (int64_t i = upper; i < std::min(upper + half, lanes); i += kGranule)
          prepend<kGranule>(left, to, i);
      }
    }
  }

  static void prepend_one(const Planes& planes, const Planes& right_and_result, int count) {
    const auto left = get<State>(planes, 0);
    const Planes right = right_and_result;
    for (int i = 0; i < count; i += kGranule) prepend<kGranule>(left, right, i);
  }

  static void prepend_each(const Planes& planes, const Planes& right_and_result, int count) {
    const Planes left = planes, right = right_and_result;
    const int64_t lanes = whole_granules(count);
    SAMEBITS_LANES
    for (int64_t i = 0; i < lanes; ++i)
      put(right, i, Op::join(get<State>(left, i), get<State>(right, i)));
  }
};

template <class... Entries>
ScanLoops find_among(Types<Entries...> all, int operation) {
  ScanLoops found{};
  const auto offer = [&]<class E, class Own = Loops<typename E::Op>>(E) {
    if constexpr (E::family == Family::sum || E::family == Family::prod ||
                  E::family == Family::logsumexp || E::family == Family::lowest) {
      if (operation == index_in<E>(all))
        found = {Own::load, Own::scan_run, Own::prepend_one, Own::prepend_each};
    }
  };
  (offer(Entries{}), ...);
  return found;
}

ScanLoops find(int operation) { return find_among(Catalog{}, operation); }

}  // namespace
}  // namespace samebits::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace samebits::detail::cpu {

ScanLoops scan_loops_for(const OperationInfo& operation) {
  ScanLoops (*const versions[])(int) = SAMEBITS_VERSIONS(find);
  return versions[current_target()](operation.index);
}

}  // namespace samebits::detail::cpu
#endif
