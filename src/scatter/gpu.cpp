// Names the kernels of grouped reductions, and launches the passes of a plan.
#include "scatter/gpu.hpp"

#include "exact/api.hpp"
#include "ops/loader_name.hpp"
#include "scatter/api.hpp"
#include "scatter/bags.hpp"
#include "scatter/kernels/atomic_args.hpp"
#include "scatter/plan.hpp"
#include "scatter/sort/choice.hpp"
#include "scatter/sort/gpu.hpp"
#include "scatter/stepped.hpp"
#include "sweep/api.hpp"

namespace samebits::detail {
namespace cuda {
namespace {

struct FoldKernel {
  int operation;
  LoaderName loader;
  Term term = Term::plain;

  auto operator<=>(const FoldKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  KernelSource source() const {
    const std::string_view op = operation_at(operation).type;
    std::string arguments = loader.for_operation(op);
    if (term != Term::plain) arguments += term == Term::won ? ", Term::won" : ", Term::weighted";
    return {{"scatter/kernels/groups.cuh", "ops/catalog.hpp"},
            instance("fold_grouped", op, arguments)};
  }
};

// A kernel that only moves data, and so needs to know only the size of a word.
struct MoveKernel {
  bool stages;  // or else copies
  int word_bytes;

  auto operator<=>(const MoveKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  KernelSource source() const {
    const std::string word = "std::uint" + std::to_string(8 * word_bytes) + "_t";
    if (stages) return {{"scatter/kernels/staging.cuh"}, instance("stage_rows", word)};
    return {{"scatter/kernels/copy.cuh"}, instance("copy_elements", word)};
  }
};

struct SoftmaxKernel {
  DType dtype;
  int width;

  auto operator<=>(const SoftmaxKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  KernelSource source() const {
    return {{"scatter/kernels/softmax.cuh"}, instance("scale_groups", type_name(dtype), width)};
  }
};

struct AtomicKernel {
  int operation;
  DType stored;

  auto operator<=>(const AtomicKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  KernelSource source() const {
    return {{"scatter/kernels/atomics.cuh", "ops/catalog.hpp"},
            instance("join_atomically", operation_at(operation).type, type_name(stored),
                     type_name(without_sign(stored)))};
  }
};

void copy_original(const GroupProblem& problem, Stream stream) {
  const PerAxis<Axis>& axes = problem.copied;
  const int element = size_of(problem.stored);
  const int64_t count = element_count(axes);
  if (count == 0) return;
  if (axes.size() == 1 && axes[0].in_stride == element && axes[0].out_stride == element) {
    return copy(problem.output, problem.original, count * element, problem.device.index, stream);
  }
  const uint64_t bits = reinterpret_cast<std::uintptr_t>(problem.original) |
                        reinterpret_cast<std::uintptr_t>(problem.output) | element |
                        stride_bits(axes, 0) | stride_bits(axes, 0, &Axis::out_stride);
  const CopyArgs args{problem.original,
                      problem.output,
                      count,
                      element,
                      Layout(axes, &Axis::in_stride),
                      Layout(axes, &Axis::out_stride)};
  enqueue(kernel_for(MoveKernel{false, bits % 4 == 0 ? 4 : 1}, problem.device.index),
          {checked_blocks(ceil_div(count, kGroupThreads)), kGroupThreads}, &args, stream);
}

void fold(const GroupProblem& problem, const Groups& groups, const GroupOptions& options) {
  const int device = problem.device.index;
  GroupPlan plan = plan_groups(problem, groups);
  const auto scratch =
      take_scratch(plan.scratch_bytes(), device, options.stream, options.allocator);
  plan.args.scratch = static_cast<char*>(scratch.get());
  // The kernel is fetched before anything is written, so that a failure to compile it leaves the
  // output as it was.
  const LoaderName loader = plan.width > 0 ? LoaderName::of_packs(problem.stored, plan.width)
                                           : LoaderName::of_elements(plan.args.source);
  const Kernel& kernel =
      kernel_for(FoldKernel{problem.operation.index, loader, groups.terms.kind}, device);
  const auto launch = [&](uint32_t* gave_up) {
    plan.args.settings.gave_up = gave_up;
    if (problem.original != nullptr) copy_original(problem, options.stream);
    for (int level = 0; level <= plan.levels; ++level) {
      plan.args.pass = plan.passes[level];
      enqueue(kernel, {plan.args.pass.blocks, kGroupThreads}, &plan.args, options.stream);
    }
  };
  if (!problem.exact) return launch(nullptr);
  exact::reduce_groups_on_gpu(problem, groups, plan.args.source, std::max(plan.width, 1), options,
                              launch);
}

void stage_and_fold(const GroupProblem& problem, Groups groups, const GroupOptions& options) {
  const int device = problem.device.index;
  const int element = size_of(problem.stored);
  const auto columns = static_cast<int>(element_count(problem.columns));
  const auto staged =
      take_scratch(groups.sources * columns * element, device, options.stream, options.allocator);
  const StagingArgs args{problem.source,
                         problem.positions[0].in_stride,
                         groups.sources,
                         columns,
                         groups.tile_order,
                         staged.get(),
                         Layout(problem.columns, &Axis::in_stride)};
  enqueue(kernel_for(MoveKernel{true, element}, device),
          {ceil_div(groups.sources, kStagedTile), kStagingThreads}, &args, options.stream);
  groups.lists.order = groups.staged_order;
  fold(with_sources_at(problem, static_cast<char*>(staged.get()), columns * element), groups,
       options);
}

}  // namespace

void reduce_groups(const GroupProblem& problem, const Groups& groups, const GroupOptions& options) {
  if (groups.sorted_sources != nullptr) {
    return fold(with_sources_at(problem, groups.sorted_sources, sizeof(uint32_t)), groups, options);
  }
  stages_sources(problem, groups) ? stage_and_fold(problem, groups, options)
                                  : fold(problem, groups, options);
  if (groups.lasting != nullptr) groups.lasting->used_on(options.stream);
}

void group_and_reduce(const GroupProblem& problem, const GroupOptions& options) {
  const auto reduce = [&](const Groups& groups) { reduce_groups(problem, groups, options); };
  const Sort sort = choose_sort(problem.index);
  log_route(kSortNames[static_cast<int>(sort)]);
  // In place, empty groups write nothing. So a small call need not leave the GPU idle for its
  // check.
  if (sort == Sort::counting && problem.original == nullptr && !problem.fills_empty) {
    group(problem, options, nullptr, reduce);
  } else {
    reduce(group(problem, options));
  }
}

void join_atomically(const GroupProblem& problem, const GroupOptions& options) {
  const int device = problem.device.index;
  const Kernel& kernel = kernel_for(AtomicKernel{problem.operation.index, problem.stored}, device);
  const auto verdict = options.asserts && !options.check ? nullptr : check_index(problem, options);
  const AtomicArgs args{static_cast<const uint64_t*>(verdict.get()),
                        problem.source,
                        problem.output,
                        problem.settings,
                        problem.index,
                        Layout(problem.positions, &Axis::in_stride),
                        Layout(problem.slots, &Axis::out_stride)};
  if (problem.original != nullptr) copy_original(problem, options.stream);
  // Few blocks, since each ends by writing all the slots that it has collected.
  const int64_t blocks = std::min<int64_t>(ceil_div(problem.index.count, kAtomicThreads),
                                           int64_t{4} * multiprocessors(device, options.stream));
  enqueue(kernel, {blocks, kAtomicThreads}, &args, options.stream);
  log_route("join_atomically");
}

void scale_groups(const GroupProblem& problem, const Groups& groups, const uint32_t* names,
                  const void* peaks, const void* factors, bool of_log, Stream stream) {
  const int packed = kPackBytes / size_of(problem.stored);
  const int width = has_aligned_packs(problem, packed) ? packed : 1;
  const int64_t packs = element_count(problem.columns) / width;
  const SoftmaxArgs args{groups.sources * packs,
                         packs,
                         Divisor(packs),
                         of_log,
                         groups.lists.order,
                         names,
                         peaks,
                         factors,
                         problem.source,
                         problem.output,
                         problem.positions[0].in_stride,
                         problem.slots[0].out_stride,
                         Layout(problem.columns, &Axis::in_stride, width),
                         Layout(problem.columns, &Axis::out_stride, width)};
  enqueue(kernel_for(SoftmaxKernel{problem.stored, width}, problem.device.index),
          {checked_blocks(ceil_div(args.tasks, kGroupThreads)), kGroupThreads}, &args, stream);
}

}  // namespace cuda

std::vector<cuda::KernelSource> scatter_kernels(DType input) {
  using enum GroupReduction;
  const DType stored = conversion_of(input, input).stored;
  std::vector sources{cuda::MoveKernel{false, 1}.source(), cuda::MoveKernel{false, 4}.source()};
  if (size_of(input) <= 8) sources.push_back(cuda::MoveKernel{true, size_of(input)}.source());
  for (const GroupReduction reduction : {sum, mean, prod, amax, amin, var, logsumexp}) {
    if ((is_complex(input) && reduction != sum) || (is_integral(input) && reduction > amin))
      continue;
    const OperationInfo& operation = operation_for(reduction, input);
    const auto add = [&](cuda::LoaderName loader) {
      sources.push_back(cuda::FoldKernel{operation.index, loader}.source());
      if (reduction != sum || !is_real(input)) return;
      for (const Term term : {Term::weighted, Term::won})
        sources.push_back(cuda::FoldKernel{operation.index, loader, term}.source());
    };
    std::ranges::for_each(cuda::element_loaders(stored), add);
    if (has_atomics(reduction, stored))
      sources.push_back(cuda::AtomicKernel{operation.index, stored}.source());
    if (const int width = pack_width(operation, stored); width > 0)
      add(cuda::LoaderName::of_packs(stored, width));
  }
  if (is_real(input)) {
    std::ranges::move(bag_kernels(), std::back_inserter(sources));
    for (const int width : {1, kPackBytes / size_of(input)})
      sources.push_back(cuda::SoftmaxKernel{input, width}.source());
  }
  std::ranges::move(step_kernels(), std::back_inserter(sources));
  return sources;
}

}  // namespace samebits::detail
