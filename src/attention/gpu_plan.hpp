// Chooses the kernels of attention on a GPU. No choice here changes a bit.
#pragma once

#include <vector>

#include "attention/gpu_kernels.hpp"
#include "attention/problem.hpp"

namespace samebits::detail::attention {

/// What a test has chosen for this thread. Zeros leave a choice to the planner.
struct Forced {
  std::optional<Route> route;
  int warps = 0, lines = 0, slots = 0, blocks = 0;
  std::optional<bool> splits;
};
inline thread_local Forced forced;

struct PassPlan {
  PassKernel kernel;
  TileOrder order;
  /// Fewer than the tasks, if a block takes several.
  int64_t most_blocks = kMaxElements;

  cuda::Launch launch() const;
};

struct GpuPlan {
  std::vector<PassPlan> passes;
  bool sorts_queries = false;
  /// Each chunk has its own block, and a second kernel joins them.
  bool splits = false;
  int partial_pitch = 0;

  /// Where each part of the scratch starts. The summaries start at 0, and all before the order is
  /// cleared.
  int64_t seen_at = 0, order_at = 0, partials_at = 0, scratch_bytes = 0;
};

/// The problem has a sequence and a head.
GpuPlan plan_forward(const Problem& problem, const GpuLimits& gpu, StepUnit unit);
GpuPlan plan_backward(const Problem& problem, const GpuLimits& gpu, StepUnit unit);

MaskAccess mask_access(const Problem& problem);

/// Those of prefill, decoding and training without a mask, for heads of 64 and 128.
std::vector<cuda::KernelSource> usual_kernels(DType dtype, int architecture);

}  // namespace samebits::detail::attention
