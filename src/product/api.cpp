#include "product/api.hpp"

#include <sstream>

#include "product/cpu.hpp"
#include "product/gpu.hpp"
#include "runtime/cpu/instruction_sets.hpp"

namespace samebits {
namespace detail {
namespace {

GpuProductPlan plan_on_gpu(const ProductProblem& problem, Stream stream) {
  const int device = problem.device.index;
  return plan_gpu_product(problem, cuda::limits(device, stream), step_unit(problem.dtype, device));
}

void describe_route(std::ostream& text, const CpuProductPlan& plan) {
  text << kCpuProductRouteNames[static_cast<int>(plan.route)] << " (" << cpu::instruction_set()
       << "): " << (plan.is_transposed ? "transposed, " : "") << "tiles of " << plan.tile_rows
       << " x " << plan.tile_columns << " x " << plan.tile_depth << ", splits " << plan.splits()
       << ", threads " << plan.threads;
}

void describe_route(std::ostream& text, const GpuProductPlan& plan) {
  const ProductTile& tile = plan.kernel.tile;
  text << kGpuProductRouteNames[static_cast<int>(plan.kernel.route)] << ": "
       << (plan.is_transposed ? "transposed, " : "") << "tiles of " << tile.rows << " x "
       << tile.columns << " x " << tile.depth << ", stages " << tile.stages << ", cluster "
       << tile.cluster_rows << " x " << tile.cluster_columns << ", splits " << plan.splits
       << ", blocks " << plan.launch.blocks << ", scratch " << plan.scratch_bytes() << " bytes";
  if (plan.splits > 1) text << "\nroute join_splits";
}

}  // namespace

void solve(const ProductProblem& problem, Stream stream, Allocator* allocator, Warn warn) {
  if (problem.outputs() == 0) return;
  if (is_cpu(problem.device)) return cpu::multiply(plan_cpu_product(problem));
  const GpuProductPlan plan = plan_on_gpu(problem, stream);
  if (plan.kernel.route == GpuProductRoute::portable && !forced_product.route)
    warn_once_of_portable_steps(warn);
  cuda::multiply(plan, stream, allocator);
}

std::string describe(const ProductProblem& problem, Stream stream) {
  if (problem.outputs() == 0) return "matmul with no outputs";
  std::ostringstream text;
  text << "matmul of " << name_of(problem.dtype) << ": batch " << element_count(problem.batch)
       << ", m " << problem.rows.extent << ", n " << problem.columns.extent << ", k "
       << problem.depth.extent << ", leaves " << problem.leaves() << "\nroute ";
  is_cpu(problem.device) ? describe_route(text, plan_cpu_product(problem))
                         : describe_route(text, plan_on_gpu(problem, stream));
  return text.str();
}

std::vector<cuda::KernelSource> product_kernels(DType dtype, int architecture) {
  std::vector<cuda::KernelSource> sources;
  if (!is_real(dtype)) return sources;
  if (is_half(dtype) && architecture >= 80) sources.push_back(check_source(dtype, false));
  for (const ProductKernel& kernel : linear_layer_kernels(dtype, architecture))
    sources.push_back(kernel.source());
  sources.push_back(JoinKernel{accumulator_of(dtype), {dtype}}.source());
  return sources;
}

}  // namespace detail

void matmul(const View& a, const View& b, const MutableView& out, const MatmulOptions& options) {
  detail::solve(detail::make_product(a, b, out, options), options.stream, options.allocator,
                detail::print_warning);
}

}  // namespace samebits
