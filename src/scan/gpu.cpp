// Names the kernel of a scan's plan, and launches it.
#include "scan/gpu.hpp"

#include "core/validation.hpp"
#include "ops/loader_name.hpp"
#include "runtime/cuda/api.hpp"
#include "scan/api.hpp"
#include "scan/gpu_plan.hpp"

namespace samebits::detail {
namespace {

struct ScanKernel {
  ScanKernel(const ScanProblem& problem, const ScanPlan& plan)
      : operation(problem.operation.index),
        route(plan.route),
        loader(plan.width > 1 ? cuda::LoaderName::of_packs(problem.conversion.stored, plan.width)
                              : cuda::LoaderName::of_elements(plan.args.source)),
        reverses_packs(plan.reverses_packs),
        is_ragged(plan.args.tail > 0),
        written(problem.written),
        loads(plan.loads) {}

  auto operator<=>(const ScanKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  cuda::KernelSource source() const {
    const std::string_view op = operation_at(operation).type;
    std::string loading = loader.for_operation(op);
    if (reverses_packs) loading = cuda::instance("Reversing", loading);
    if (is_ragged) loading = cuda::instance("Ragged", loading);
    return {{route == ScanRoute::columns ? "scan/kernels/columns.cuh" : "scan/kernels/rows.cuh",
             "ops/catalog.hpp"},
            cuda::instance(kScanRouteNames[static_cast<int>(route)], op, loading,
                           type_name(written), loads)};
  }

  int operation;
  ScanRoute route;
  cuda::LoaderName loader;
  bool reverses_packs;
  bool is_ragged;
  DType written;
  int loads;
};

}  // namespace

void cuda::scan(const ScanProblem& problem, Stream stream, Allocator* allocator) {
  const int device = problem.device.index;
  ScanPlan plan = plan_scan(problem);
  const Kernel& kernel = kernel_for(ScanKernel(problem, plan), device);
  const auto board = take_scratch(plan.board_bytes, device, stream, allocator);
  plan.args.board = static_cast<uint64_t*>(board.get());
  if (plan.board_bytes > 0) clear(board.get(), plan.board_bytes, device, stream);
  enqueue(kernel, {plan.blocks, kScanThreads, 1, plan.shared_bytes}, &plan.args, stream);
}

std::vector<cuda::KernelSource> scan_kernels(DType input) {
  std::vector<cuda::KernelSource> sources;
  const DType result = result_dtype(Reduction::sum, input, {});
  const auto output_for = [&](const View& x) {
    return MutableView(static_cast<char*>(placeholder_address()) + (int64_t{1} << 60), result,
                       x.shape);
  };
  for (const int64_t length : {32, 33, 8192, 8193}) {
    const View x(placeholder_address(), input, {length, length});
    for (const int axis : {0, 1}) {
      ScanProblem problem = make_scan(Scan::cumsum, x, axis, output_for(x), {});
      sources.push_back(ScanKernel(problem, plan_scan(problem)).source());
      problem.reverse();
      sources.push_back(ScanKernel(problem, plan_scan(problem)).source());
    }
  }
  const View ragged(placeholder_address(), input, {8193});
  const ScanProblem vector = make_scan(Scan::cumsum, ragged, 0, output_for(ragged), {});
  sources.push_back(ScanKernel(vector, plan_scan(vector)).source());
  return sources;
}

}  // namespace samebits::detail
