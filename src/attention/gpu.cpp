// Fills in the arguments of attention's kernels, and launches them as the plan says.
#include "attention/gpu.hpp"

namespace samebits::detail::attention {

void run_on_gpu(const Problem& problem, const GpuPlan& plan, Stream stream, Allocator* allocator) {
  const int device = problem.device.index;
  const auto scratch = cuda::take_scratch(plan.scratch_bytes, device, stream, allocator);
  char* memory = static_cast<char*>(scratch.get());
  Args args{problem, {},      Divisor32(problem.bundles_in_sequence()),
            nullptr, nullptr, plan.partial_pitch};
  const auto launch = [&](const auto& kernel, const cuda::Launch& shape) {
    if (shape.blocks > 0) cuda::enqueue(cuda::kernel_for(kernel, device), shape, &args, stream);
  };
  if (problem.mask.exists()) {
    args.summaries = reinterpret_cast<MaskSummary*>(memory);
    args.seen = reinterpret_cast<uint32_t*>(memory + plan.seen_at);
    const int64_t blocks =
        checked_blocks(problem.masks() * ceil_div(problem.queries, kSummaryWarps) *
                       ceil_div(problem.keys, kKeysInPiece));
    cuda::clear(memory, plan.order_at, device, stream);
    launch(mask_access(problem), {blocks, kSummaryWarps * kWarpSize});
  }
  if (plan.sorts_queries) {
    args.order = reinterpret_cast<int*>(memory + plan.order_at);
    launch(SortKernel{}, {problem.masks(), kSortWarps * kWarpSize});
  }
  if (plan.splits) args.partials = reinterpret_cast<float*>(memory + plan.partials_at);
  if (problem.of_scores != nullptr)
    cuda::clear(problem.of_scores, problem.all_rows() * problem.keys * sizeof(float), device,
                stream);
  for (const PassPlan& pass : plan.passes) {
    args.tasks = pass.order;
    launch(pass.kernel, pass.launch());
  }
  if (plan.splits)
    launch(ChunkJoinKernel{problem.dtype}, {problem.all_rows(), plan.partial_pitch - kChunkSums});
}

}  // namespace samebits::detail::attention
