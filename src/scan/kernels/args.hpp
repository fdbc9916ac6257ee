// What the planner and the kernels of scans agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/operands.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

inline constexpr int kScanThreads = 256;
/// A tile's number is read in digits of this many bits. See scan/kernels/earlier.cuh.
inline constexpr int kScanDigitBits = 3;

/// A block takes one tile of one strip. A strip is some neighbouring lines, and a tile is an
/// aligned run of their positions.
struct ScanArgs {
  Source source;
  char* output;
  /// Along the scanned axis. On the row routes these count packs, and else elements.
  int64_t length, in_stride, out_stride;
  /// The elements of a line after its last whole pack.
  int tail;
  /// On the column route this counts packs of lines, as do the layouts.
  int64_t lines;
  uint32_t tiles;  // in a line
  Divisor32 strips;
  /// On the row routes, log2 of the packs that a tile has room for in each line.
  int span_bits;
  /// Log2 of the threads, or on the row routes the warps, that share a line's part of a tile.
  int team_bits;
  /// Zeroed scratch: a counter of the blocks that have started, and then the totals they publish.
  uint64_t* board;
  Settings settings;
  Layout inputs, outputs;
};

}  // namespace samebits::detail
