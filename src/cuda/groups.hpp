// Scatter, index and segment reductions on a GPU, as host code sees them.
#pragma once

#include "plan/groups.hpp"

namespace samebits::detail::cuda {

/// With `options.check`, outside a graph capture, this waits, and throws on a bad entry. Otherwise
/// a bad entry leaves every group empty. The lists are scratch unless they are `lasting`.
Groups group(const Index& index, const Dims& shape, int device, bool lasting,
             const GroupOptions& options);

void reduce_groups(const GroupProblem& problem, const Groups& groups, const GroupOptions& options);

void check_indices(int device);

}  // namespace samebits::detail::cuda
