// How a block cuts up its part of a product, and how it lays that out in shared memory. No choice
// here changes a bit.
//
// An operand's *edge* is its axis other than k: the rows of `a`, or the columns of `b`. The lines
// of an operand, in global and in shared memory, run along k or along the edge.
#pragma once

#include "ops/kernels/steps.hpp"
#include "runtime/kernels/tensor_map.hpp"

namespace samebits::detail {

enum class LineOrder : int { as_stored, along_k, along_edge };  // NOLINT(performance-enum-size)

struct ProductTile {
  /// The outputs of one block.
  int rows, columns;
  /// The outputs of one worker: a warpgroup for wgmma, a warp for mma.sync, or else a thread.
  int worker_rows, worker_columns;
  /// A stage holds `depth` positions of k of both operands. The block goes round a ring of them.
  int depth, stages;
  /// How many blocks are meant to share a multiprocessor.
  int blocks = 1;
  /// Without wgmma: threads that only fill stages. If there are none, all threads do that.
  int copiers = 0;
  /// With wgmma: the blocks of a cluster lie below or beside one another, and share an operand.
  int cluster_rows = 1, cluster_columns = 1;
  /// For fused multiply-adds: how the lines of a stage run. Turning them costs narrow copies.
  LineOrder lines = LineOrder::as_stored;

  SAMEBITS_SHARED constexpr int workers_down() const { return ceil_div(rows, worker_rows); }
  SAMEBITS_SHARED constexpr int workers_across() const { return columns / worker_columns; }
  SAMEBITS_SHARED constexpr int workers() const { return workers_down() * workers_across(); }
  SAMEBITS_SHARED constexpr int cluster_blocks() const { return cluster_rows * cluster_columns; }
};

/// One operand's part of a stage that threads fill.
struct PaddedLines {
  int lines, pitch;

  /// A pitch of an odd number of packs puts eight neighbouring lines on different banks. Lines of
  /// 16-bit elements always have a pack to spare, which ShiftingCopier needs.
  SAMEBITS_SHARED constexpr PaddedLines(int edge, int depth, bool along_k, int element_bytes)
      : lines(along_k ? edge : depth),
        pitch(((ceil_div((along_k ? depth : edge) * element_bytes, kPackBytes) +
                (element_bytes == 2 ? 1 : 0)) |
               1) *
              kPackBytes) {}
  SAMEBITS_SHARED constexpr int bytes() const { return lines * pitch; }
};

/// The longest line of a box that divides a run of 16-bit elements, a multiple of 16.
SAMEBITS_SHARED constexpr int line_bytes_for(int elements) {
  return elements % 64 == 0 ? 128 : elements % 32 == 0 ? 64 : 32;
}

/// TMA fills an operand's part of a stage with such boxes, side by side.
SAMEBITS_SHARED constexpr Box operand_box(int edge, int depth, bool along_k) {
  return {line_bytes_for(along_k ? depth : edge), along_k ? edge : depth};
}

/// A warp hands its results to TMA in such boxes.
SAMEBITS_SHARED constexpr Box result_box(const ProductTile& tile) {
  return {line_bytes_for(tile.columns), kWarpRows};
}

/// A wgmma kernel's shared memory holds the stages, then `result_boxes` boxes for each warp, and
/// then two barriers for each stage.
struct WgmmaMemory {
  int stage_bytes, results_at, barriers_at, bytes;

  SAMEBITS_SHARED constexpr WgmmaMemory(const ProductTile& tile, int result_boxes)
      : stage_bytes((tile.rows + tile.columns) * tile.depth * 2),
        results_at(tile.stages * stage_bytes),
        // wgmma reads 64 rows of 128 bytes even where a tile has fewer, so those must exist.
        barriers_at(results_at + 4 * tile.workers() * result_boxes * result_box(tile).bytes() +
                    (tile.rows < kWgmmaRows ? (kWgmmaRows - tile.rows) * 128 : 0)),
        bytes(barriers_at + 2 * tile.stages * 8) {}
};

}  // namespace samebits::detail
