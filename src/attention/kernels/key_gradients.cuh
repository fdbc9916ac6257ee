// The gradients of keys and values. A block holds some of those, and streams the queries and their
// results' gradients, of one head after the other.
#pragma once

#include "attention/kernels/block.cuh"

namespace samebits::detail::attention {

template <class V>
class KeyGradients {
  using T = typename V::T;
  using Engine = typename V::Engine;
  using Products = float[V::kProducts];
  static constexpr bool kOfKeys = V::kPass != Pass::value_gradient,
                        kOfValues = V::kPass != Pass::key_gradient;
  static constexpr int kNoteSets = V::kLayout.note_sets;

  struct Notes {
    QueryTerms terms[V::kLines];
    StreamedQuery queries[V::kLines];
  };
  struct Totals {
    float of_keys[kOfKeys ? V::kHeadWidth / 2 : 1] = {};
    float of_values[kOfValues ? V::kValueWidth / 2 : 1] = {};
  };

 public:
  __device__ __forceinline__ KeyGradients(const Args& args, Block<V>& block, TileOrder::Task task)
      : args_(args), block_(block) {
    sequence_ = args.sequence(task.matrix / args.key_heads);
    key_head_ = task.matrix % args.key_heads;
    first_key_ = task.tile * V::kRows;
  }

  __device__ __forceinline__ void copy() {
    hold(block_.held_heads(), args_.key, args_.head_size);
    if (kOfKeys) hold(block_.held_values(), args_.value, args_.value_size);
    block_.publish_held();
    for_each_slot([&](int head, int first, Notes& notes) {
      const auto sight_of = [&](int line) {
        return first + line < args_.queries ? args_.sight(sequence_, head, first + line) : Sight{};
      };
      // A query that sees nothing may hold NaN. Without a mask, all such come before the first
      // slot.
      const auto fill = [&](auto lines, const Matrices& array, int size) {
        const Matrix matrix = array.of(sequence_, head);
        const bool is_whole = !V::kHasMask && first + V::kLines <= args_.queries;
        lines.fill(array, size, matrix.row(first), is_whole, [&](int line) -> const char* {
          const bool sees =
              V::kHasMask ? !sight_of(line).span.is_empty() : first + line < args_.queries;
          return sees ? matrix.row(first + line) : nullptr;
        });
      };
      block_.fill_slot([&](char* slot) {
        fill(typename V::StreamedHeads{slot}, args_.query, args_.head_size);
        if (const int line = threadIdx.x - V::kWarps * kWarpSize; line < V::kLines) {
          const Sight sight = sight_of(line);
          notes.terms[line] =
              sight.span.is_empty() ? QueryTerms{} : args_.terms(sequence_, head, first + line);
          notes.queries[line] = {sight.span, sight.is_plain};
        }
      });
      block_.fill_slot([&](char* slot) {
        fill(typename V::StreamedValues{slot}, args_.grad, args_.value_size);
      });
    });
  }

  __device__ __forceinline__ void work() {
    const int first_of_team = first_key_ + block_.first_row_of_team();
    const Span of_team = args_.reaching(sequence_, {first_of_team, first_of_team + V::kTeamRows});
    Totals totals;
    for_each_slot([&](int head, int first, const Notes& notes) {
      of_team.meets({first, first + V::kLines}) ? take_slots(totals, head, first, notes)
                                                : block_.pass_over_slots();
    });
#pragma unroll
    for (int which = 0; which < 2; ++which) {
      const int key = own_key(which) < args_.keys ? own_key(which) : -1;
      if constexpr (kOfKeys)
        write_results<T, V::kIsPacked>(totals.of_keys, which, args_.scales.of_gradient,
                                       args_.of_key.of(sequence_, key_head_), key, args_.head_size);
      if constexpr (kOfValues)
        write_results<T, V::kIsPacked>(totals.of_values, which, 1,
                                       args_.of_value.of(sequence_, key_head_), key,
                                       args_.value_size);
    }
  }

 private:
  __device__ int first_of_warp() const { return first_key_ + block_.warp() * kWarpRows; }
  __device__ int own_key(int which) const { return first_of_warp() + row_in_warp(which); }

  template <class Held>
  __device__ __forceinline__ void hold(Held held, const Matrices& array, int size) const {
    const Matrix matrix = array.of(sequence_, key_head_);
    held.fill(array, size, [&](int row) -> const char* {
      return sequence_.keys.holds(first_key_ + row) ? matrix.row(first_key_ + row) : nullptr;
    });
  }

  // The queries that see the block's keys, from the start of a step. Steps count from the first
  // query that sees any key.
  __device__ __forceinline__ Span steps_of_queries(int head) const {
    const Span keys{first_key_, first_key_ + V::kRows};
    Span seeing_any = args_.reaching(sequence_, sequence_.keys),
         queries = args_.reaching(sequence_, keys);
    if (V::kHasMask && !queries.is_empty()) {
      const Span candidates{seeing_any.first, queries.end};
      const uint64_t cells = args_.cells.of(keys.within(sequence_.keys));
      seeing_any = queries = {};
#pragma unroll 2
      for (int query = candidates.first + lane(); query < candidates.end; query += kWarpSize) {
        const Sight sight = args_.sight(sequence_, head, query);
        if (!sight.span.is_empty()) seeing_any = seeing_any.hull({query, query + 1});
        if (sight.span.meets(keys) && (sight.cells & cells) != 0)
          queries = queries.hull({query, query + 1});
      }
      seeing_any = hull_in_warp(seeing_any);
      queries = hull_in_warp(queries);
    }
    return queries.is_empty() ? queries
                              : Span{step_start(queries.first, seeing_any.first), queries.end};
  }

  template <class Work>
  __device__ __forceinline__ void for_each_slot(Work work) const {
    const int first_head = key_head_ * args_.group.value();
    Span queries;
#pragma unroll 1
    for (int head = first_head; head < first_head + args_.group.value(); ++head) {
      if (head == first_head || (V::kHasMask && args_.mask_varies_by_head))
        queries = steps_of_queries(head);
#pragma unroll 1
      for (int first = queries.first; first < queries.end; first += V::kLines) {
        work(head, first,
             reinterpret_cast<Notes*>(block_.notes())[block_.template next_pair<kNoteSets>()]);
      }
    }
  }

  __device__ __forceinline__ void take_slots(Totals& totals, int head, int first,
                                             const Notes& notes) {
    Products levels, gradients;
    const auto query_slot = block_.take_slot(), grad_slot = block_.take_slot();
    const typename V::StreamedHeads queries{query_slot.data};
    const typename V::StreamedValues grads{grad_slot.data};
    Engine::begin();
    Engine::multiply(levels, block_.held_heads(), block_.warp(), queries);
    if constexpr (kOfKeys) {
      Engine::multiply(gradients, block_.held_values(), block_.warp(), grads);
      Engine::end(levels, gradients);
    } else {
      Engine::end(levels);
    }
    block_.begin_turn();
    to_levels(levels, gradients, head, first, notes);

    Products probabilities;
#pragma unroll
    for (int i = 0; i < V::kProducts; ++i) {
      const QueryTerms terms = notes.terms[first_column() + across(i)];
      probabilities[i] = terms.template probability<T>(levels[i]);
      if (kOfKeys) gradients[i] = terms.score_gradient(probabilities[i], gradients[i]);
    }
    typename Engine::Factors for_keys[kOfKeys ? V::kSteps : 1] = {},
                                                            for_values[kOfValues ? V::kSteps : 1] =
                                                                {};
    if constexpr (kOfValues) round_steps<Engine>(for_values, probabilities);
    if constexpr (kOfKeys) round_steps<Engine>(for_keys, gradients);
    Engine::begin(totals.of_keys, totals.of_values, for_keys, for_values);
    block_.end_turn();
    if constexpr (kOfValues) accumulate_steps<Engine>(totals.of_values, for_values, grads);
    if constexpr (kOfKeys) accumulate_steps<Engine>(totals.of_keys, for_keys, queries);
    Engine::end(totals.of_keys, totals.of_values);
    query_slot.release();
    grad_slot.release();
  }

  // A key that no query sees may hold NaN, so the gradients of hidden probabilities become zeros.
  __device__ __forceinline__ void to_levels(Products& x, Products& gradients, int head, int first,
                                            const Notes& notes) const {
    bool is_plain = true, sees_all = true;
    for (int line = lane(); line < V::kLines; line += kWarpSize) {
      is_plain &= notes.queries[line].is_plain != 0;
      sees_all &= notes.queries[line].span.covers({first_of_warp(), first_of_warp() + kWarpRows});
    }
    const Scales scales = args_.scales;
    const bool reads_mask = V::kHasMask && !__all_sync(kAllLanes, is_plain);
    if constexpr (V::kHasMask) {
      if (reads_mask) {
        const Matrix mask = args_.mask.of(sequence_, head);
#pragma unroll
        for (int i = 0; i < V::kProducts; ++i) {
          const char* row = mask.row(min(first + first_column() + across(i), args_.queries - 1));
          x[i] = scales.level(x[i], V::bias_at(row + min(own_key(which_row(i)), args_.keys - 1) *
                                                         mask.column_stride));
        }
      }
    }
    if (!reads_mask) {
#pragma unroll
      for (float& product : x) product = scales.level(product);
      if (__all_sync(kAllLanes, sees_all)) return;
    }
#pragma unroll
    for (int i = 0; i < V::kProducts; ++i) {
      if (!notes.queries[first_column() + across(i)].span.holds(own_key(which_row(i))))
        x[i] = kHidden;
      if (kOfKeys && x[i] == kHidden) gradients[i] = 0;
    }
  }

  const Args& args_;
  Block<V>& block_;
  Sequence sequence_;
  int key_head_, first_key_;
};

}  // namespace samebits::detail::attention
