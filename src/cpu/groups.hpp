// Scatter, index and segment reductions on the portable CPU back end.
#pragma once

#include "plan/groups.hpp"

namespace samebits::detail::cpu {

/// Both throw on a bad entry. `shape` is as in `throw_fault`.
void check_index(const Index& index, const Dims& shape);
Groups group(const Index& index, const Dims& shape);

void reduce_groups(const GroupProblem& problem, const Groups& groups);

}  // namespace samebits::detail::cpu
