// Runs a step with one thread for each of its tasks. scatter/stepper.hpp launches it.
#pragma once

#include "runtime/kernels/launch_order.cuh"
#include "scatter/kernels/args.hpp"

namespace samebits::detail::cuda {

template <class Step>
__global__ __launch_bounds__(kGroupThreads) void run_step(const __grid_constant__ Step step) {
  const int64_t task = int64_t{blockIdx.x} * kGroupThreads + threadIdx.x;
  begin_pass(Sync::first);
  if (task < step.tasks) step.run(task, task + 1);
}

}  // namespace samebits::detail::cuda
