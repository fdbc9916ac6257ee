// How the CPU shares out queries, and walks the keys that they see.
#pragma once

#include <vector>

#include "attention/cpu_products.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits::detail::attention {

struct QueryRow {
  int head, query;
  Sight sight;
};

/// Rows of one bundle whose steps start at the same keys.
struct QueryTile {
  Sequence sequence;
  int key_head;
  std::span<const QueryRow> rows;
};

/// A problem with its summaries and its order filled in, and how it is cut into tasks.
struct CpuPlan : Problem {
  explicit CpuPlan(const Problem& problem);
  CpuPlan(const CpuPlan&) = delete;

  /// Fills in the summaries and the order.
  void prepare();

  /// How many rows a task takes, if there are so many matrices with so many rows each.
  int tile_rows(int64_t matrices, int rows) const;
  int query_tile_rows() const {
    return tile_rows(int64_t{sequences} * bundles_in_sequence(), rows_in_bundle());
  }

  /// Calls `work(thread, tile)` for all queries. It must not throw.
  void for_each_query_tile(const std::function<void(int, const QueryTile&)>& work) const;

  Loops loops;
  int threads;

 private:
  void summarize_mask();
  void sort_queries();

  std::vector<MaskSummary> summaries_;
  std::vector<int> order_;
};

/// Walks the blocks of keys that a tile's rows see in one chunk.
class KeyWalk {
 public:
  KeyWalk(const CpuPlan& plan, const QueryTile& tile, int offset, int length);

  bool is_empty() const { return all_.is_empty(); }
  /// Moves to the next block, and returns false after the last.
  bool next();

  Lines lines(const Matrices& array, int size) const {
    return {array.of(tile_.sequence, tile_.key_head), block_, size};
  }
  Visible visible() const { return {visible_, tile_.rows.size()}; }

  /// Calls `work(number, row)` for each row that sees the block, and zeroes the others' products.
  template <class Work>
  void for_each_row(const FloatRows& products, Work work) {
    const int length = static_cast<int>(round_up(block_.end - block_.first, kChainStep));
    for (int i = 0; i < std::ssize(tile_.rows); ++i) {
      if (visible_[i].is_empty()) {
        std::fill_n(products[i], length, 0.0F);
      } else {
        work(i, BlockRow{products[i], length, visible_[i], biases_of(i), plan_.scales});
      }
    }
  }

  int first_key() const { return block_.first; }

 private:
  const float* biases_of(int row);

  const CpuPlan& plan_;
  const QueryTile& tile_;
  Span all_, block_, chunks_[kMostRows], visible_[kMostRows];
  uint64_t cells_ = 0;
  float biases_[kBlock];
};

}  // namespace samebits::detail::attention
