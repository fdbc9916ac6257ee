// Folds grouped sources on a GPU.
#pragma once

#include "scatter/problem.hpp"

namespace samebits::detail::cuda {

void reduce_groups(const GroupProblem& problem, const Groups& groups, const GroupOptions& options);

}  // namespace samebits::detail::cuda
