// Sends exact reductions to the back end of their device.
#include "exact/api.hpp"

#include "exact/cpu.hpp"
#include "exact/gpu.hpp"

namespace samebits::detail::exact {

void reduce(const Problem& problem, Stream stream, Allocator* allocator, const Forced& forced) {
  if (problem.geometry.outputs() == 0) return;
  is_cpu(problem.device) ? on_cpu::reduce(problem)
                         : on_gpu::reduce(problem, stream, allocator, forced);
}

std::string explain(const Problem& problem, Stream stream, const Forced& forced) {
  if (is_cpu(problem.device)) {
    return describe(problem) + (on_cpu::sums_columns(problem.geometry) ? "route cpu_exact_columns"
                                                                       : "route cpu_exact_rows");
  }
  const std::optional<Problem> bracket = bracket_of(problem);
  return (bracket ? detail::explain(*bracket, stream, forced) + "\n" : describe(problem)) +
         "route sum_wide";
}

void start_states(const View& peaks, DType requested, char* states, Stream stream) {
  is_cpu(peaks.device) ? on_cpu::start_states(peaks, requested, states)
                       : on_gpu::start_states(peaks, requested, states, stream);
}

void merge_states(Family family, DType requested, int64_t outputs,
                  std::span<const char* const> parts, char* merged, const Queue& queue) {
  is_cpu(queue.device) ? on_cpu::merge_states(family, requested, outputs, parts, merged)
                       : on_gpu::merge_states(family, requested, outputs, parts, merged, queue);
}

void finish_states(const Problem& problem, Stream stream) {
  is_cpu(problem.device) ? on_cpu::finish_states(problem) : on_gpu::finish_states(problem, stream);
}

}  // namespace samebits::detail::exact
