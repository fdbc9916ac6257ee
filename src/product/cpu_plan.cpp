#include "product/cpu_plan.hpp"

#include <cstdlib>

#include "runtime/cpu/threads.hpp"

namespace samebits::detail {
namespace {

// A tile's totals and its rows of `a` stay in the second-level cache.
constexpr int kMostTileRows = 528;
constexpr int kMostRowBytes = 2048;
// A thin product is bound by reading `b`, and gets tiles that follow its layout.
constexpr int kThinRows = 16;
constexpr int kMostThinRowBytes = 16384;
// With this many tasks for each thread, one more or less hardly matters.
constexpr int kTasksForAThread = 4;

// Columns are padded to whole panels, so a narrow result is better computed as its transpose. If
// that saves little, the result should be written along its own lines.
bool is_better_transposed(const ProductProblem& problem, int panel) {
  const int64_t m = problem.rows.extent, n = problem.columns.extent;
  const int64_t straight = m * round_up(n, panel), transposed = n * round_up(m, panel);
  if (4 * std::min(straight, transposed) < 3 * std::max(straight, transposed))
    return transposed < straight;
  return m > 1 && std::abs(problem.rows.out_stride) < std::abs(problem.columns.out_stride);
}

CpuProductRoute route_for(const ProductProblem& problem, int panel) {
  if (is_half(problem.dtype)) return CpuProductRoute::step_chains;
  const int bytes = size_of(problem.dtype);
  const bool has_lines = problem.depth.*kStrideOfB == bytes || problem.columns.*kStrideOfB == bytes;
  const bool is_thin =
      problem.rows.extent <= cpu::kMostRowsInPlace && 2 * problem.columns.extent >= panel;
  return has_lines && is_thin ? CpuProductRoute::few_rows : CpuProductRoute::fma_chains;
}

int threads_worth(const ProductProblem& problem, int panel) {
  const auto real = [](int64_t n) { return static_cast<double>(n); };
  const double padded = real(round_up(problem.columns.extent, panel));
  // In units of copying one element. A 16-bit product costs about six fused multiply-adds.
  const double multiplying = real(problem.rows.extent) * padded / (is_half(problem.dtype) ? 2 : 12);
  const double work = real(element_count(problem.batch)) * real(problem.depth.extent + kChainStep) *
                      (multiplying + real(problem.rows.extent) + padded);
  return cpu::threads_for(static_cast<int64_t>(std::min(work, real(kMaxElements))));
}

// The length of `pieces` nearly equal pieces, in whole units.
int piece_length(int64_t extent, int64_t pieces, int unit) {
  return static_cast<int>(round_up(ceil_div(extent, pieces), unit));
}

void fit_the_caches(CpuProductPlan& plan) {
  const ProductProblem& problem = plan.problem;
  const int bytes = size_of(accumulator_of(problem.dtype));
  const int64_t m = problem.rows.extent, n = problem.columns.extent;
  int most_columns = kMostRowBytes / bytes;
  // A 16-bit panel shares the first-level cache with its exponents.
  int most_depth = is_half(problem.dtype) ? 4 * kChainStep : cpu::kMostDepthBytes / bytes;
  if (m <= kThinRows) {
    // Read a few long lines of `b` at a time, which the hardware's prefetcher can follow.
    const bool lines_run_along_k =
        std::abs(problem.depth.*kStrideOfB) < std::abs(problem.columns.*kStrideOfB);
    most_columns = lines_run_along_k ? plan.loops.panel_columns : kMostThinRowBytes / bytes;
    if (!lines_run_along_k && n > plan.loops.panel_columns)
      most_depth = plan.route == CpuProductRoute::few_rows ? kChainStep : 2 * kChainStep;
    // A few 16-bit chains leave the core waiting. Short copies between their steps fill that time.
    if (is_half(problem.dtype)) most_depth = 2 * kChainStep;
  }
  const int64_t longest_chain = std::clamp<int64_t>(problem.depth.extent, 1, problem.leaf);
  plan.tile_rows = piece_length(m, ceil_div(m, kMostTileRows), 1);
  plan.tile_columns = piece_length(n, ceil_div(n, most_columns), plan.loops.panel_columns);
  plan.tile_depth = piece_length(longest_chain, ceil_div(longest_chain, most_depth), kChainStep);
}

// Splitting k is tried first, since smaller tiles copy each operand more often.
void keep_threads_busy(CpuProductPlan& plan) {
  const ProductProblem& problem = plan.problem;
  const int64_t plenty = kTasksForAThread * plan.threads;
  if (plan.tiles() < plan.threads && problem.leaves() > 1)
    plan.leaves_in_split = floor_pow2(problem.leaves() * plan.tiles() / plenty);
  const auto tasks = [&] { return plan.tiles() * plan.splits(); };
  int64_t down = plan.tiles_down(), across = plan.tiles_across();
  while (tasks() < plenty && tasks() % plan.threads != 0) {
    if (plan.tile_columns > plan.loops.panel_columns && plan.tile_columns >= plan.tile_rows) {
      plan.tile_columns = piece_length(problem.columns.extent, ++across, plan.loops.panel_columns);
    } else if (plan.tile_rows > kThinRows) {
      plan.tile_rows = piece_length(problem.rows.extent, ++down, 1);
    } else {
      break;
    }
  }
  plan.threads = static_cast<int>(std::min<int64_t>(plan.threads, tasks()));
}

}  // namespace

CpuProductPlan plan_cpu_product(const ProductProblem& problem) {
  const cpu::ProductLoops loops = cpu::product_loops_for(problem);
  const bool is_transposed = is_better_transposed(problem, loops.panel_columns);
  CpuProductPlan plan{is_transposed ? problem.transposed() : problem, is_transposed, loops};
  plan.route = route_for(plan.problem, loops.panel_columns);
  plan.threads = threads_worth(plan.problem, loops.panel_columns);
  fit_the_caches(plan);
  keep_threads_busy(plan);
  return plan;
}

}  // namespace samebits::detail
