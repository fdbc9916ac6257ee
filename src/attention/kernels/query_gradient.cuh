// The gradient of the queries. A block holds queries and their results' gradients, and streams keys
// and values.
#pragma once

#include "attention/kernels/held_queries.cuh"

namespace samebits::detail::attention {

template <class V>
class QueryGradient {
  using T = typename V::T;
  using Engine = typename V::Engine;
  using Totals = float[V::kHeadWidth / 2];

 public:
  __device__ __forceinline__ QueryGradient(const Args& args, Block<V>& block, TileOrder::Task task)
      : args_(args), block_(block), queries_(args, block, task) {}

  __device__ __forceinline__ void copy() {
    queries_.find();
    queries_.hold(block_.held_heads(), args_.query, args_.head_size);
    queries_.hold(block_.held_values(), args_.grad, args_.value_size);
    block_.publish_held();
    queries_.stream(kFar);
  }

  __device__ __forceinline__ void work() {
    const Sequence& sequence = queries_.sequence();
    QueryTerms terms[2];
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const HeldQuery& row = queries_.own(which);
      if (!row.sight.span.is_empty()) terms[which] = args_.terms(sequence, row.head, row.query);
    }
    Totals totals = {};
    queries_.for_each_round(kFar, [&](const Round& round) {
      queries_.work_through(round, [&](int first, const Span(&spans)[2]) {
        take_slots(totals, terms, first, spans);
      });
    });
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const HeldQuery& row = queries_.own(which);
      write_results<T, V::kIsPacked>(totals, which, args_.scales.of_gradient,
                                     args_.of_query.of(sequence, row.head), row.query,
                                     args_.head_size);
    }
  }

 private:
  __device__ __forceinline__ void take_slots(Totals& totals, const QueryTerms (&terms)[2],
                                             int first, const Span (&spans)[2]) {
    float levels[V::kProducts], gradients[V::kProducts];
    const auto key_slot = block_.take_slot(), value_slot = block_.take_slot();
    const typename V::StreamedHeads keys{key_slot.data};
    Engine::begin();
    Engine::multiply(levels, block_.held_heads(), block_.warp(), keys);
    Engine::multiply(gradients, block_.held_values(), block_.warp(),
                     typename V::StreamedValues{value_slot.data});
    Engine::end(levels, gradients);
    value_slot.release();
    block_.begin_turn();
    queries_.to_levels(levels, first, spans);
#pragma unroll
    for (int i = 0; i < V::kProducts; ++i) {
      const QueryTerms& own = terms[which_row(i)];
      gradients[i] = own.score_gradient(own.probability<T>(levels[i]), gradients[i]);
    }
    if constexpr (V::kHasMask && !std::is_same_v<typename V::MaskEntry, Bool>) {
      if (args_.of_scores != nullptr) write_scores(gradients, first, spans);
    }
    typename Engine::Factors factors[V::kSteps];
    round_steps<Engine>(factors, gradients);
    Engine::begin(totals, factors);
    block_.end_turn();
    accumulate_steps<Engine>(totals, factors, keys);
    Engine::end(totals);
    key_slot.release();
  }

  __device__ __forceinline__ void write_scores(const float (&gradients)[V::kProducts], int first,
                                               const Span (&spans)[2]) const {
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const HeldQuery& row = queries_.own(which);
      float* of_row =
          args_.of_scores + args_.row_number(queries_.sequence(), row.head, row.query) * args_.keys;
#pragma unroll
      for (int i = 0; i < V::kProducts; ++i) {
        const int key = first + first_column() + across(i);
        if (which_row(i) == which && spans[which].holds(key))
          of_row[key] = to_result<float>(gradients[i] + 0.0F);
      }
    }
  }

  const Args& args_;
  Block<V>& block_;
  HeldQueries<V> queries_;
};

}  // namespace samebits::detail::attention
