// Instantiates and launches the kernels that fold grouped sources.
#include "cuda/groups.hpp"

#include <array>

#include "cuda/groups.cuh"
#include "cuda/runtime.hpp"
#include "cuda/staging.cuh"
#include "plan/routes.hpp"

namespace samebits::detail::cuda {
namespace {

using Kernel = void (*)(GroupArgs);

Kernel kernel_for(const GroupProblem& problem, bool packed) {
  Kernel kernel = nullptr;
  for_each_entry<GroupCatalog>([&](auto entry, int index) {
    using E = decltype(entry);
    using Op = typename E::Op;
    if (index != problem.operation) return;
    kernel = fold_grouped<Op, GeneralLoader<Op>>;
    [&]<class... Ts>(Types<Ts...>) {
      ((kernel = packed && problem.stored == kDTypeOf<Ts>
                     ? fold_grouped<Op, AlignedLoader<Op, Ts, kPackBytes / sizeof(Ts)>>
                     : kernel),
       ...);
    }(typename E::TunedInputs{});
  });
  return kernel;
}

struct CopyArgs {
  const char* from;
  char* to;
  int64_t count;
  int bytes;
  Layout source;
  Layout target;
};

template <class Unit>
__global__ void copy_elements(const __grid_constant__ CopyArgs args) {
  const int64_t element = int64_t{blockIdx.x} * kGroupThreads + threadIdx.x;
  begin_pass(Sync::first);
  if (element >= args.count) return;
  const auto* from = reinterpret_cast<const Unit*>(args.from + args.source.offset(element));
  auto* to = reinterpret_cast<Unit*>(args.to + args.target.offset(element));
  for (int i = 0; i < args.bytes / sizeof(Unit); ++i) to[i] = from[i];
}

void copy_original(const GroupProblem& problem, Stream stream) {
  const PerAxis<Axis>& axes = problem.copied;
  const int element = size_of(problem.stored);
  const int64_t count = Geometry::count(axes);
  if (count == 0) return;
  if (axes.size() == 1 && axes[0].in_stride == element && axes[0].out_stride == element) {
    return check(cudaMemcpyAsync(problem.target, problem.original, count * element,
                                 cudaMemcpyDeviceToDevice, stream),
                 "copy x");
  }
  const uint64_t bits = reinterpret_cast<std::uintptr_t>(problem.original) |
                        reinterpret_cast<std::uintptr_t>(problem.target) | element |
                        stride_bits(axes, 0) | stride_bits(axes, 0, &Axis::out_stride);
  const auto kernel = bits % 4 == 0 ? copy_elements<uint32_t> : copy_elements<char>;
  const CopyArgs args{problem.original,
                      problem.target,
                      count,
                      element,
                      Layout(axes, &Axis::in_stride),
                      Layout(axes, &Axis::out_stride)};
  enqueue(kernel, checked_blocks(ceil_div(count, kGroupThreads)), kGroupThreads, args,
          problem.device.index, stream);
}

void fold(const GroupProblem& problem, const Groups& groups, const GroupOptions& options) {
  const int device = problem.device.index;
  GroupPlan plan = plan_groups(problem, groups);
  const auto scratch =
      take_scratch(plan.scratch_bytes(), device, options.stream, options.allocator);
  plan.args.scratch = static_cast<char*>(scratch.get());
  if (problem.original != nullptr) copy_original(problem, options.stream);
  const Kernel kernel = kernel_for(problem, plan.packed);
  for (int level = 0; level <= plan.levels; ++level) {
    plan.args.pass = plan.passes[level];
    enqueue(kernel, plan.args.pass.blocks, kGroupThreads, plan.args, device, options.stream);
  }
}

void stage_and_fold(const GroupProblem& problem, Groups groups, const GroupOptions& options) {
  const int device = problem.device.index;
  const int element = size_of(problem.stored);
  const auto lanes = static_cast<int>(Geometry::count(problem.lanes));
  const auto staged =
      take_scratch(groups.sources * lanes * element, device, options.stream, options.allocator);
  const StagingArgs args{problem.source,
                         problem.positions[0].in_stride,
                         groups.sources,
                         lanes,
                         groups.tile_order,
                         staged.get(),
                         Layout(problem.lanes, &Axis::in_stride)};
  const std::array kernels{stage_rows<std::uint8_t>, stage_rows<std::uint16_t>,
                           stage_rows<uint32_t>, stage_rows<uint64_t>};
  enqueue(kernels[std::countr_zero<unsigned>(element)], ceil_div(groups.sources, kStagedTile),
          kStagingThreads, args, device, options.stream);
  groups.lists.order = groups.staged_order;
  fold(with_sources_at(problem, static_cast<char*>(staged.get()), lanes * element), groups,
       options);
}

}  // namespace

void reduce_groups(const GroupProblem& problem, const Groups& groups, const GroupOptions& options) {
  const OnDevice current(problem.device.index);
  if (groups.sorted_sources != nullptr) {
    return fold(with_sources_at(problem, groups.sorted_sources, sizeof(uint32_t)), groups, options);
  }
  stages_sources(problem, groups) ? stage_and_fold(problem, groups, options)
                                  : fold(problem, groups, options);
  if (groups.lasting != nullptr) groups.lasting->used_on(options.stream);
}

}  // namespace samebits::detail::cuda
