// Plans the launches that fold grouped sources on a GPU. Pure host code.
//
// One thread folds one pack of columns of a short group. A warp folds a long group: it takes
// `across` packs side by side, and the 32 / `across` lanes of each pack divide the sources.
//
// A slot with very many sources would keep one warp busy long after the rest. So earlier passes
// fold the whole chunks of long groups in parallel. With C = 2^chunk_bits, level 0 folds chunks of
// C sources, level 1 chunks of C such chunks, and so on.
//
// Chunks need no list. Cut the sorted sources into windows as long as a level's chunks. Chunks do
// not overlap, so at most one starts in each window, and its state is stored under that window's
// number.
#pragma once

#include "runtime/cuda/api.hpp"
#include "scatter/problem.hpp"

namespace samebits::detail {

struct GroupPlan {
  GroupArgs args;  // `pass` and `scratch` are set at launch
  int width;       // the columns in an aligned pack, or 0 if they are loaded one by one
  int levels;      // the passes that fold chunks; one more finishes the groups
  GroupPass passes[kMaxLevels + 1];

  int64_t scratch_bytes() const { return args.level_starts[levels]; }
};

/// How many aligned columns a thread loads at once, or 0 if no kernel loads packs of this type.
int pack_width(const OperationInfo& operation, DType stored);

/// Whether the rows of both the source and the output are made of aligned packs of this width.
bool has_aligned_packs(const GroupProblem& problem, int width);

/// Whether atomics on this type can give the reduction's bits, in whatever order they run.
bool has_atomics(GroupReduction reduction, DType stored);

/// Whether atomics serve the call. Whole rows are left to the sort, which costs little beside them.
bool needs_no_sort(GroupReduction reduction, const GroupProblem& problem);

GroupPlan plan_groups(const GroupProblem& problem, const Groups& groups);

/// Whether each source is one element of up to 4 bytes. The sort then carries the source itself
/// instead of its position, which saves a gather.
bool sorts_sources(const GroupProblem& problem);

/// A ScatterPlan with fewer entries prepares no staging, since its narrow rows fit the cache.
inline constexpr int64_t kFewestStaged = 1 << 21;

/// Whether a call with a ScatterPlan stages its rows first: see scatter/kernels/staging.cuh.
bool stages_sources(const GroupProblem& problem, const Groups& groups);

/// The same call on a dense copy of the sources, whose rows are `pitch` bytes apart.
GroupProblem with_sources_at(GroupProblem problem, const char* sources, int64_t pitch);

}  // namespace samebits::detail
