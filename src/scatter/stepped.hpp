// Grouped calls that need steps beside their fold: a gather, weights, positions or a softmax.
#pragma once

#include <vector>

#include "runtime/cuda/source.hpp"
#include "scatter/problem.hpp"

namespace samebits::detail {

inline bool needs_steps(const GroupOptions& options) {
  return options.gather != nullptr || options.weights != nullptr || options.positions != nullptr;
}

/// Sorts the problem's own index if `planned` is null.
void reduce_with_steps(const GroupProblem& problem, const Groups* planned,
                       const GroupOptions& options);
void softmax_of_groups(const GroupProblem& problem, const Groups* planned, bool of_log,
                       const GroupOptions& options);

std::vector<cuda::KernelSource> step_kernels();

}  // namespace samebits::detail
