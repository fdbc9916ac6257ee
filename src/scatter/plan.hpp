// Plans the launches that fold grouped sources on a GPU. Pure host code.
//
// A thread folds one pack of lanes of a short group. A warp folds a long one: its lanes are
// `across` packs side by side, and as many seats along the sources as are left.
//
// So that a hot slot costs no more than cold ones, earlier passes fold the whole chunks of long
// groups: level 0 those of C sources, level 1 those of C chunks, and so on. Chunks of one length do
// not overlap, so at most one starts in each window of that length, and the window's number is its
// place in that level's states.
#pragma once

#include "runtime/cuda/api.hpp"
#include "scatter/problem.hpp"

namespace samebits::detail {

struct GroupPlan {
  GroupArgs args;  // but for `pass` and `scratch`
  int width;       // the lanes in one aligned pack, or 0 where they go one by one
  int levels;      // one more pass finishes
  GroupPass passes[kMaxLevels + 1];

  int64_t scratch_bytes() const { return args.level_starts[levels]; }
};

/// The lanes that a thread folds side by side where they are aligned, or 0 if there is no such
/// kernel.
int pack_width(const OperationInfo& operation, DType stored);

GroupPlan plan_groups(const GroupProblem& problem, const Groups& groups);

/// Whether each source is one small element, which can be sorted in place of its position.
bool sorts_sources(const GroupProblem& problem);

/// A smaller plan's narrow rows fit the cache, and need no staging.
inline constexpr int64_t kFewestStaged = 1 << 21;

/// Whether a planned call sorts its rows within tiles first: see scatter/kernels/staging.cuh.
bool stages_sources(const GroupProblem& problem, const Groups& groups);

/// The same call on a dense copy of the sources, whose rows are `pitch` bytes apart.
GroupProblem with_sources_at(GroupProblem problem, const char* sources, int64_t pitch);

}  // namespace samebits::detail
