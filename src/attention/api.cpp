#include "attention/api.hpp"

#include <sstream>

#include "attention/cpu.hpp"
#include "attention/gpu.hpp"

namespace samebits {
namespace detail::attention {
namespace {

using Plan = GpuPlan (*)(const Problem&, const GpuLimits&, StepUnit);

GpuPlan plan_on_gpu(Plan make, const Problem& problem, Stream stream, Warn warn = nullptr) {
  const int device = problem.device.index;
  GpuPlan plan = make(problem, cuda::limits(device, stream), step_unit(problem.dtype, device));
  if (warn != nullptr && plan.passes[0].kernel.route == Route::portable && !forced.route)
    warn_once_of_portable_steps(warn);
  return plan;
}

// The mean of the gradients of a query's probabilities is the dot product of `grad` and `out`.
void find_means(Problem& problem, const View& grad, const View& out, void* memory,
                Options options) {
  if (problem.queries == 0) return;
  options.dtype = DType::float32;
  vecdot(grad, out, -1,
         {memory, DType::float32, Dims(out.shape.begin(), out.shape.end() - 1), out.device},
         options);
  problem.means = static_cast<const float*>(memory);
}

}  // namespace

void solve(const Problem& problem, Stream stream, Allocator* allocator, Warn warn) {
  if (problem.all_rows() == 0) return;
  if (is_cpu(problem.device)) return attend_on_cpu(problem);
  run_on_gpu(problem, plan_on_gpu(plan_forward, problem, stream, warn), stream, allocator);
}

void solve_backward(Problem problem, const View& grad, const View& out, Stream stream,
                    Allocator* allocator, Warn warn) {
  if (problem.sequences == 0 || problem.heads == 0) return;
  if (is_cpu(problem.device)) {
    std::vector<float> means(problem.all_rows());
    find_means(problem, grad, out, means.data(), {});
    return differentiate_on_cpu(problem);
  }
  const GpuPlan plan = plan_on_gpu(plan_backward, problem, stream, warn);
  const auto means = cuda::take_scratch(problem.all_rows() * sizeof(float), problem.device.index,
                                        stream, allocator);
  find_means(problem, grad, out, means.get(), {.stream = stream, .allocator = allocator});
  run_on_gpu(problem, plan, stream, allocator);
}

std::string describe(const Problem& problem, Stream stream) {
  if (problem.all_rows() == 0) return "attention with no outputs";
  std::ostringstream text;
  text << "attention of " << name_of(problem.dtype) << ": batch " << problem.sequences << ", heads "
       << problem.heads << " over " << problem.key_heads << ", queries " << problem.queries
       << ", keys " << problem.keys << ", head size " << problem.head_size << "\n";
  if (is_cpu(problem.device)) return text.str() + describe_on_cpu(problem);
  const GpuPlan plan = plan_on_gpu(plan_forward, problem, stream);
  const PassPlan& pass = plan.passes[0];
  const Tile& tile = pass.kernel.tile;
  if (problem.mask.exists()) text << "route summarize_mask\n";
  if (plan.sorts_queries) text << "route sort_queries\n";
  text << "route " << kGpuProductRouteNames[static_cast<int>(pass.kernel.route)] << ": tiles of "
       << tile.rows() << " x " << tile.lines << ", slots " << tile.slots << ", blocks "
       << pass.launch().blocks << ", scratch " << plan.scratch_bytes << " bytes";
  if (plan.splits) text << "\nroute join_chunks";
  return text.str();
}

}  // namespace detail::attention

void attention(const View& query, const View& key, const View& value, const MutableView& out,
               const AttentionOptions& options) {
  using namespace detail::attention;
  solve(make_problem(query, key, value, out, options), options.stream, options.allocator,
        detail::print_warning);
}

void attention_backward(const View& grad, const View& query, const View& key, const View& value,
                        const View& out, const AttentionGradients& gradients,
                        const AttentionOptions& options) {
  using namespace detail::attention;
  solve_backward(make_backward_problem(grad, query, key, value, out, gradients, options), grad, out,
                 options.stream, options.allocator, detail::print_warning);
}

}  // namespace samebits
