// How the CPU cuts a matrix product into tasks. No choice here changes a bit.
#pragma once

#include "product/cpu_loops.hpp"

namespace samebits::detail {

enum class CpuProductRoute : std::uint8_t { fma_chains, few_rows, step_chains };
inline constexpr const char* kCpuProductRouteNames[] = {"cpu_fma_chains", "cpu_few_rows",
                                                        "cpu_step_chains"};

struct CpuProductPlan {
  /// Vectors run along its columns.
  ProductProblem problem;
  bool is_transposed;
  cpu::ProductLoops loops;
  CpuProductRoute route = CpuProductRoute::fma_chains;
  /// A task computes one tile of the result, and copies `tile_depth` positions of k at a time.
  int tile_rows = 0, tile_columns = 0, tile_depth = 0;
  /// Threads may share a tile's leaves, in runs that are subtrees. So this is a power of two, or
  /// else the count of all leaves.
  int64_t leaves_in_split = problem.leaves();
  int threads = 1;

  int64_t tiles_down() const { return ceil_div(problem.rows.extent, tile_rows); }
  int64_t tiles_across() const { return ceil_div(problem.columns.extent, tile_columns); }
  int64_t tiles() const { return element_count(problem.batch) * tiles_down() * tiles_across(); }
  int64_t splits() const { return ceil_div(problem.leaves(), leaves_in_split); }
};

/// The problem has at least one output.
CpuProductPlan plan_cpu_product(const ProductProblem& problem);

}  // namespace samebits::detail
