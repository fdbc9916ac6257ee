// What the planner and the kernels of grouped reductions agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/operands.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

/// A thread folds a group of up to this many sources. Longer ones take a warp.
inline constexpr int kShortGroup = 32;
/// A plan can have narrow rows sorted within tiles of this many: see scatter/kernels/staging.cuh.
inline constexpr int kStagedTile = 4096;

/// Group g reduces the sources `order[bounds[g]]` up to `order[bounds[g + 1]]` into `slots[g]`. A
/// null list is 0, 1, 2 and so on.
struct GroupLists {
  const int64_t* bounds;
  const uint32_t* order;
  const uint32_t* slots;
  int64_t count;
};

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

inline constexpr int kStagingThreads = 512;

struct StagingArgs {
  const char* source;
  int64_t row_stride;
  int64_t rows;
  int lanes;
  const std::uint16_t* tile_order;
  void* staged;
  Layout source_lanes;
};

struct CopyArgs {
  const char* from;
  char* to;
  int64_t count;
  int bytes;
  Layout source;
  Layout target;
};

}  // namespace samebits::detail
