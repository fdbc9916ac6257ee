// The forward pass on the CPU. A thread takes a tile of queries through all their keys.
#include <bit>
#include <deque>

#include "attention/cpu.hpp"
#include "attention/cpu_queries.hpp"
#include "runtime/cpu/instruction_sets.hpp"

namespace samebits::detail::attention {
namespace {

template <class T>
class Attender {
 public:
  Attender(const CpuPlan& plan, int rows)
      : plan_(plan),
        products_(plan, plan.loops),
        queries_(rows, FloatRows::kPitch),
        weights_(rows, FloatRows::kPitch),
        of_chunk_(rows, FloatRows::kTotalsPitch),
        joined_(rows, FloatRows::kTotalsPitch),
        weighings_(rows),
        sums_(rows) {}

  void attend(const QueryTile& tile) {
    const int count = static_cast<int>(tile.rows.size()), size = plan_.value_size;
    for (int i = 0; i < count; ++i) {
      const QueryRow& row = tile.rows[i];
      products_.hold(plan_.query.of(tile.sequence, row.head), row.query, plan_.head_size, queries_,
                     i);
      sums_[i] = {};
    }
    products_.clear(joined_, count, size);
    for (int offset = 0;; offset += plan_.chunk) {
      KeyWalk keys(plan_, tile, offset, plan_.chunk);
      if (keys.is_empty()) break;
      products_.clear(of_chunk_, count, size);
      std::fill_n(weighings_.begin(), count, Weighing{});
      while (keys.next()) take_block(keys, count);
      for (int i = 0; i < count; ++i) join_chunk(i);
    }
    for (int i = 0; i < count; ++i) write(tile.sequence, tile.rows[i], i);
  }

 private:
  // What the chunks so far give beside their totals.
  struct Sums {
    float ceiling = kFirstCeiling, of_weights = 0;
  };

  void take_block(KeyWalk& keys, int count) {
    products_.multiply(queries_, keys.visible(), keys.lines(plan_.key, plan_.head_size), weights_);
    uint32_t rises = 0;
    for (int i = 0; i < count; ++i) weighings_[i].rises = 0;
    keys.for_each_row(weights_, [&](int i, const BlockRow& row) {
      plan_.loops.weigh(row, weighings_[i]);
      rises |= weighings_[i].rises;
    });
    // The chains pause at each step where some row's totals decay.
    const Lines values = keys.lines(plan_.value, plan_.value_size);
    for (int done = 0;; rises &= rises - 1) {
      const int step = std::countr_zero(rises | 1U << kStepsInBlock);
      products_.accumulate(weights_, keys.visible(), values, {done, step * kChainStep}, of_chunk_,
                           kIsHalf<T>);
      if (rises == 0) return;
      done = step * kChainStep;
      for (int i = 0; i < count; ++i) {
        if ((weighings_[i].rises >> step & 1) == 0) continue;
        for (float& total : std::span(of_chunk_[i], plan_.value_size + 1))
          total *= weighings_[i].decays[step];
      }
    }
  }

  void join_chunk(int i) {
    const float* c = weighings_[i].chains;
    const float of_weights = ((c[0] + c[1]) + (c[2] + c[3])) + ((c[4] + c[5]) + (c[6] + c[7]));
    const ChunkJoin join = Formula<T>::join(sums_[i].ceiling, weighings_[i].ceiling);
    plan_.loops.join(join, joined_[i], of_chunk_[i], plan_.value_size + 1);
    sums_[i] = {join.ceiling, join(sums_[i].of_weights, of_weights)};
  }

  void write(const Sequence& sequence, const QueryRow& row, int i) const {
    const auto [ceiling, of_weights] = sums_[i];
    const float divisor = kIsHalf<T> ? joined_[i][plan_.value_size] : of_weights;
    products_.write(joined_[i], reciprocal(divisor, ceiling), plan_.value_size,
                    plan_.out.of(sequence, row.head), row.query);
    if (plan_.statistics != nullptr)
      plan_.save_statistics(plan_.row_number(sequence, row.head, row.query), ceiling, of_weights);
  }

  const CpuPlan& plan_;
  Products products_;
  FloatRows queries_, weights_, of_chunk_, joined_;
  std::vector<Weighing> weighings_;
  std::vector<Sums> sums_;
};

}  // namespace

void attend_on_cpu(const Problem& problem) {
  CpuPlan plan(problem);
  plan.prepare();
  visit_type(OperandTypes{}, plan.dtype, [&]<class T>(T) {
    std::deque<Attender<T>> workers;
    for (int i = 0; i < plan.threads; ++i) workers.emplace_back(plan, plan.query_tile_rows());
    plan.for_each_query_tile(
        [&](int thread, const QueryTile& tile) { workers[thread].attend(tile); });
  });
}

std::string describe_on_cpu(const Problem& problem) {
  const CpuPlan plan(problem);
  return "route cpu_attention (" + std::string(cpu::instruction_set()) + "): tiles of " +
         std::to_string(plan.query_tile_rows()) + " rows, threads " + std::to_string(plan.threads);
}

}  // namespace samebits::detail::attention
