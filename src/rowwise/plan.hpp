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
  Shape shape;  // for fused_rows: x threads a row in each of `steps` blocks, and y rows a block
  int64_t blocks;
  int shared_bytes;
  RowwiseArgs args;
};

/// A forced route is the reduction's, so nothing is fused. A forced shape alone is fused_rows'.
RowwisePlan plan_rowwise(const RowwiseProblem& problem, const GpuLimits& gpu,
                         const Forced& forced = {});

std::string describe(const RowwisePlan& plan);

}  // namespace samebits::detail
