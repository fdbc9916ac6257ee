#include "reduce/api.hpp"

#include "exact/api.hpp"
#include "ops/recipes.hpp"
#include "reduce/cpu.hpp"
#include "reduce/gpu.hpp"

namespace samebits {
namespace detail {
namespace {

Plan plan_for_gpu(const Problem& problem, Stream stream, const Forced& forced) {
  return make_plan(problem, cuda::multiprocessors(problem.device.index, stream), forced);
}

}  // namespace

void run(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced) {
  if (problem.exact) return exact::reduce(problem, stream, allocator, forced);
  if (is_cpu(problem.device)) return cpu::reduce(problem);
  cuda::launch(problem, plan_for_gpu(problem, stream, forced), stream, allocator);
}

std::string explain(const Problem& problem, Stream stream, const Forced& forced) {
  if (problem.exact) return exact::explain(problem, stream, forced);
  if (!is_cpu(problem.device)) {
    return describe(problem) + describe(plan_for_gpu(problem, stream, forced));
  }
  return describe(problem) +
         (folds_columns(problem.geometry) ? "route cpu_columns" : "route cpu_rows");
}

std::vector<cuda::KernelSource> reduce_kernels(DType input, bool masked) {
  std::vector<cuda::KernelSource> sources;
  const auto add = [&](Family family, DType requested, bool with_factor) {
    Problem problem{};
    problem.map = with_factor ? masked ? MapKind::selected_product : MapKind::product
                  : masked    ? MapKind::selection
                              : MapKind::none;
    if (family == Family::average) problem.map = MapKind::weighing;
    problem.operation = find_operation(family, requested, masked);
    problem.conversion = conversion_of(input, requested);
    problem.others[0].conversion = problem.others[1].conversion = {DType::uint8, DType::uint8};
    if (with_factor) problem.others[0].conversion = problem.conversion;
    const Axis aligned{1, kPackBytes, kPackBytes, kPackBytes, kPackBytes};
    problem.geometry = {{aligned}, {aligned}};
    std::ranges::move(cuda::possible_kernels(problem), std::back_inserter(sources));
  };
  for (const auto& [family, requested] : families_for(input)) add(family, requested, false);
  add(Family::sum, is_float8(input) ? DType::float32 : input, true);
  if (is_real(input) && !masked)
    add(Family::average, input == DType::float64 ? DType::complex128 : DType::complex64, true);
  if (is_real(input) && !masked) add(Family::bracket, input, false);
  if (input == DType::float32) add(Family::sum, DType::float64, false);
  // The second derivative of rms_norm takes this norm.
  if (accumulator_of(input) == DType::float32) add(Family::squares, DType::float64, false);
  return sources;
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

void vecdot(const View& x, const View& y, std::int64_t axis, const MutableView& output,
            const Options& options) {
  detail::run(detail::make_vecdot(x, y, axis, output, options), options.stream, options.allocator);
}

void average(const View& x, const View& weights, const Axes& axes, const MutableView& output,
             const Options& options) {
  detail::run(detail::make_average(x, weights, axes, output, options), options.stream,
              options.allocator);
}

std::string explain(Reduction reduction, const View& input, const Axes& axes,
                    const MutableView& output, const Options& options) {
  return detail::explain(detail::make_problem(reduction, input, axes, output, options),
                         options.stream);
}

}  // namespace samebits
