// What the planner and the kernels agree on: sizes and arguments.
#pragma once

#include "ops/operands.hpp"
#include "reduce/strided/kernels/paneling.hpp"
#include "reduce/strided/kernels/tiling.hpp"

namespace samebits::detail {

/// A tile is what a warp folds in one step of a row route.
inline constexpr int kMaxTilesInPart = 128;
inline constexpr int kChainThreads = 128;
inline constexpr int kChainFillers = kChainThreads - kWarpSize;
/// Up to three strips join from left to right in the tree.
inline constexpr int kFewStrip = 4;
inline constexpr int kFewInputs = 3 * kFewStrip;
inline constexpr int kFewOutputs = 4;
inline constexpr int kFewThreads = 128;
/// The longest chain that one thread takes alone.
inline constexpr int kShortChain = 64;

/// The states that a long chain takes at a time. It holds two such batches in shared memory.
SAMEBITS_SHARED constexpr int chain_batch(int state_bytes) {
  return kChainFillers * (state_bytes < 24 ? 24 / state_bytes : 1);
}

/// Each output's `length` inputs are cut into parts of a power-of-two length, hence subtrees. On
/// the route `tiles`, `packs` counts teams, and the three layouts are those of `lay_out_teams`.
struct KernelArgs {
  int64_t length;
  int64_t packs;  // of outputs; outside the column routes a pack is one output
  int64_t parts;
  int64_t tiles;       // of x packs, in the column routes
  Divisor by_fastest;  // by `tiles` there, by `parts` elsewhere
  int steps;
  Sync sync;
  int64_t line_outputs;  // the extent of the innermost kept axis
  Divisor by_line_packs;
  char* followed;  // if set, block 0 is a follower, and the others publish their states here
  Settings settings;
  Source source;
  Sink sink;
  Layout kept;
  Layout reduced;
  Layout written;
  union {
    Tiling tiling;
    Paneling paneling;
  };
};

/// An operand of a map, after the first.
struct OperandArgs {
  Source source;
  Layout kept;
  Layout reduced;
};

/// Only kernels with a map take these, since a launch copies all of its arguments.
struct MappedArgs : KernelArgs {
  OperandArgs others[2];
};

/// The shared memory that holds a staged tile: room to start off a pack boundary, in whole
/// 128-byte lines because packs are permuted within those.
SAMEBITS_SHARED constexpr int staged_bytes(int tile_bytes) {
  return ceil_div(tile_bytes + kPackBytes, 128) * 128;
}

}  // namespace samebits::detail
