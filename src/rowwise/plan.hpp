// The GPU planner of row-wise operations. Pure host code.
#pragma once

#include "rowwise/problem.hpp"
#include "runtime/cuda/api.hpp"

namespace samebits::detail {

/// `fused_rows` holds each row in the shared memory of a block or a cluster, and reads it once. The
/// others follow a reduction, with lanes along the rows or across them.
enum class RowwiseRoute : std::uint8_t { fused_rows, scale_packs, scale_elements };

struct RowwisePlan {
  RowwiseRoute route;
  /// For fused_rows, a block takes y rows with x threads each, and `steps` blocks share a row.
  Shape shape;
  int64_t blocks;
  int shared_bytes;
  RowwiseArgs args;
  bool by_sweep;  // a sweep's kernel takes the place of that of fused_rows
};

/// A forced route applies to the reduction, and so rules out fused_rows. A forced shape without a
/// route applies to fused_rows.
RowwisePlan plan_rowwise(const RowwiseProblem& problem, const GpuLimits& gpu,
                         const Forced& forced = {});

std::string describe(const RowwisePlan& plan);

}  // namespace samebits::detail
