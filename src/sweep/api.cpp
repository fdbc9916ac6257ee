// Collects a sweep's operands, and sends it to the back end of its device.
#include "sweep/api.hpp"

#include "runtime/cuda/api.hpp"
#include "sweep/cpu.hpp"
#include "sweep/gpu.hpp"

namespace samebits::detail {

Dims collapsed(Dims shape, AxisSet axes) {
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((axes & only_axis(axis)) != 0) shape[axis] = 1;
  }
  return shape;
}

char* Workspace::bytes(int64_t count) {
  if (is_dry_run()) return static_cast<char*>(placeholder_address());
  blocks_.push_back(is_cpu(device)
                        ? std::shared_ptr<void>(new char[count], std::default_delete<char[]>())
                        : cuda::take_scratch(count, device.index, stream, allocator_));
  return static_cast<char*>(blocks_.back().get());
}

Sweep::Sweep(Workspace& workspace, const Dims& shape, AxisSet reduced)
    : workspace_(workspace), reduced_(reduced) {
  problem_.accumulator = workspace.accumulator;
  for (const int64_t extent : shape) axes_.push_back({extent, {}});
}

OperandRange Sweep::add(Operands operands, int expected) {
  const int first = problem_.operand_count;
  if (std::ssize(operands) != expected || first + expected > kMaxSweepOperands) {
    throw std::logic_error("a sweep has the wrong number of operands");
  }
  for (const SweepOperand& operand : operands) {
    const int number = problem_.operand_count++;
    problem_.operands[number] = operand.entry_;
    const int rank = operand.shape_ == nullptr ? 0 : operand.shape_->size();
    for (int axis = 0; axis < rank; ++axis) {
      if ((*operand.shape_)[axis] > 1)
        axes_[axes_.size() - rank + axis].strides[number] = (*operand.strides_)[axis];
    }
  }
  return {first, first + expected};
}

void Sweep::run() {
  for (int axis = axes_.size() - 1; axis >= 0; --axis) {
    if (axes_[axis].extent == 1) continue;
    ((reduced_ & only_axis(axis)) != 0 ? problem_.along : problem_.kept).push_back(axes_[axis]);
  }
  problem_.prepare();
  if (problem_.rows == 0 || (!problem_.folds() && !problem_.writes())) return;
  is_cpu(workspace_.device) ? cpu::sweep(problem_, workspace_) : cuda::sweep(problem_, workspace_);
}

std::vector<cuda::KernelSource> kernels_of(const std::function<void(const Placeholder&)>& calls) {
  SweepLog log;
  log.dry = true;
  const std::unique_ptr<SweepLog*, void (*)(SweepLog**)> restore(
      &sweep_log, [](SweepLog** current) { *current = nullptr; });
  sweep_log = &log;
  int64_t made = 0;
  calls([&](const Dims& shape, DType dtype) {
    return MutableView(static_cast<char*>(placeholder_address()) + (++made << 40), dtype, shape,
                       Device::cuda());
  });
  return log.kernels;
}

}  // namespace samebits::detail
