#include "run.hpp"

#include "cpu/reduce.hpp"
#include "cuda/launch.hpp"

namespace samebits {
namespace detail {
namespace {

Plan plan_for_gpu(const Problem& problem, const Forced& forced) {
  return make_plan(problem, cuda::multiprocessors(problem.device.index), forced);
}

}  // namespace

void run(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced) {
  if (problem.device.kind == Device::Kind::cpu) return cpu::reduce(problem);
  cuda::launch(problem, plan_for_gpu(problem, forced), stream, allocator);
}

std::string explain(const Problem& problem, const Forced& forced) {
  if (problem.device.kind == Device::Kind::cuda) {
    return describe(problem) + describe(plan_for_gpu(problem, forced));
  }
  return describe(problem) +
         (cpu::folds_columns(problem.geometry) ? "route cpu_columns" : "route cpu_rows");
}

}  // namespace detail

void reduce(Reduction reduction, const View& input, const Axes& axes, const MutableView& output,
            const Options& options) {
  detail::run(detail::make_problem(reduction, input, axes, output, options), options.stream,
              options.allocator);
}

std::string explain(Reduction reduction, const View& input, const Axes& axes,
                    const MutableView& output, const Options& options) {
  return detail::explain(detail::make_problem(reduction, input, axes, output, options));
}

}  // namespace samebits
