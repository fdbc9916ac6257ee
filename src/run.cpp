#include "run.hpp"

#include "cpu/reduce.hpp"
#include "cuda/launch.hpp"
#include "samebits/normalize.hpp"

namespace samebits {
namespace detail {
namespace {

Plan plan_for_gpu(const Problem& problem, Stream stream, const Forced& forced) {
  return make_plan(problem, cuda::limits(problem.device.index, stream).multiprocessors, forced);
}

}  // namespace

void run(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced) {
  if (is_cpu(problem.device)) return cpu::reduce(problem);
  cuda::launch(problem, plan_for_gpu(problem, stream, forced), stream, allocator);
}

std::string explain(const Problem& problem, Stream stream, const Forced& forced) {
  if (!is_cpu(problem.device)) {
    return describe(problem) + describe(plan_for_gpu(problem, stream, forced));
  }
  return describe(problem) +
         (cpu::folds_columns(problem.geometry) ? "route cpu_columns" : "route cpu_rows");
}

void run(const Scaling& scaling, Stream stream, Allocator* allocator, const Forced& forced) {
  if (is_cpu(scaling.factors.device)) return cpu::normalize(scaling);
  cuda::normalize(scaling, stream, allocator, forced);
}

std::string explain(const Scaling& scaling, Stream stream, const Forced& forced) {
  const Problem& factors = scaling.factors;
  if (is_cpu(factors.device)) return explain(factors, stream, forced);
  const ScalingPlan plan =
      plan_scaling(scaling, cuda::limits(factors.device.index, stream), forced);
  const bool fused = plan.route == ScalingRoute::fused_rows;
  return (fused ? describe(factors) : explain(factors, stream, forced) + "\n") + describe(plan);
}

}  // namespace detail

void reduce(Reduction reduction, const View& input, const Axes& axes, const MutableView& output,
            const Options& options) {
  if (second_dtype(reduction, input.dtype, options.dtype)) {
    throw std::invalid_argument(std::string(detail::name_of(reduction)) +
                                " has two results; call reduce_pair");
  }
  detail::run(detail::make_problem(reduction, input, axes, output, options), options.stream,
              options.allocator);
}

void reduce_pair(Reduction reduction, const View& input, const Axes& axes, const MutableView& first,
                 const MutableView& second, const Options& options) {
  const auto [one, other] =
      detail::make_pair_problems(reduction, input, axes, first, second, options);
  detail::run(one, options.stream, options.allocator);
  if (other) detail::run(*other, options.stream, options.allocator);
}

std::string explain(Reduction reduction, const View& input, const Axes& axes,
                    const MutableView& output, const Options& options) {
  return detail::explain(detail::make_problem(reduction, input, axes, output, options),
                         options.stream);
}

void softmax(const View& x, std::int64_t axis, const MutableView& out, const Options& options) {
  detail::run(make_scaling(detail::Normalization::softmax, x, axis, {}, 0, out, options),
              options.stream, options.allocator);
}

void log_softmax(const View& x, std::int64_t axis, const MutableView& out, const Options& options) {
  detail::run(make_scaling(detail::Normalization::log_softmax, x, axis, {}, 0, out, options),
              options.stream, options.allocator);
}

void rms_norm(const View& x, const std::optional<View>& weight, double eps, const MutableView& out,
              const Options& options) {
  if (eps < 0) throw std::invalid_argument("eps must not be negative");
  detail::run(make_scaling(detail::Normalization::rms_norm, x, -1, weight, eps, out, options),
              options.stream, options.allocator);
}

}  // namespace samebits
