// The public row-wise functions. Each validates its call and sends it to the back end of its
// device.
#include "rowwise/api.hpp"

#include "rowwise/cpu.hpp"
#include "rowwise/gpu.hpp"
#include "samebits/normalize.hpp"

namespace samebits {
namespace detail {

void run(const RowwiseProblem& problem, Stream stream, Allocator* allocator, const Forced& forced) {
  if (is_cpu(problem.factors.device)) return cpu::normalize(problem);
  cuda::normalize(problem, stream, allocator, forced);
}

std::string explain(const RowwiseProblem& problem, Stream stream, const Forced& forced) {
  const Problem& factors = problem.factors;
  if (is_cpu(factors.device)) return explain(factors, stream, forced);
  const RowwisePlan plan =
      plan_rowwise(problem, cuda::limits(factors.device.index, stream), forced);
  const bool fused = plan.route == RowwiseRoute::fused_rows;
  return (fused ? describe(factors) : explain(factors, stream, forced) + "\n") + describe(plan);
}

}  // namespace detail

void softmax(const View& x, std::int64_t axis, const MutableView& out, const Options& options) {
  detail::run(make_rowwise(detail::RowwiseKind::softmax, x, axis, {}, 0, out, options),
              options.stream, options.allocator);
}

void log_softmax(const View& x, std::int64_t axis, const MutableView& out, const Options& options) {
  detail::run(make_rowwise(detail::RowwiseKind::log_softmax, x, axis, {}, 0, out, options),
              options.stream, options.allocator);
}

void rms_norm(const View& x, const std::optional<View>& weight, double eps, const MutableView& out,
              const Options& options) {
  if (eps < 0) throw std::invalid_argument("eps must not be negative");
  detail::run(make_rowwise(detail::RowwiseKind::rms_norm, x, -1, weight, eps, out, options),
              options.stream, options.allocator);
}

}  // namespace samebits
