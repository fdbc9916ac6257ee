// Instantiates and launches the kernels that fold grouped sources.
#include "cuda/groups.hpp"

#include "cuda/groups.cuh"
#include "cuda/runtime.hpp"
#include "plan/routes.hpp"

namespace samebits::detail::cuda {
namespace {

using Kernel = void (*)(GroupArgs);

// Chunks grow with the input to keep their states near this many.
constexpr int64_t kStateBudget = 1 << 22;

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

// The low bits that the source's and target's addresses set, from the lane axis `first` on.
uint64_t address_bits(const GroupProblem& problem, int first) {
  return reinterpret_cast<std::uintptr_t>(problem.source) |
         reinterpret_cast<std::uintptr_t>(problem.target) | stride_bits(problem.positions, 0) |
         stride_bits(problem.slots, 0, &Axis::out_stride) | stride_bits(problem.lanes, first) |
         stride_bits(problem.lanes, first, &Axis::out_stride);
}

unsigned blocks_for(int64_t tasks) {
  const int64_t blocks = ceil_div(tasks, kGroupThreads);
  if (blocks > std::numeric_limits<int>::max()) {
    throw std::invalid_argument("the input needs more than the GPU's limit of 2^31 blocks");
  }
  return static_cast<unsigned>(blocks);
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
  kernel<<<blocks_for(count), kGroupThreads, 0, stream>>>({problem.original, problem.target, count,
                                                           element, Layout(axes, &Axis::in_stride),
                                                           Layout(axes, &Axis::out_stride)});
}

}  // namespace

void reduce_groups(const GroupProblem& problem, const Groups& groups, const GroupOptions& options) {
  const OnDevice current(problem.device.index);
  const int element = size_of(problem.stored);
  const Axis line = problem.lanes[0];
  const bool packed = problem.tuned && line.in_stride == element && line.out_stride == element &&
                      (address_bits(problem, 1) | line.extent * element) % kPackBytes == 0;
  const int width = packed ? kPackBytes / element : 1;
  const int64_t lanes = Geometry::count(problem.lanes);

  GroupArgs args{};
  args.lists = groups.lists;
  args.packs = lanes / width;
  args.by_packs = Divisor(args.packs);
  args.chunk_bits = std::clamp<int>(std::bit_width<uint64_t>(groups.sources * lanes / kStateBudget),
                                    kMinChunkBits, kMaxChunkBits);
  args.include_self = problem.include_self;
  args.fills_empty = problem.fills_empty;
  args.written = problem.written;
  args.finish = problem.finish;
  args.source = {problem.source,
                 nullptr,
                 address_bits(problem, 0) % element == 0,
                 {problem.stored, problem.stored}};
  args.target = problem.target;
  std::memcpy(args.fill, problem.fill, sizeof args.fill);
  args.positions = Layout(problem.positions, &Axis::in_stride);
  args.slots = Layout(problem.slots, &Axis::out_stride);
  args.source_lanes = Layout(problem.lanes, &Axis::in_stride, width);
  args.target_lanes = Layout(problem.lanes, &Axis::out_stride, width);

  const auto windows = [&](int level) { return groups.sources >> (level + 1) * args.chunk_bits; };
  int levels = 0;
  int64_t starts[kMaxLevels + 1] = {};
  for (; groups.longest >> (levels + 1) * args.chunk_bits > 0; ++levels) {
    starts[levels + 1] = starts[levels] + windows(levels) * lanes * problem.state_bytes;
  }
  const auto scratch =
      take_scratch(starts[levels], problem.device.index, options.stream, options.allocator);
  for (int level = 0; level < levels; ++level)
    args.states[level] = static_cast<char*>(scratch.get()) + starts[level];
  blocks_for(std::max(groups.lists.count, windows(0)) * args.packs);  // refused before any write

  if (problem.original != nullptr) copy_original(problem, options.stream);
  const Kernel kernel = kernel_for(problem, packed);
  for (args.level = 0; args.level <= levels; ++args.level) {
    args.finishes = args.level == levels;
    args.tasks = (args.finishes ? groups.lists.count : windows(args.level)) * args.packs;
    if (args.tasks > 0) kernel<<<blocks_for(args.tasks), kGroupThreads, 0, options.stream>>>(args);
  }
  check(cudaGetLastError(), "launch a kernel");
}

}  // namespace samebits::detail::cuda
