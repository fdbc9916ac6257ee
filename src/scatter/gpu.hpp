// Folds grouped sources on a GPU.
#pragma once

#include "scatter/problem.hpp"

namespace samebits::detail::cuda {

void reduce_groups(const GroupProblem& problem, const Groups& groups, const GroupOptions& options);

/// For a call without a plan.
void group_and_reduce(const GroupProblem& problem, const GroupOptions& options);

/// The same for a problem that `needs_no_sort`.
void join_atomically(const GroupProblem& problem, const GroupOptions& options);

/// The last pass of a grouped softmax. SoftmaxArgs describes the arrays; `names` are its `groups`.
void scale_groups(const GroupProblem& problem, const Groups& groups, const uint32_t* names,
                  const void* peaks, const void* factors, bool of_log, Stream stream);

}  // namespace samebits::detail::cuda
