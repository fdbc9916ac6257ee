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

#include "plan/groups.hpp"
#include "plan/pass.hpp"

namespace samebits::detail {

inline constexpr int kGroupThreads = 128;
inline constexpr int kGroupLoads = 8;
inline constexpr int kMinChunkBits = 8;
inline constexpr int kMaxChunkBits = 12;
inline constexpr int kMaxLevels = 48 / kMinChunkBits;

struct GroupPass {
  int level;      // the levels below it are ready
  bool finishes;  // folds groups into their slots, and not chunks into states
  int64_t windows;
  int warp_blocks;  // these come first, and take the windows or the long groups in turn
  int64_t blocks;
};

struct GroupArgs {
  GroupPass pass;
  GroupLists lists;
  const uint32_t* long_groups;
  const uint32_t* long_count;
  int64_t packs;
  int64_t tiles;  // of `across` packs
  Divisor by_packs;
  Divisor by_tiles;
  int across;
  int chunk_bits;
  bool include_self;
  bool fills_empty;
  DType written;
  Settings settings;
  Source source;
  char* target;
  alignas(16) char fill[16];
  char* scratch;
  int64_t level_starts[kMaxLevels + 1];
  Layout positions;
  Layout slots;
  Layout source_lanes;
  Layout target_lanes;
};

struct GroupPlan {
  GroupArgs args;  // but for `pass` and `scratch`
  bool packed;     // lanes go in aligned 16-byte packs
  int levels;      // one more pass finishes
  GroupPass passes[kMaxLevels + 1];

  int64_t scratch_bytes() const { return args.level_starts[levels]; }
};

GroupPlan plan_groups(const GroupProblem& problem, const Groups& groups);

/// Whether each source is one small element, which can be sorted in place of its position.
bool sorts_sources(const GroupProblem& problem);

/// A smaller plan's narrow rows fit the cache, and need no staging.
inline constexpr int64_t kFewestStaged = 1 << 21;

/// Whether a planned call sorts its rows within tiles first: see cuda/staging.cuh.
bool stages_sources(const GroupProblem& problem, const Groups& groups);

/// The same call on a dense copy of the sources, whose rows are `pitch` bytes apart.
GroupProblem with_sources_at(GroupProblem problem, const char* sources, int64_t pitch);

}  // namespace samebits::detail
