// How the CPU cuts a matrix product into tasks. No choice here changes a bit.
#pragma once

#include "product/cpu_loops.hpp"

namespace samebits::detail {

struct ProductPlan {
  /// Vectors run along its columns.
  ProductProblem problem;
  bool is_transposed;
  cpu::ProductLoops loops;
  /// A task computes one tile of the result, and copies `tile_depth` positions of k at a time.
  int tile_rows, tile_columns, tile_depth;
  /// A power of two, or all of them.
  int64_t leaves_in_split;
  int threads;

  int64_t tiles_down() const { return ceil_div(problem.rows.extent, tile_rows); }
  int64_t tiles_across() const { return ceil_div(problem.columns.extent, tile_columns); }
  int64_t tiles() const { return element_count(problem.batch) * tiles_down() * tiles_across(); }
  int64_t splits() const { return ceil_div(problem.leaves(), leaves_in_split); }
};

/// The problem has at least one output.
ProductPlan plan_product(const ProductProblem& problem);

}  // namespace samebits::detail
