// The forward pass. A block holds queries, and streams keys and values.
#pragma once

#include "attention/kernels/held_queries.cuh"

namespace samebits::detail::attention {

/// A lane's part of what two queries have gathered, from one chunk or from several.
template <class T, int Count>
struct Gathered {
  float totals[Count] = {};
  /// The sums of the rounded weights, as the first columns of a product.
  float of_rounded[4] = {};
  float ceilings[2] = {kFirstCeiling, kFirstCeiling};
  /// Each row has two of the chains of weights. After `finish_chunk`, the first is the sum of all.
  float chains[2][2] = {};

  __device__ __forceinline__ void decay(int which, float factor) {
#pragma unroll
    for (int i = 0; i < Count; ++i) totals[i] *= which_row(i) == which ? factor : 1;
    of_rounded[2 * which] *= factor;
    for (float& chain : chains[which]) chain *= factor;
  }

  __device__ __forceinline__ void finish_chunk() {
    for (auto& two : chains)
      two[0] = across_lanes<4>(two[0] + two[1], [](float a, float b) { return a + b; });
  }

  /// Earlier chunks wait in local memory, since the registers are full.
  struct Saved {
    volatile float numbers[Count + 6];
  };

  __device__ __forceinline__ void save(Saved& saved) {
    each_sum([&](float& sum, int, int place) { saved.numbers[place] = sum; });
    for (int which = 0; which < 2; ++which) saved.numbers[Count + 4 + which] = ceilings[which];
  }

  __device__ __forceinline__ void join_after(const Saved& saved) {
    ChunkJoin joins[2];
    for (int which = 0; which < 2; ++which) {
      joins[which] = Formula<T>::join(saved.numbers[Count + 4 + which], ceilings[which]);
      ceilings[which] = joins[which].ceiling;
    }
    each_sum(
        [&](float& sum, int which, int place) { sum = joins[which](saved.numbers[place], sum); });
  }

 private:
  template <class Visit>
  __device__ __forceinline__ void each_sum(Visit visit) {
#pragma unroll
    for (int i = 0; i < Count; ++i) visit(totals[i], which_row(i), i);
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      visit(of_rounded[2 * which], which, Count + which);
      visit(chains[which][0], which, Count + 2 + which);
    }
  }
};

/// 16-bit results are divided by the sum of the rounded weights. So only their statistics need that
/// of the weights themselves, which `SumsWeights` asks for.
template <class V, bool SumsWeights>
class Forward {
  using T = typename V::T;
  using Engine = typename V::Engine;
  using Values = typename V::StreamedValues;
  using Own = Gathered<T, V::kValueWidth / 2>;
  using Levels = float[V::kProducts];
  static constexpr int kRowsInThread = V::kTile.rows_in_thread;

 public:
  __device__ __forceinline__ Forward(const Args& args, Block<V>& block, TileOrder::Task task)
      : args_(args), block_(block), queries_(args, block, task) {}

  __device__ __forceinline__ void copy() {
    queries_.find();
    queries_.hold(block_.held_heads(), args_.query, args_.head_size);
    block_.publish_held();
    queries_.stream(args_.chunk);
  }

  __device__ __forceinline__ void work() {
    Own own;
    typename Own::Saved earlier;
    bool has_earlier = false;
    queries_.for_each_round(args_.chunk, [&](const Round& round) {
      if (has_earlier) own.save(earlier);
      own = {};
      queries_.work_through(
          round, [&](int first, const Span(&spans)[2]) { take_slots(own, first, spans); });
      if (SumsWeights) own.finish_chunk();
      if (has_earlier) own.join_after(earlier);
      has_earlier = true;
    });
#pragma unroll
    for (int which = 0; which < kRowsInThread; ++which) {
      if (args_.partials == nullptr) {
        write(own, which);
      } else if (has_earlier) {
        write_partial(own, which);
      }
    }
  }

 private:
  __device__ __forceinline__ void take_slots(Own& own, int first, const Span (&spans)[2]) {
    Levels levels;
    const auto keys = block_.take_slot();
    Engine::begin();
    Engine::multiply(levels, block_.held_heads(), block_.warp(),
                     typename V::StreamedHeads{keys.data});
    Engine::end(levels);
    keys.release();
    block_.begin_turn();
    queries_.to_levels(levels, first, spans);
    start_chunks(own, levels, first, spans);
    const bool rises = Engine::any_in_team(passes_ceiling(own, levels));
    Slot values;
    const auto end_turn = [&] {
      block_.end_turn();
      values = block_.take_slot();
    };
    if (rises) {
      end_turn();
#pragma unroll
      for (int step = 0; step < V::kSteps; ++step) {
        raise_ceilings(own, levels, step);
        take_steps<1>(own, levels, values, step, [] {});
      }
    } else {
      take_first_steps(own, levels, values, queries_.end_of_team() - first, end_turn);
    }
    values.release();
  }

  static __device__ __forceinline__ float highest_in_step(const Levels& levels, int step,
                                                          int which) {
    const float* x = levels + step * kInStep + 2 * which;
    return extremum<true>(extremum<true>(x[0], x[1]), extremum<true>(x[4], x[5]));
  }

  // A chunk's first step raises the ceiling too, but has nothing to decay. So that is done ahead,
  // and nearly all slots need no other rise.
  static __device__ __forceinline__ void start_chunks(Own& own, const Levels& levels, int first,
                                                      const Span (&spans)[2]) {
    const Span slot{first, first + V::kLines};
    if (!__any_sync(kAllLanes, slot.holds(spans[0].first) || slot.holds(spans[1].first))) return;
    const bool any_later =
        __any_sync(kAllLanes, (slot.holds(spans[0].first) && spans[0].first > first) ||
                                  (slot.holds(spans[1].first) && spans[1].first > first));
#pragma unroll
    for (int which = 0; which < kRowsInThread; ++which) {
      const int start = spans[which].first - first;
      float highest = start == 0 ? highest_in_step(levels, 0, which) : kHidden;
      if (any_later) {
#pragma unroll
        for (int step = 1; step < V::kSteps; ++step)
          highest = start == step * kChainStep ? highest_in_step(levels, step, which) : highest;
      }
      own.ceilings[which] = Formula<T>::raised(own.ceilings[which], highest_in_quad(highest));
    }
  }

  // Against a positive ceiling, levels compare as their bits do, and one instruction takes the
  // highest of three integers. A GPU's NaN has the highest bits of all.
  static __device__ __forceinline__ bool passes_ceiling(const Own& own, const Levels& levels) {
    bool passes = false;
    if (__all_sync(kAllLanes, own.ceilings[0] > 0 && own.ceilings[kRowsInThread - 1] > 0)) {
      int highest[2][2] = {};
#pragma unroll
      for (int i = 0; i < V::kProducts; i += 2) {
        int& bits = highest[which_row(i)][i / 4 % 2];
        bits = __vimax3_s32(bits, bit_cast<int>(levels[i]), bit_cast<int>(levels[i + 1]));
      }
      for (int which = 0; which < kRowsInThread; ++which)
        passes |= max(highest[which][0], highest[which][1]) > bit_cast<int>(own.ceilings[which]);
      return passes;
    }
#pragma unroll
    for (int step = 0; step < V::kSteps; ++step) {
      for (int which = 0; which < kRowsInThread; ++which)
        passes |= Formula<T>::passes(highest_in_step(levels, step, which), own.ceilings[which]);
    }
    return passes;
  }

  static __device__ __forceinline__ void raise_ceilings(Own& own, const Levels& levels, int step) {
#pragma unroll
    for (int which = 0; which < kRowsInThread; ++which) {
      const float highest = highest_in_step(levels, step, which), before = own.ceilings[which];
      if (!__any_sync(kAllLanes, Formula<T>::passes(highest, before))) continue;
      own.ceilings[which] = Formula<T>::raised(before, highest_in_quad(highest));
      own.decay(which, Formula<T>::decay(before, own.ceilings[which]));
    }
  }

  // The last slot of a round is often half hidden, and its last steps are left out then.
  template <int Steps = V::kSteps, class Then>
  __device__ __forceinline__ void take_first_steps(Own& own, const Levels& levels,
                                                   const Slot& values, int keys,
                                                   Then after_weighing) const {
    if constexpr (Steps > 2 && Engine::kTeamWarps > 1) {
      if (keys <= (Steps - 2) * kChainStep)
        return take_first_steps<Steps - 2>(own, levels, values, keys, after_weighing);
    }
    take_steps<Steps>(own, levels, values, 0, after_weighing);
  }

  template <int Steps, class Then>
  __device__ __forceinline__ void take_steps(Own& own, const Levels& levels, const Slot& values,
                                             int first_step, Then after_weighing) const {
    float weights[Steps * kInStep] = {};
#pragma unroll
    for (int i = 0; i < Steps * kInStep; ++i) {
      const int which = which_row(i);
      if (which >= kRowsInThread) continue;
      weights[i] = Formula<T>::weight(own.ceilings[which], levels[first_step * kInStep + i]);
      if (SumsWeights) own.chains[which][i % 2] += weights[i];
    }
    typename Engine::Factors factors[Steps];
    round_steps<Engine>(factors, weights);
    Engine::settle(factors);
    after_weighing();
    Engine::begin(own.totals, own.of_rounded);
    accumulate_steps<Engine>(own.totals, factors, Values{values.data}, first_step);
    if constexpr (kIsHalf<T>) {
#pragma unroll
      for (const auto& of_step : factors) Engine::sum(own.of_rounded, of_step, block_.ones());
    }
    Engine::end(own.totals, own.of_rounded);
  }

  __device__ __forceinline__ void write(const Own& own, int which) const {
    const HeldQuery& row = queries_.own(which);
    const float ceiling = own.ceilings[which], of_weights = own.chains[which][0];
    const float factor = reciprocal(kIsHalf<T> ? own.of_rounded[2 * which] : of_weights, ceiling);
    write_results<T, V::kIsPacked>(own.totals, which, factor,
                                   args_.out.of(queries_.sequence(), row.head), row.query,
                                   args_.value_size);
    if (SumsWeights && args_.statistics != nullptr && row.query >= 0 && first_column() == 0)
      args_.save_statistics(args_.row_number(queries_.sequence(), row.head, row.query), ceiling,
                            of_weights);
  }

  __device__ __forceinline__ void write_partial(const Own& own, int which) const {
    const HeldQuery& row = queries_.own(which);
    if (row.query < 0) return;
    float* partial = args_.partial(args_.row_number(queries_.sequence(), row.head, row.query),
                                   queries_.own_chunk());
    write_row<float, true>(own.totals, which, reinterpret_cast<char*>(partial), sizeof(float),
                           V::kValueWidth, [](float total) { return total; });
    if (first_column() != 0) return;
    float* sums = partial + V::kValueWidth;
    sums[kCeiling] = own.ceilings[which];
    sums[kOfRoundedWeights] = own.of_rounded[2 * which];
    sums[kOfWeights] = own.chains[which][0];
  }

  const Args& args_;
  Block<V>& block_;
  HeldQueries<V> queries_;
};

template <class V>
using ForwardAlone = Forward<V, !kIsHalf<typename V::T>>;
template <class V>
using ForwardWithStatistics = Forward<V, true>;

}  // namespace samebits::detail::attention
