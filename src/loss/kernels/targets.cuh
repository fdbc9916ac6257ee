// Looks up the target of each row, with a thread for each.
#pragma once

#include "loss/kernels/targets.hpp"
#include "runtime/kernels/launch_order.cuh"

namespace samebits::detail::cuda {

template <class T>
__global__ __launch_bounds__(kTargetThreads) void look_up_targets(
    const __grid_constant__ TargetArgs args) {
  const int64_t row = int64_t{blockIdx.x} * kTargetThreads + threadIdx.x;
  begin_pass(Sync::first);
  int64_t target;
  if (row >= args.rows || look_up_target<T>(args, row, target)) return;
  if (args.alarm != nullptr) {
    *args.bad_target = target;
    *args.alarm = 1;
  } else if (args.asserts) {
    printf("samebits: target %lld is out of range for %lld classes\n",
           static_cast<long long>(target), static_cast<long long>(args.classes));
    assert(!"target out of bounds");
  }
}

}  // namespace samebits::detail::cuda
