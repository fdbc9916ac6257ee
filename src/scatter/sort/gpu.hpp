// Checks an index on a GPU and sorts it by slot. Unlike the other kernels, these are compiled ahead
// of time, because they use CUB's block scan.
#pragma once

#include "scatter/problem.hpp"

namespace samebits::detail::cuda {

/// Groups the index of one call, in scratch. With `options.check`, outside a graph capture, this
/// waits for the check and throws on a bad entry. Otherwise a bad entry leaves every group empty.
/// A batch of a larger index takes the `verdict` of `check_index`, and does not wait.
/// A problem without a source gets its order, and never `sorted_sources`.
///
/// `meanwhile` gets the groups before the wait. It is only for the counting sort, which alone
/// empties the groups of a bad index in a checked call too.
Groups group(const GroupProblem& problem, const GroupOptions& options,
             const void* verdict = nullptr,
             const std::function<void(const Groups&)>& meanwhile = {});

/// Checks an index of any size as `group` would, and leaves the verdict in scratch. Its first
/// 64-bit word is nonzero if an entry is bad.
std::shared_ptr<void> check_index(const GroupProblem& problem, const GroupOptions& options);

/// Groups an index for a ScatterPlan, in memory that outlives the call, and waits until that is
/// done.
Groups plan(const Index& index, int device, const GroupOptions& options);

void check_indices(int device);

}  // namespace samebits::detail::cuda
