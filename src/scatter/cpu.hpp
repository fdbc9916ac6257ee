// Folds grouped sources on the CPU.
#pragma once

#include <deque>

#include "runtime/cpu/threads.hpp"
#include "scatter/problem.hpp"

namespace samebits::detail::cpu {

void copy_original(const GroupProblem& problem);
void reduce_groups(const GroupProblem& problem, const Groups& groups);

/// Each thread has a `Folder`, whose `fold(first group, end group)` takes a range of them.
template <class Folder>
void fold_groups(const GroupProblem& problem, const Groups& groups, int threads) {
  std::deque<Folder> folders;
  for (int i = 0; i < threads; ++i) folders.emplace_back(problem, groups);
  // Groups differ in size, so the work is divided by sources instead. Each source is a task, and
  // each group is one more, so that empty groups count too.
  const GroupLists& lists = groups.lists;
  const auto group_at = [&](int64_t task) {
    const auto is_before = [&](const int64_t& bound) {
      return bound - lists.bounds[0] + (&bound - lists.bounds) < task;
    };
    return std::partition_point(lists.bounds, lists.bounds + lists.count, is_before) - lists.bounds;
  };
  share_out(lists.bounds[lists.count] - lists.bounds[0] + lists.count, threads,
            [&](int thread, int64_t first, int64_t end) {
              folders[thread].fold(group_at(first), group_at(end));
            });
}

}  // namespace samebits::detail::cpu
