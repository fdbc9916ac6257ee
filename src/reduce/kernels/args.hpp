// What the planner and the kernels agree on: sizes and arguments.
#pragma once

#include "ops/operands.hpp"
#include "reduce/strided/kernels/panel_indexing.hpp"
#include "reduce/strided/kernels/tile_indexing.hpp"

namespace samebits::detail {

/// A burst is what a warp loads in one step of a row route. One warp joins a split's bursts.
inline constexpr int kMaxBurstsInSplit = 128;
inline constexpr int kChainThreads = 128;
/// The threads of a chain that load states while its first warp joins them.
inline constexpr int kChainFillers = kChainThreads - kWarpSize;
/// The route `few_inputs` joins its strips from left to right, which is the tree for up to three.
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

/// Each output's `length` inputs are cut into `splits` splits, whose length is a power of two. On
/// the route `tiles`, `packs` counts teams, and the three layouts are those of `lay_out_teams`.
struct KernelArgs {
  int64_t length;
  int64_t packs;  // of outputs; outside the column routes a pack is one output
  int64_t splits;
  int64_t blocks_across;  // the blocks that cover all outputs once, in the column routes and slabs
  Divisor by_fastest;     // by `blocks_across` in the column routes, by `splits` elsewhere
  int steps;
  Sync sync;
  int64_t line_outputs;  // the extent of the innermost kept axis
  Divisor by_line_packs;
  char* followed;  // if set, blocks publish their states here for block 0; see chain.cuh
  Settings settings;
  Source source;
  Sink sink;
  Layout kept;
  Layout reduced;
  Layout written;
  union {
    TileIndexing tile_indexing;
    PanelIndexing panel_indexing;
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

/// The shared memory for a tile of the route `slabs`. It has a spare pack for a misaligned start,
/// and is rounded up to 128 bytes because the swizzle permutes packs within those.
SAMEBITS_SHARED constexpr int staged_bytes(int tile_bytes) {
  return ceil_div(tile_bytes + kPackBytes, 128) * 128;
}

}  // namespace samebits::detail
