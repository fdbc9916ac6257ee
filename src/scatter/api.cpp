// Sends scatter, index and segment reductions to the back end of their device.
#include "scatter/api.hpp"

#include "scatter/cpu.hpp"
#include "scatter/cpu_streamed.hpp"
#include "scatter/gpu.hpp"
#include "scatter/plan.hpp"
#include "scatter/sort/cpu.hpp"
#include "scatter/sort/gpu.hpp"
#include "scatter/stepped.hpp"

namespace samebits {
namespace {

using namespace detail;

Groups plan(const Index& index, Device device, const GroupOptions& options) {
  return is_cpu(device) ? cpu::group(index, {}) : cuda::plan(index, device.index, options);
}

void fold(const GroupProblem& problem, const Groups& groups, const GroupOptions& options) {
  is_cpu(problem.device) ? cpu::reduce_groups(problem, groups)
                         : cuda::reduce_groups(problem, groups, options);
}

void group_and_fold(GroupReduction reduction, const GroupProblem& problem,
                    const GroupOptions& options) {
  if (needs_steps(options)) return reduce_with_steps(problem, nullptr, options);
  if (!is_cpu(problem.device)) {
    needs_no_sort(reduction, problem) ? cuda::join_atomically(problem, options)
                                      : cuda::group_and_reduce(problem, options);
  } else if (!cpu::try_streaming(problem)) {
    cpu::reduce_groups(problem, cpu::group(problem.index, problem.index_shape));
  }
}

void softmax(const View& src, int64_t axis, const View* index, std::optional<int64_t> size,
             const Groups* planned, const View& out, const GroupSoftmaxOptions& options) {
  softmax_of_groups(
      make_softmax(src, axis, index, size, planned, out), planned, options.log,
      {.check = options.check, .stream = options.stream, .allocator = options.allocator});
}

}  // namespace

// All of the index is checked first, so that a bad entry in a late batch stops the early ones too.
void detail::scatter_in_batches(const GroupProblem& whole, GroupReduction reduction, int64_t axis,
                                const View& index, const View& src, const View& out,
                                const GroupOptions& options, int64_t most_entries) {
  const bool on_cpu = is_cpu(whole.device);
  if (on_cpu) cpu::check_index(whole.index, whole.index_shape);
  const auto verdict = on_cpu ? nullptr : cuda::check_index(whole, options);
  for_each_batch(
      whole, reduction, axis, index, src, out, most_entries, [&](const GroupProblem& batch) {
        fold(batch,
             on_cpu ? cpu::group(batch.index, {}) : cuda::group(batch, options, verdict.get()),
             options);
      });
}

ScatterPlan::ScatterPlan(const View& index, std::int64_t size, Stream stream, Allocator* allocator)
    : groups_(std::make_shared<Groups>(plan(make_plan_index(index, size), index.device,
                                            {.stream = stream, .allocator = allocator}))) {}

void index_reduce(GroupReduction reduction, const View& x, std::int64_t axis, const View& index,
                  const View& src, const MutableView& out, const GroupOptions& options) {
  group_and_fold(reduction,
                 make_scatter(reduction, x, axis, &index, nullptr, false, src, out, options),
                 options);
}

void index_reduce(GroupReduction reduction, const View& x, std::int64_t axis,
                  const ScatterPlan& plan, const View& src, const MutableView& out,
                  const GroupOptions& options) {
  const GroupProblem problem =
      make_scatter(reduction, x, axis, nullptr, &plan.groups(), false, src, out, options);
  needs_steps(options) ? reduce_with_steps(problem, &plan.groups(), options)
                       : fold(problem, plan.groups(), options);
}

void scatter_reduce(GroupReduction reduction, const View& x, std::int64_t axis, const View& index,
                    const View& src, const MutableView& out, const GroupOptions& options) {
  const GroupProblem whole =
      make_scatter(reduction, x, axis, &index, nullptr, true, src, out, options);
  whole.index.fits_one_sort()
      ? group_and_fold(reduction, whole, options)
      : scatter_in_batches(whole, reduction, axis, index, src, out, options, kBatchEntries);
}

void segment_reduce(GroupReduction reduction, const View& src, std::int64_t axis,
                    const View& offsets, const MutableView& out, const GroupOptions& options) {
  group_and_fold(reduction, make_segments(reduction, src, axis, offsets, out, options), options);
}

void index_softmax(const View& src, std::int64_t axis, const View& index, std::int64_t size,
                   const MutableView& out, const GroupSoftmaxOptions& options) {
  softmax(src, axis, &index, size, nullptr, out, options);
}

void index_softmax(const View& src, std::int64_t axis, const ScatterPlan& plan,
                   const MutableView& out, const GroupSoftmaxOptions& options) {
  softmax(src, axis, nullptr, {}, &plan.groups(), out, options);
}

void segment_softmax(const View& src, std::int64_t axis, const View& offsets,
                     const MutableView& out, const GroupSoftmaxOptions& options) {
  softmax(src, axis, &offsets, {}, nullptr, out, options);
}

void check_indices(int device) { cuda::check_indices(device); }

}  // namespace samebits
