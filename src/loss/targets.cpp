#include "loss/targets.hpp"

#include <atomic>

#include "core/type_names.hpp"
#include "loss/kernels/targets.hpp"
#include "runtime/cpu/threads.hpp"
#include "runtime/cuda/alarm.hpp"
#include "runtime/cuda/api.hpp"

namespace samebits::detail {
namespace {

struct TargetKernel {
  DType accumulator;

  auto operator<=>(const TargetKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  cuda::KernelSource source() const {
    return {{"loss/kernels/targets.cuh"},
            cuda::instance("look_up_targets", type_name(accumulator))};
  }
};

// These two return a bad target, if they find one.
std::optional<int64_t> run_on_cpu(const TargetArgs& args, DType accumulator) {
  std::atomic<bool> found = false;
  std::atomic<int64_t> bad = 0;
  cpu::share_out(args.rows, cpu::threads_for(8 * args.rows),
                 [&](int /*thread*/, int64_t row, int64_t end) {
                   for (int64_t target = 0; row < end; ++row) {
                     if (accumulator == DType::float32 ? look_up_target<float>(args, row, target)
                                                       : look_up_target<double>(args, row, target))
                       continue;
                     if (!found.exchange(true)) bad = target;
                   }
                 });
  return found ? std::optional(bad.load()) : std::nullopt;
}

std::optional<int64_t> run_on_gpu(TargetArgs& args, bool check, const Workspace& workspace) {
  const TargetKernel kernel{workspace.accumulator};
  if (sweep_log != nullptr) sweep_log->kernels.push_back(kernel.source());
  if (is_dry_run()) return std::nullopt;
  std::optional<cuda::Alarm> alarm;
  if (waits_for_check(check, workspace)) {
    args.alarm = alarm.emplace().word();
    args.bad_target = alarm->value();
  }
  const int device = workspace.device.index;
  enqueue(cuda::kernel_for(kernel, device),
          {checked_blocks(ceil_div(args.rows, kTargetThreads)), kTargetThreads}, &args,
          workspace.stream);
  if (!alarm) return std::nullopt;
  cuda::synchronize(device, workspace.stream);
  return *args.alarm != 0 ? std::optional(*args.bad_target) : std::nullopt;
}

}  // namespace

bool waits_for_check(bool wanted, const Workspace& workspace) {
  return wanted && !is_dry_run() && !cuda::is_capturing(workspace.stream);
}

Targets look_up_targets(const View& target, const View& values, bool picks, int axis,
                        const ClassLossOptions& options, Workspace& workspace) {
  TargetArgs args{};
  args.rows = checked_count(target.shape, "the target");
  // One allocation, with each array aligned for packs.
  const int64_t each = round_up(args.rows * size_of(DType::int64), kPackBytes);
  char* memory = workspace.bytes(4 * each);
  const auto array = [&](int number, DType dtype) {
    return MutableView(memory + number * each, dtype, target.shape, workspace.device);
  };
  const DType accumulator = workspace.accumulator;
  Targets targets{array(0, DType::int64), array(1, accumulator), array(2, accumulator),
                  array(3, accumulator)};
  if (args.rows == 0) return targets;

  PerAxis<Axis> rows;
  for (int i = target.shape.size() - 1; i >= 0; --i)
    rows.push_back({target.shape[i], target.byte_strides[i], picks ? values.byte_strides[i] : 0});
  rows = merged(rows, "kept");
  args.target_rows = Layout(rows, &Axis::in_stride);
  args.value_rows = Layout(rows, &Axis::out_stride);
  args.targets = static_cast<const char*>(target.data);
  args.target_dtype = target.dtype;
  const auto by_class = [](const View& view, int own_axis) {
    return ByClass{static_cast<const char*>(view.data), view.byte_strides[own_axis], view.dtype};
  };
  if (picks) args.values = by_class(values, axis);
  if (options.weight) args.weights = by_class(*options.weight, 0);
  args.classes = values.shape[axis];
  args.ignore_index = options.ignore_index;
  args.positions = static_cast<int64_t*>(targets.positions.data);
  args.picked = targets.picked.data;
  args.weight = targets.weight.data;
  args.counted = targets.counted.data;
  args.asserts = options.asserts;

  const auto bad = is_cpu(workspace.device) ? run_on_cpu(args, accumulator)
                                            : run_on_gpu(args, options.check, workspace);
  if (bad) {
    const bool is_unsigned = target.dtype == DType::uint64;
    throw std::out_of_range(
        "target " +
        (is_unsigned ? std::to_string(static_cast<uint64_t>(*bad)) : std::to_string(*bad)) +
        " is out of range for " + std::to_string(args.classes) + " classes");
  }
  return targets;
}

}  // namespace samebits::detail
