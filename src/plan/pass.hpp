// What the planner and the kernels agree on: the routes, their sizes and their arguments.
#pragma once

#include "plan/paneling.hpp"
#include "plan/tiling.hpp"

namespace samebits::detail {

enum class Route : std::uint8_t {
  rows,                // lanes along a contiguous reduced axis, in aligned packs
  misaligned_rows,     // the same at any address and length
  general_rows,        // lanes along the reduced axes, an element at a time: any strides and type
  columns,             // lanes across a contiguous kept axis, in aligned packs
  misaligned_columns,  // the same at any address and width
  general_columns,     // lanes across the kept axes, an element at a time: any strides and type
  tiles,               // any strides, gathered into shared memory in the memory's order
  panels,              // transposed matrices of narrow elements, staged in shared memory
  few_inputs,          // several outputs for each thread, of a few inputs or of one repeated
  slabs,               // dense input with few columns or short rows, staged in shared memory
  combine,             // the tree over an earlier pass's states
  spread,              // finishes each output from one such state
  chain,               // the left-to-right joins of inner_tree
  mark_pending,        // prepares states for a follower, which makes those joins during the read
};

constexpr bool is_rows(Route route) {
  return route <= Route::general_rows || route == Route::combine;
}
constexpr bool is_columns(Route route) {
  return route >= Route::columns && route <= Route::general_columns;
}
/// Whether the route has no choice of block shape.
constexpr bool shapes_itself(Route route) {
  return route >= Route::tiles && route <= Route::few_inputs;
}
constexpr bool reads_states(Route route) {
  return route >= Route::combine && route <= Route::chain;
}

inline constexpr int kMaxThreads = 512;
inline constexpr int kMaxSharedBytes = 48 << 10;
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

/// Whether a tuned input type of this size has the route. Wide elements load well one by one, and
/// wide states would take too much scratch for the short subtrees of panels. Where any order will
/// do, nothing is transposed.
constexpr bool is_compiled(Route route, int element_bytes, int state_bytes, bool any_order) {
  if (route == Route::panels) return element_bytes == 2 && state_bytes <= 8 && !any_order;
  if (route == Route::misaligned_rows) return element_bytes < 8;
  return element_bytes < kPackBytes ||
         (route != Route::slabs && route != Route::misaligned_columns);
}

/// The elements in one load. A column lane holds a state for each, so wide states narrow it.
constexpr int pack_width(Route route, int element_bytes, int state_bytes) {
  const int full = kPackBytes / element_bytes;
  const int affordable = static_cast<int>(std::bit_floor(96U / state_bytes));
  if (route == Route::rows || route == Route::misaligned_rows) return full;
  if (route == Route::columns || route == Route::misaligned_columns) {
    return std::min(full, affordable);
  }
  return 1;
}

/// The loads that a thread folds in one step.
constexpr int loads_per_step(Route route) {
  if (route == Route::slabs) return 32;
  const bool few =
      route == Route::rows || route == Route::misaligned_rows || route == Route::misaligned_columns;
  return few ? 4 : 8;
}

/// A block of x by y threads.
///   rows:    x threads fold one part of a row in `steps` steps; a block holds y such teams.
///   columns: x packs side by side; y groups of threads each fold `steps` steps of rows.
///   slabs:   `steps` batches of x outputs; y groups of threads each fold one step of rows.
struct Shape {
  int x;
  int y;
  int steps;
};

/// Where GPUs have dependent launch, a kernel is launched while its predecessor still runs.
enum class Sync : std::uint8_t {
  first,      // lets its successor launch only once the caller's earlier work has ended
  dependent,  // lets it launch at once
};

struct Source {
  const char* data;
  const char* end;  // of the whole array
  bool plain;       // aligned, and converted by a cast alone
  Conversion conversion;
};

struct Sink {
  char* data;
  int64_t part_stride;
  int64_t lane_stride;  // between the outputs of one pack
  bool partial;         // takes states, not results
  DType dtype;
  Second second;
};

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

/// The shared memory that holds a staged tile: room to start off a pack boundary, in whole
/// 128-byte lines because packs are permuted within those.
SAMEBITS_SHARED constexpr int staged_bytes(int tile_bytes) {
  return ceil_div(tile_bytes + kPackBytes, 128) * 128;
}

}  // namespace samebits::detail
