// What the planner and the row-wise kernels agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/operands.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

inline constexpr int kRowwiseLoads = 4;
inline constexpr int kRowwiseThreads = 128;
inline constexpr int kFusedTileBytes = kWarpSize * kRowwiseLoads * kPackBytes;

struct Weight {
  const char* data;  // null if there is none
  int64_t stride;
  DType dtype;
};

struct RowwiseArgs {
  Settings settings;
  Source source;
  char* output;
  DType written;
  Weight weight;
  int64_t length;     // of a row
  int64_t in_stride;  // along it
  int64_t out_stride;
  int64_t rows;
  Layout row_inputs;
  Layout row_outputs;

  // fused_rows
  bool aligned;
  bool weight_aligned;
  int tiles;  // in a row
  int block_tiles;
  int cluster_bits;

  // The others: a thread takes kRowwiseLoads packs, `step` positions apart.
  const char* factors;
  bool across;
  int64_t tasks;
  int64_t step;
  int64_t line;  // threads side by side: along a row, or across the innermost kept axis
  Divisor by_line;
  Divisor by_step;
};

}  // namespace samebits::detail
