// What the planner and the row-wise kernels agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/operands.hpp"
#include "runtime/kernels/hardware.hpp"

namespace samebits::detail {

inline constexpr int kRowwiseLoads = 4;
inline constexpr int kRowwiseThreads = 128;
inline constexpr int kFusedBurstBytes = kWarpSize * kRowwiseLoads * kPackBytes;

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
  int64_t in_stride;  // along a row
  int64_t out_stride;
  int64_t rows;
  Layout row_inputs;
  Layout row_outputs;

  // For the route fused_rows.
  bool aligned;  // every row starts and ends on a pack boundary
  bool weight_aligned;
  int bursts;        // in a row
  int block_bursts;  // of one row, in each block
  int cluster_bits;  // log2 of the blocks that share a row

  // For the other routes, in which a thread takes kRowwiseLoads packs, `step` positions apart.
  const char* factors;
  bool across;  // neighbouring threads take neighbouring rows
  int64_t tasks;
  int64_t step;
  int64_t line;  // threads side by side: along a row, or across the innermost kept axis
  Divisor by_line;
  Divisor by_step;
};

}  // namespace samebits::detail
