// The arguments of the kernels of matrix products.
#pragma once

#include "core/layout.hpp"
#include "product/kernels/tile.hpp"

namespace samebits::detail {

/// Strides count bytes.
struct ProductOperand {
  const char* data;
  int64_t edge_stride, depth_stride;
};

/// The result, or the bias.
template <class Char>
struct ResultArray {
  Char* data;
  int64_t row_stride, column_stride;
};

/// A task is one split of the leaves of one tile, or of one cluster's tiles. Tasks go down a band
/// of rows and then across, so those that run at once share rows and columns in the L2 cache.
struct TaskOrder {
  uint32_t tasks;
  Divisor32 in_split, in_matrix, in_band;
  uint32_t full_bands;
  Divisor32 band_height, last_band_height;

  struct Place {
    uint32_t split, batch, down, across;
  };

  SAMEBITS_SHARED Place place_of(uint32_t task) const {
    uint32_t split = task;
    uint32_t batch = in_split.divide(split);
    uint32_t band = in_matrix.divide(batch);
    uint32_t across = in_band.divide(band);
    const uint32_t down = (band < full_bands ? band_height : last_band_height).divide(across);
    return {split, batch, band * band_height.value() + down, across};
  }
};

struct ProductArgs {
  TaskOrder order;
  int64_t rows, columns, depth;
  /// The positions of k in one leaf, and in one split.
  int64_t leaf, split_depth;
  ProductOperand a, b;
  ResultArray<const char> bias;
  /// With several splits this is scratch, which takes each split's totals for `join_splits`.
  ResultArray<char> out;
  int64_t split_stride;
  /// Where a split has several leaves, each block keeps `levels` unfinished subtrees here.
  char* subtrees;
  int levels;
  Layout a_batch, b_batch, bias_batch, out_batch;
};

/// The batch axes that a tensor map has room for.
inline constexpr int kMaxMappedBatchAxes = kMaxTensorRank - 2;

struct WgmmaArgs {
  TensorMap a, b, out;
  /// TMA is slow outside an array. So the last tiles move back inside, to this row and column, and
  /// write some of their neighbours' outputs again. A box has no more lines than the operand.
  int last_row, last_column;
  int a_box_bytes, b_box_bytes;
  Divisor32 batch_extents[kMaxMappedBatchAxes];
  /// 0 along an axis over which the operand is broadcast, and 1 along the others.
  int a_moves[kMaxMappedBatchAxes], b_moves[kMaxMappedBatchAxes];
  ProductArgs product;
};

struct JoinArgs {
  /// The totals of each split, one after the other, and each in row-major order.
  const char* totals;
  int splits;
  uint32_t outputs;
  Divisor32 rows, columns;
  ProductArgs product;
};

}  // namespace samebits::detail
