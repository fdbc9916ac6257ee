// Folds grouped sources on the CPU.
#pragma once

#include "scatter/problem.hpp"

namespace samebits::detail::cpu {

void reduce_groups(const GroupProblem& problem, const Groups& groups);

}  // namespace samebits::detail::cpu
