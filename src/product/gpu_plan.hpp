// How a GPU runs a matrix product. No choice here changes a bit.
#pragma once

#include "product/gpu_tuning.hpp"
#include "product/kernels/args.hpp"
#include "product/tensor_cores.hpp"

namespace samebits::detail {

/// What `samebits.testing.forced_product` has chosen for this thread.
struct ForcedProduct {
  std::optional<GpuProductRoute> route;
  std::optional<ProductTile> tile;
};
inline thread_local ForcedProduct forced_product;

struct GpuProductPlan {
  ProductProblem problem;
  bool is_transposed;
  ProductKernel kernel = {};
  cuda::Launch launch = {};
  /// Blocks may share a tile's leaves, in runs that are subtrees. So this is a power of two, or
  /// else the count of all leaves.
  int64_t leaves_in_split = 0, splits = 0;

  /// A cluster's tiles count as one.
  int64_t tiles_down() const {
    return ceil_div(problem.rows.extent, kernel.tile.rows * kernel.tile.cluster_rows);
  }
  int64_t tiles_across() const {
    return ceil_div(problem.columns.extent, kernel.tile.columns * kernel.tile.cluster_columns);
  }
  int64_t tiles() const { return element_count(problem.batch) * tiles_down() * tiles_across(); }
  int64_t tasks() const { return tiles() * splits; }

  /// The scratch holds each block's unfinished subtrees, and then the totals of each split.
  int levels() const { return static_cast<int>(std::bit_width<uint64_t>(leaves_in_split - 1)); }
  int64_t subtree_bytes() const;
  int64_t bytes_of_split() const;
  int64_t scratch_bytes() const {
    return subtree_bytes() + (splits > 1 ? splits * bytes_of_split() : 0);
  }
};

/// The problem has at least one output.
GpuProductPlan plan_gpu_product(const ProductProblem& problem, const GpuLimits& gpu, StepUnit unit);

TaskOrder task_order(const GpuProductPlan& plan);
ResultAccess result_access(const ProductProblem& problem);

/// The kernels for `x @ weight.T`, with a bias and without, and for both its gradients,
/// as long as k fits one leaf.
std::vector<ProductKernel> linear_layer_kernels(DType dtype, int architecture);

}  // namespace samebits::detail
