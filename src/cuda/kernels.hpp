// Finds the compiled kernel for a pass. Every kernel takes one KernelArgs.
#pragma once

#include "plan/pass.hpp"

namespace samebits::detail::cuda {

/// The catalog's entries are dealt round this many translation units, which build in parallel.
inline constexpr int kShards = SAMEBITS_KERNEL_SHARDS;

template <int Shard>
const void* find_kernel(int operation, Route route, DType stored);

}  // namespace samebits::detail::cuda
