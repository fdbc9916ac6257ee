// Runs the steps of one call on either device, and holds their scratch until the call ends.
#pragma once

#include <vector>

#include "runtime/cpu/threads.hpp"
#include "runtime/cuda/api.hpp"
#include "scatter/cpu_loops.hpp"
#include "scatter/problem.hpp"

namespace samebits::detail {

template <class Step>
struct StepKernel {
  auto operator<=>(const StepKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  cuda::KernelSource source() const {
    return {{"scatter/kernels/steps.cuh", "scatter/kernels/group_steps.hpp"},
            cuda::instance("run_step", Step::kName)};
  }
};

template <class... Steps>
std::vector<cuda::KernelSource> sources_of() {
  return {StepKernel<Steps>{}.source()...};
}

class Stepper {
 public:
  Stepper(Device device, const GroupOptions& options) : device_(device), options_(options) {}

  /// Uninitialised.
  template <class T>
  T* take(int64_t count) {
    scratch_.push_back(is_cpu(device_) ? std::shared_ptr<T[]>(new T[count])
                                       : cuda::take_scratch(count * sizeof(T), device_.index,
                                                            options_.stream, options_.allocator));
    return static_cast<T*>(scratch_.back().get());
  }

  /// `cost` is about the number of elements that a task touches.
  template <class Step>
  void run(const Step& step, int64_t cost = 1) const {
    if (step.tasks == 0) return;
    if (is_cpu(device_)) return run_on_cpu(step, cost);
    cuda::enqueue(cuda::kernel_for(StepKernel<Step>{}, device_.index),
                  {checked_blocks(ceil_div(step.tasks, kGroupThreads)), kGroupThreads}, &step,
                  options_.stream);
  }

  template <class Step>
  static void run_on_cpu(const Step& step, int64_t cost) {
    cpu::share_out(step.tasks, cpu::threads_for(step.tasks * cost),
                   [&](int, int64_t first, int64_t end) { cpu::run_tasks(step, first, end); });
  }

 private:
  Device device_;
  GroupOptions options_;
  std::vector<std::shared_ptr<void>> scratch_;
};

}  // namespace samebits::detail
