// What the planner and the kernels of grouped reductions agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/group_lists.hpp"
#include "ops/operands.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

/// A thread folds a group of up to this many sources. Longer ones take a warp.
inline constexpr int kShortGroup = 32;
/// The rows in one tile of scatter/kernels/staging.cuh.
inline constexpr int kStagedTile = 4096;

/// What a source adds to a real sum: its value, that times a weight, or its value where it won.
enum class Term : std::uint8_t { plain, weighted, won };

/// `weights` and `keys` have an item for each place of `GroupLists::order`, which must not be null.
struct Terms {
  Term kind;
  const void* weights;  // of the accumulator's type
  const uint32_t* keys;
  const uint32_t* winners;  // a key for each element of the source, row-major
  int64_t columns;

  template <Term Kind, class Value>
  SAMEBITS_SHARED Value of(Value value, int64_t place, int64_t row, int64_t column) const {
    if constexpr (Kind == Term::weighted) {
      return value * static_cast<const Value*>(weights)[place];
    } else {
      return winners[row * columns + column] == keys[place] ? value : Value{};
    }
  }
};

inline constexpr int kGroupThreads = 128;
inline constexpr int kGroupLoads = 8;
inline constexpr int kMinChunkBits = 8;
inline constexpr int kMaxChunkBits = 12;
inline constexpr int kMaxLevels = 48 / kMinChunkBits;

/// One launch. scatter/plan.hpp explains levels and windows.
struct GroupPass {
  int level;      // earlier passes have written the levels below it
  bool finishes;  // folds groups into slots; otherwise chunks into states
  int64_t windows;
  /// The first blocks of the grid give a warp to each window or long group, in a grid-stride loop.
  /// The other blocks give a thread to each pack of a short group.
  int warp_blocks;
  int64_t blocks;
};

struct GroupArgs {
  GroupPass pass;
  GroupLists lists;
  const uint32_t* long_groups;
  const uint32_t* long_count;
  int64_t packs;          // in a row
  int64_t warps_per_row;  // each takes `across` packs
  Divisor by_packs;
  Divisor by_warps_per_row;
  int group_bits;  // log2 of the short groups that neighbouring threads take, before the next pack
  int across;      // the packs of a row that a warp takes side by side
  int chunk_bits;  // log2 of the items in a chunk
  bool include_self;
  bool fills_empty;
  DType written;
  Settings settings;
  Source source;
  char* output;
  alignas(16) char fill[16];
  char* scratch;
  int64_t level_starts[kMaxLevels + 1];  // byte offsets in `scratch`
  Layout positions;
  Layout slots;
  Layout source_columns;
  Layout output_columns;
  Terms terms;
};

/// The threads that look for a pack of a short group.
SAMEBITS_SHARED int64_t short_tasks(const GroupArgs& args) {
  return ((((args.lists.count - 1) >> args.group_bits) + 1) << args.group_bits) * args.packs;
}

inline constexpr int kStagingThreads = 512;

struct StagingArgs {
  const char* source;
  int64_t row_stride;
  int64_t rows;
  int columns;
  const std::uint16_t* tile_order;
  void* staged;
  Layout source_columns;
};

struct SoftmaxArgs {
  int64_t tasks;
  int64_t packs;  // in a row
  Divisor by_packs;
  bool of_log;
  const uint32_t* order;
  const uint32_t* groups;  // of each place of `order`
  // A row for each group, in the accumulator.
  const void* peaks;
  const void* factors;
  const char* source;
  char* output;
  int64_t source_stride;
  int64_t output_stride;
  Layout source_columns;
  Layout output_columns;
};

struct CopyArgs {
  const char* from;
  char* to;
  int64_t count;
  int bytes;
  Layout source;
  Layout output;
};

}  // namespace samebits::detail
