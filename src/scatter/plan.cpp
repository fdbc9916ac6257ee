// Chooses the pack width, the chunk size and the passes of a grouped call on a GPU.
#include "scatter/plan.hpp"

namespace samebits::detail {
namespace {

// Chunks grow with the input, so that scratch holds about this many states at most.
constexpr int64_t kStateBudget = 1 << 22;
constexpr int kStepsInChunk = 16;
// Up to this many steps, one warp folds a group about as fast as a small call runs anyway.
constexpr int kMostStepsWithoutChunks = 64;
constexpr int64_t kMostWarpBlocks = 2048;
// A call with fewer bytes than this is bound by latency.
constexpr int64_t kSmallCallBytes = 8 << 20;
// Random reads of less than this stay in the L2 cache.
constexpr int64_t kCachedBytes = 24 << 20;

uint64_t source_bits(const GroupProblem& problem, int first_axis) {
  return reinterpret_cast<std::uintptr_t>(problem.source) | stride_bits(problem.positions, 0) |
         stride_bits(problem.columns, first_axis);
}

// The bitwise or of the base addresses and strides, for testing their alignment. It leaves out the
// column axes before `first_axis`.
uint64_t address_bits(const GroupProblem& problem, int first_axis) {
  return source_bits(problem, first_axis) | reinterpret_cast<std::uintptr_t>(problem.output) |
         stride_bits(problem.slots, 0, &Axis::out_stride) |
         stride_bits(problem.columns, first_axis, &Axis::out_stride);
}

// How many packs of a row a warp takes side by side. A large call reads whole cache lines. A small
// one is bound by latency, and finishes sooner with more lanes along the sources.
int packs_across(int64_t packs, int pack_bytes, int64_t source_bytes) {
  const int wanted = (source_bytes <= kSmallCallBytes ? kPackBytes : 128) / pack_bytes;
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>({packs, wanted, 16})));
}

int chunk_bits(unsigned per_step, const Groups& groups, int64_t elements) {
  // In a small call, another pass and its scratch would cost more than they can save.
  const unsigned whole = per_step * kMostStepsWithoutChunks;
  if (groups.sources < whole) return std::countr_zero(whole);
  const int usual = std::countr_zero(std::min(per_step * kStepsInChunk, 4U << kMinChunkBits));
  return std::clamp<int>(std::bit_width<uint64_t>(elements / kStateBudget), usual, kMaxChunkBits);
}

// In a transposed output, neighbouring slots share a sector. If the source is transposed too, one
// column of all groups goes first, so that its random reads stay in the cache.
int group_bits(const GroupProblem& problem, int64_t groups) {
  const Axis line = problem.columns[0];
  if (std::abs(line.out_stride) <= std::abs(problem.slots[0].out_stride)) return 0;
  const int all = std::bit_width<uint64_t>(std::max<int64_t>(groups - 1, 0));
  return std::abs(line.in_stride) > std::abs(problem.positions[0].in_stride) ? all
                                                                             : std::min(all, 3);
}

int warp_blocks(int64_t tasks) {
  return static_cast<int>(std::min(ceil_div(tasks, kGroupThreads / kWarpSize), kMostWarpBlocks));
}

}  // namespace

int pack_width(const OperationInfo& operation, DType stored) {
  // More than 32 bytes of states in each thread would spill from its registers.
  const int width = std::min(kPackBytes / size_of(stored), 32 / operation.state_bytes);
  return width * size_of(stored) >= 4 ? width : 0;
}

bool has_aligned_packs(const GroupProblem& problem, int width) {
  const int element = size_of(problem.stored);
  const Axis line = problem.columns[0];
  return line.in_stride == element && line.out_stride == element &&
         (address_bits(problem, 1) | line.extent * element) % (width * element) == 0;
}

bool has_atomics(GroupReduction reduction, DType stored) {
  using enum GroupReduction;
  return size_of(stored) >= 4 &&
         (reduction == amax || reduction == amin || (reduction == sum && is_integral(stored)));
}

bool needs_no_sort(GroupReduction reduction, const GroupProblem& problem) {
  return has_atomics(reduction, problem.stored) && problem.include_self && !problem.index.offsets &&
         problem.index.count > 0 && element_count(problem.columns) == 1 &&
         address_bits(problem, 0) % size_of(problem.stored) == 0;
}

GroupPlan plan_groups(const GroupProblem& problem, const Groups& groups) {
  const int element = size_of(problem.stored);
  const int64_t columns = element_count(problem.columns);
  const int64_t elements = groups.sources * columns;
  GroupPlan plan{};
  const int packed = pack_width(problem.operation, problem.stored);
  if (packed > 0 && has_aligned_packs(problem, packed)) plan.width = packed;
  const int width = std::max(plan.width, 1);

  GroupArgs& args = plan.args;
  args.lists = groups.lists;
  args.terms = groups.terms;
  args.long_groups = groups.long_groups;
  args.long_count = groups.long_count;
  args.packs = columns / width;
  args.across = packs_across(args.packs, width * element, elements * element);
  args.group_bits = group_bits(problem, groups.lists.count);
  args.warps_per_row = ceil_div(args.packs, args.across);
  args.by_packs = Divisor(args.packs);
  args.by_warps_per_row = Divisor(args.warps_per_row);
  args.chunk_bits = chunk_bits(kWarpSize / args.across * kGroupLoads, groups, elements);
  args.include_self = problem.include_self;
  args.fills_empty = problem.fills_empty;
  args.written = problem.written;
  args.settings = problem.settings;
  args.source = {problem.source,
                 nullptr,
                 address_bits(problem, 0) % element == 0,
                 {problem.stored, problem.stored}};
  args.output = problem.output;
  std::memcpy(args.fill, problem.fill, sizeof args.fill);
  args.positions = Layout(problem.positions, &Axis::in_stride);
  args.slots = Layout(problem.slots, &Axis::out_stride);
  args.source_columns = Layout(problem.columns, &Axis::in_stride, width);
  args.output_columns = Layout(problem.columns, &Axis::out_stride, width);

  int& level = plan.levels;
  for (; groups.longest >> (level + 1) * args.chunk_bits > 0; ++level) {
    const int64_t windows = groups.sources >> (level + 1) * args.chunk_bits;
    const int blocks = warp_blocks(windows * args.warps_per_row);
    plan.passes[level] = {level, false, windows, blocks, blocks};
    args.level_starts[level + 1] =
        args.level_starts[level] + windows * columns * problem.operation.state_bytes;
  }
  const int for_long = warp_blocks(groups.most_long_groups * args.warps_per_row);
  const int64_t for_short = ceil_div(short_tasks(args), kGroupThreads);
  plan.passes[level] = {level, true, 0, for_long, checked_blocks(for_long + for_short)};
  return plan;
}

bool sorts_sources(const GroupProblem& problem) {
  const int element = size_of(problem.stored);
  return problem.source != nullptr && !problem.index.offsets &&
         element_count(problem.columns) == 1 && element <= 4 &&
         source_bits(problem, 0) % element == 0;
}

bool stages_sources(const GroupProblem& problem, const Groups& groups) {
  const int element = size_of(problem.stored);
  const int64_t row = element_count(problem.columns) * element;
  return groups.tile_order != nullptr && element <= 8 && row <= kPackBytes &&
         groups.sources * row > kCachedBytes && source_bits(problem, 0) % element == 0;
}

GroupProblem with_sources_at(GroupProblem problem, const char* sources, int64_t pitch) {
  problem.source = sources;
  problem.positions = {{element_count(problem.positions), pitch, 0}};
  int64_t stride = size_of(problem.stored);
  for (Axis& axis : problem.columns) {
    axis.in_stride = stride;
    stride *= axis.extent;
  }
  return problem;
}

}  // namespace samebits::detail
