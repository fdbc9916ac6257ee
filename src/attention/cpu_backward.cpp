// The backward pass on the CPU. One sweep holds queries and gives their gradients, and another
// holds keys and gives theirs and the values'. So no two threads add to one number.
#include <deque>

#include "attention/cpu.hpp"
#include "attention/cpu_queries.hpp"

namespace samebits::detail::attention {
namespace {

// What a thread holds in either sweep: rows of two operands, and their products with a block.
struct Workspace {
  Workspace(const CpuPlan& plan, int rows)
      : plan(plan),
        products(plan, plan.loops),
        for_scores(rows, FloatRows::kPitch),
        for_gradients(rows, FloatRows::kPitch),
        scores(rows, FloatRows::kPitch),
        gradients(rows, FloatRows::kPitch),
        totals(rows, FloatRows::kTotalsPitch),
        of_values(rows, FloatRows::kTotalsPitch) {}

  const CpuPlan& plan;
  Products products;
  FloatRows for_scores, for_gradients, scores, gradients, totals, of_values;
};

void differentiate_queries(const Workspace& space, const QueryTile& tile) {
  const CpuPlan& plan = space.plan;
  const Products& products = space.products;
  const Sequence& sequence = tile.sequence;
  const int count = static_cast<int>(tile.rows.size());
  for (int i = 0; i < count; ++i) {
    const QueryRow& row = tile.rows[i];
    products.hold(plan.query.of(sequence, row.head), row.query, plan.head_size, space.for_scores,
                  i);
    products.hold(plan.grad.of(sequence, row.head), row.query, plan.value_size, space.for_gradients,
                  i);
  }
  products.clear(space.totals, count, plan.head_size);
  for (KeyWalk walk(plan, tile, 0, kFar); walk.next();) {
    const Lines keys = walk.lines(plan.key, plan.head_size);
    products.multiply(space.for_scores, walk.visible(), keys, space.scores);
    products.multiply(space.for_gradients, walk.visible(), walk.lines(plan.value, plan.value_size),
                      space.gradients);
    walk.for_each_row(space.scores, [&](int i, const BlockRow& block_row) {
      const QueryRow& row = tile.rows[i];
      float* unrounded = plan.of_scores;
      if (unrounded != nullptr)
        unrounded += plan.row_number(sequence, row.head, row.query) * plan.keys + walk.first_key();
      plan.loops.differentiate_query(block_row, space.gradients[i],
                                     plan.terms(sequence, row.head, row.query), unrounded);
    });
    products.accumulate(space.scores, walk.visible(), keys, {0, kBlock}, space.totals);
  }
  for (int i = 0; i < count; ++i) {
    products.write(space.totals[i], plan.scales.of_gradient, plan.head_size,
                   plan.of_query.of(sequence, tile.rows[i].head), tile.rows[i].query);
  }
}

class KeyTile {
 public:
  KeyTile(const Workspace& space, const Sequence& sequence, int key_head, Span keys)
      : space_(space),
        plan_(space.plan),
        products_(space.products),
        sequence_(sequence),
        key_head_(key_head),
        keys_(keys),
        count_(keys.end - keys.first) {}

  void differentiate() {
    const auto own = [&](const Matrices& array) { return array.of(sequence_, key_head_); };
    for (int i = 0; i < count_; ++i) {
      products_.hold(own(plan_.key), keys_.first + i, plan_.head_size, space_.for_scores, i);
      products_.hold(own(plan_.value), keys_.first + i, plan_.value_size, space_.for_gradients, i);
    }
    products_.clear(space_.totals, count_, plan_.head_size);
    products_.clear(space_.of_values, count_, plan_.value_size);
    const auto group = static_cast<int>(plan_.group.value());
    for (int head = key_head_ * group; head < (key_head_ + 1) * group; ++head) {
      const Span queries = steps_of_queries(head);
      for (int first = queries.first; first < queries.end; first += kBlock)
        take_block(head, {first, std::min(first + kBlock, queries.end)});
    }
    for (int i = 0; i < count_; ++i) {
      products_.write(space_.totals[i], plan_.scales.of_gradient, plan_.head_size,
                      own(plan_.of_key), keys_.first + i);
      products_.write(space_.of_values[i], 1, plan_.value_size, own(plan_.of_value),
                      keys_.first + i);
    }
  }

 private:
  // The queries that see these keys, from the start of a step. Steps count from the first query
  // that sees any key.
  Span steps_of_queries(int head) const {
    const auto seen_by = [&](int query) { return plan_.sight(sequence_, head, query).span; };
    Span queries = plan_.reaching(sequence_, keys_);
    while (!queries.is_empty() && !seen_by(queries.first).meets(keys_)) ++queries.first;
    while (!queries.is_empty() && !seen_by(queries.end - 1).meets(keys_)) --queries.end;
    if (queries.is_empty()) return {};
    int origin = plan_.reaching(sequence_, sequence_.keys).first;
    while (seen_by(origin).is_empty()) ++origin;
    return {step_start(queries.first, origin), queries.end};
  }

  // Returns whether the mask need not be read.
  bool gather_queries(int head, Span block) {
    bool is_plain = true;
    for (int i = 0; i < block.end - block.first; ++i) {
      const Sight sight = plan_.sight(sequence_, head, block.first + i);
      const QueryTerms terms = plan_.terms(sequence_, head, block.first + i);
      terms_.ceilings[i] = terms.ceiling;
      terms_.reciprocals[i] = terms.reciprocal;
      terms_.means[i] = terms.mean;
      seen_[i] = sight.span;
      is_plain &= sight.is_plain;
    }
    return is_plain;
  }

  const float* biases_of(int head, int key, Span block, bool is_plain) {
    if (!plan_.mask.exists()) return nullptr;
    const int count = block.end - block.first;
    if (is_plain) {
      for (int i = 0; i < count; ++i) biases_[i] = seen_[i].holds(key) ? 0 : kHidden;
    } else {
      const Matrix mask = plan_.mask.of(sequence_, head);
      plan_.loops.read_biases(mask.row(block.first) + key * mask.column_stride, mask.row_stride,
                              count, biases_);
    }
    return biases_;
  }

  void take_block(int head, Span block) {
    const bool is_plain = gather_queries(head, block);
    for (int i = 0; i < count_; ++i)
      visible_[i] = plan_.reaching(sequence_, {keys_.first + i, keys_.first + i + 1}).inside(block);
    const Visible visible(visible_, count_);
    const Lines queries{plan_.query.of(sequence_, head), block, plan_.head_size};
    const Lines grads{plan_.grad.of(sequence_, head), block, plan_.value_size};
    products_.multiply(space_.for_scores, visible, queries, space_.scores);
    products_.multiply(space_.for_gradients, visible, grads, space_.gradients);
    const int length = queries.padded_count();
    for (int i = 0; i < count_; ++i) {
      if (visible_[i].is_empty()) {
        std::fill_n(space_.scores[i], length, 0.0F);
        std::fill_n(space_.gradients[i], length, 0.0F);
        continue;
      }
      const float* biases = biases_of(head, keys_.first + i, block, is_plain);
      plan_.loops.differentiate_key({space_.scores[i], length, visible_[i], biases, plan_.scales},
                                    space_.gradients[i], terms_);
    }
    products_.accumulate(space_.scores, visible, grads, {0, kBlock}, space_.of_values);
    products_.accumulate(space_.gradients, visible, queries, {0, kBlock}, space_.totals);
  }

  const Workspace& space_;
  const CpuPlan& plan_;
  const Products& products_;
  Sequence sequence_;
  int key_head_;
  Span keys_;
  int count_;
  BlockTerms terms_{};
  Span seen_[kBlock], visible_[kMostRows];
  float biases_[kBlock];
};

}  // namespace

void differentiate_on_cpu(const Problem& problem) {
  CpuPlan plan(problem);
  plan.prepare();
  const int64_t matrices = int64_t{plan.sequences} * plan.key_heads;
  const int length = plan.tile_rows(matrices, plan.keys), tiles = ceil_div(plan.keys, length);
  std::deque<Workspace> spaces;
  for (int i = 0; i < plan.threads; ++i)
    spaces.emplace_back(plan, std::max(length, plan.query_tile_rows()));

  if (plan.of_scores != nullptr) std::fill_n(plan.of_scores, plan.all_rows() * plan.keys, 0.0F);
  plan.for_each_query_tile(
      [&](int thread, const QueryTile& tile) { differentiate_queries(spaces[thread], tile); });
  cpu::share_out(matrices * tiles, plan.threads, [&](int thread, int64_t first, int64_t end) {
    for (int64_t task = first; task < end; ++task) {
      const auto key = static_cast<int>(task % tiles * length);
      KeyTile(spaces[thread], plan.sequence(task / tiles / plan.key_heads),
              static_cast<int>(task / tiles % plan.key_heads),
              {key, std::min(key + length, plan.keys)})
          .differentiate();
    }
  });
}

}  // namespace samebits::detail::attention
