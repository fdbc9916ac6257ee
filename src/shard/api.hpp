// The steps of a partial reduction: fold a shard, merge parts and finish. The caller owns the
// memory of the states.
#pragma once

#include "shard/problem.hpp"

namespace samebits::detail {

void fold_shard(const Shard& shard, char* states, Stream stream, Allocator* allocator);
void run_merges(const Part& part, const std::vector<Merge>& merges, char* states, Device device,
                Stream stream, Allocator* allocator);
void run_finishings(const std::vector<Problem>& finishings, Stream stream);

/// The kernels that parts of such inputs can need, beside those of their reductions.
std::vector<cuda::KernelSource> shard_kernels(DType input);

}  // namespace samebits::detail
