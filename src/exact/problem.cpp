#include "exact/problem.hpp"

#include "ops/recipes.hpp"

namespace samebits::detail::exact {

Problem peaks_of(Problem problem, void* peaks) {
  const DType requested = problem.conversion.requested;
  problem.operation = find_operation(Family::lowest, requested, has_mask(problem.map));
  problem.settings =
      settings_for(recipe_for(Reduction::amax), requested, problem.settings.count, {});
  problem.written = accumulator_of(requested);
  problem.output = static_cast<char*>(peaks);
  problem.second = {};
  problem.exact = problem.keeps_states = false;
  int64_t stride = size_of(problem.written);
  for (Axis& axis : problem.geometry.kept) {
    axis.out_stride = stride;
    stride *= axis.extent;
  }
  return problem;
}

std::optional<Problem> bracket_of(Problem problem) {
  const DType requested = problem.conversion.requested;
  if (problem.keeps_states || problem.family == Family::logsumexp || is_integral(requested))
    return std::nullopt;
  // It skips no NaN, and so leaves an output that has any to the wide sums.
  problem.operation = find_operation(Family::bracket, requested, has_mask(problem.map));
  problem.exact = false;
  return problem;
}

}  // namespace samebits::detail::exact
