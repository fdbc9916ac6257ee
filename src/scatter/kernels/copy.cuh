// Copies `x` to the output before a call that is not in place, for any strides.
#pragma once

#include "runtime/kernels/launch_order.cuh"
#include "scatter/kernels/args.hpp"

namespace samebits::detail::cuda {

template <class Unit>
__global__ void copy_elements(const __grid_constant__ CopyArgs args) {
  const int64_t element = int64_t{blockIdx.x} * kGroupThreads + threadIdx.x;
  begin_pass(Sync::first);
  if (element >= args.count) return;
  const auto* from = reinterpret_cast<const Unit*>(args.from + args.source.offset(element));
  auto* to = reinterpret_cast<Unit*>(args.to + args.output.offset(element));
  for (int i = 0; i < args.bytes / sizeof(Unit); ++i) to[i] = from[i];
}

}  // namespace samebits::detail::cuda
