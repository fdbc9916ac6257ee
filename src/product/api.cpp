#include "product/api.hpp"

#include <sstream>

#include "product/cpu.hpp"
#include "product/plan.hpp"
#include "runtime/cpu/instruction_sets.hpp"

namespace samebits {
namespace detail {

void solve(const ProductProblem& problem) {
  if (problem.outputs() > 0) cpu::multiply(plan_product(problem));
}

std::string describe(const ProductProblem& problem) {
  if (problem.outputs() == 0) return "matmul with no outputs";
  const ProductPlan plan = plan_product(problem);
  std::ostringstream text;
  text << "matmul of " << name_of(problem.dtype) << ": batch " << element_count(problem.batch)
       << ", m " << problem.rows.extent << ", n " << problem.columns.extent << ", k "
       << problem.depth.extent << ", leaves " << problem.leaves() << "\nroute "
       << kProductRouteNames[static_cast<int>(plan.route)] << " (" << cpu::instruction_set()
       << "): " << (plan.is_transposed ? "transposed, " : "") << "tiles of " << plan.tile_rows
       << " x " << plan.tile_columns << " x " << plan.tile_depth << ", splits " << plan.splits()
       << ", threads " << plan.threads;
  return text.str();
}

}  // namespace detail

void matmul(const View& a, const View& b, const MutableView& out, const MatmulOptions& options) {
  detail::solve(detail::make_product(a, b, out, options));
}

}  // namespace samebits
