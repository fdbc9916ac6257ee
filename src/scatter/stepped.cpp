#include "scatter/stepped.hpp"

#include "ops/recipes.hpp"
#include "scatter/cpu.hpp"
#include "scatter/cpu_softmax.hpp"
#include "scatter/gpu.hpp"
#include "scatter/kernels/group_steps.hpp"
#include "scatter/sort/cpu.hpp"
#include "scatter/sort/gpu.hpp"
#include "scatter/stepper.hpp"

namespace samebits::detail {
namespace {

class SteppedCall {
 public:
  SteppedCall(const GroupProblem& problem, const Groups* planned, const GroupOptions& options)
      : problem_(problem),
        options_(options),
        steps_(problem.device, options),
        columns_(element_count(problem.columns)),
        groups_(planned != nullptr ? *planned : sort()),
        entries_(groups_.lists.order) {}

  void gather() {
    GatherSources step{};
    step.tasks = groups_.sources;
    if (options_.gather != nullptr) {
      step.gather = make_plan_index(*options_.gather, problem_.positions[0].extent);
      check(step.gather);
    }
    step.lists = groups_.lists;
    step.dtype = problem_.stored;
    groups_.lists.order = step.rows = steps_.take<uint32_t>(step.tasks);
    groups_.tile_order = nullptr;  // staging assumes a row for each entry
    if (const View* weights = options_.weights; weights != nullptr) {
      step.given_weights = static_cast<const char*>(weights->data);
      step.weight_stride = weights->byte_strides[0];
      step.weights = steps_.take<char>(step.tasks * size_of(accumulator_of(problem_.stored)));
      groups_.terms = {Term::weighted, step.weights, nullptr, nullptr, 0};
    }
    steps_.run(step);
  }

  void fold(const GroupProblem& problem, const Groups& groups) const {
    on_cpu() ? cpu::reduce_groups(problem, groups) : cuda::reduce_groups(problem, groups, options_);
  }
  void fold() const { fold(problem_, groups_); }

  void find_positions(const MutableView& output) const {
    auto* positions = static_cast<int64_t*>(output.data);
    steps_.run(ClearPositions{checked_count(output.shape, "positions"), positions});
    const Index& index = problem_.index;
    const bool has_lines = !index.offsets && !index.is_one_line();
    const int64_t runs = ceil_div(columns_, kColumnRun);
    steps_.run(FindPositions{groups_.lists.count * runs, runs, columns_, groups_.lists, entries_,
                             has_lines ? index.inner : 1, has_lines ? index.length : kMaxElements,
                             problem_.stored, problem_.source, problem_.output, positions,
                             Layout(problem_.positions, &Axis::in_stride),
                             Layout(problem_.slots, &Axis::out_stride),
                             Layout(problem_.columns, &Axis::in_stride),
                             Layout(problem_.columns, &Axis::out_stride)},
               (groups_.sources / (groups_.lists.count + 1) + 1) * kColumnRun);
    note_use();
  }

  void softmax(bool of_log) {
    const int64_t elements = groups_.sources * columns_;
    if (elements == 0) return;
    const void* peaks = fold_to_rows(Reduction::amax, Result::value);
    const void* factors =
        fold_to_rows(Reduction::logsumexp, of_log ? Result::logarithm : Result::reciprocal);
    auto* names = steps_.take<uint32_t>(groups_.sources);
    GroupLists named = groups_.lists;
    if (!on_cpu()) named.order = nullptr;  // a GPU wants the group of each place
    steps_.run(NameGroups{groups_.sources, named, names});
    if (!on_cpu()) {
      cuda::scale_groups(problem_, groups_, names, peaks, factors, of_log, options_.stream);
      return note_use();
    }
    const Axis line = problem_.columns[0];
    const bool is_dense =
        columns_ == 1 || (line.extent == columns_ && line.in_stride == line.out_stride &&
                          line.in_stride == size_of(problem_.stored));
    Stepper::run_on_cpu(
        ScaleSources{ceil_div(elements, kColumnRun), elements, columns_, of_log, is_dense,
                     problem_.stored, names, peaks, factors, problem_.source, problem_.output,
                     problem_.positions[0].in_stride, problem_.slots[0].out_stride,
                     Layout(problem_.columns, &Axis::in_stride),
                     Layout(problem_.columns, &Axis::out_stride)},
        kColumnRun);
  }

 private:
  bool on_cpu() const { return is_cpu(problem_.device); }

  // A GPU's sort would otherwise carry the sources in place of their order.
  Groups sort() const {
    GroupProblem unread = problem_;
    unread.source = nullptr;
    return on_cpu() ? cpu::group(unread.index, unread.index_shape) : cuda::group(unread, options_);
  }

  // Where a bad entry cannot throw, it empties every group.
  void check(const Index& gather) {
    if (on_cpu()) return cpu::check_index(gather, {});
    GroupProblem checked{};
    checked.device = problem_.device;
    checked.index = gather;
    const auto verdict = cuda::check_index(checked, options_);
    const int64_t count = groups_.lists.count + 1;
    const View given(groups_.lists.bounds, DType::int64, {count}, problem_.device);
    auto* bounds = steps_.take<int64_t>(count);
    steps_.run(WriteBounds{count, make_offsets(given, groups_.sources), 0, 0,
                           static_cast<const uint64_t*>(verdict.get()), bounds});
    groups_.lists.bounds = bounds;
  }

  // Returns a row of accumulator values for each group.
  const void* fold_to_rows(Reduction reduction, Result result) {
    const Recipe recipe = recipe_for(reduction);
    GroupProblem problem = problem_;
    problem.operation = find_operation(recipe.family, problem.stored);
    problem.settings = settings_for(recipe, problem.stored, 0, {});
    problem.settings.result = result;
    problem.written = accumulator_of(problem.stored);
    int64_t stride = size_of(problem.written);
    for (Axis& axis : problem.columns) {
      axis.out_stride = stride;
      stride *= axis.extent;
    }
    Groups groups = groups_;
    groups.lists.slots = nullptr;
    problem.slots = {{groups.lists.count, 0, stride}};
    problem.output = steps_.take<char>(groups.lists.count * stride);
    if (groups.lists.count > 0) fold(problem, groups);
    return problem.output;
  }

  // A plan must outlive the last launch that reads it.
  void note_use() const {
    if (groups_.lasting != nullptr) groups_.lasting->used_on(options_.stream);
  }

  const GroupProblem& problem_;
  const GroupOptions& options_;
  Stepper steps_;
  int64_t columns_;
  Groups groups_;
  const uint32_t* entries_;
};

}  // namespace

void reduce_with_steps(const GroupProblem& problem, const Groups* planned,
                       const GroupOptions& options) {
  SteppedCall call(problem, planned, options);
  if (options.gather != nullptr || options.weights != nullptr) call.gather();
  call.fold();
  if (options.positions != nullptr) call.find_positions(*options.positions);
}

void softmax_of_groups(const GroupProblem& problem, const Groups* planned, bool of_log,
                       const GroupOptions& options) {
  SteppedCall(problem, planned, options).softmax(of_log);
}

std::vector<cuda::KernelSource> step_kernels() {
  return sources_of<GatherSources, ClearPositions, FindPositions, NameGroups>();
}

}  // namespace samebits::detail
