// Launches the kernels that fold, merge and finish parts. shard/problem.hpp describes pieces.
#include "shard/gpu.hpp"

#include "ops/loader_name.hpp"
#include "ops/recipes.hpp"
#include "runtime/cuda/api.hpp"
#include "shard/api.hpp"

namespace samebits::detail {
namespace cuda {
namespace {

constexpr int64_t kShortestSplit = 64;
// About this many threads keep a GPU busy. With fewer outputs, several threads share each one.
constexpr int64_t kBusyThreads = 1 << 16;
constexpr int kOutputThreads = 128;

enum class Step : std::uint8_t { fold, merge, finish };

struct PieceKernel {
  int operation;
  Step step;
  LoaderName loader = {};  // for a fold

  auto operator<=>(const PieceKernel&) const = default;  // NOLINT(modernize-use-nullptr)

  KernelSource source() const {
    const OperationInfo& op = operation_at(operation);
    return {{"shard/kernels/pieces.cuh", "ops/catalog.hpp"},
            step == Step::fold
                ? instance("fold_pieces", op.type, loader.for_operation(op.type))
                : instance(step == Step::merge ? "merge_pieces" : "finish_pieces", op.combiner)};
  }
};

// Records the steps of `walk_merge`, for the kernel to replay.
struct MergeRecorder {
  MergeArgs& args;
  int64_t piece_bytes;

  void push(const HeldSpan& span, int piece) {
    args.pieces[args.count++] = span.states + piece * piece_bytes;
  }
  void join() { args.steps[args.count - 1] += 2; }
  void pop() { args.steps[args.count - 1] += 1; }
};

// How many of the last spans fit the arguments of one launch.
int64_t last_that_fit(const std::vector<HeldSpan>& spans) {
  int pieces = 0;
  const auto overflows = [&](const HeldSpan& held) {
    return (pieces += count_pieces(held.span)) > kMostMergedPieces;
  };
  return std::find_if(spans.rbegin(), spans.rend(), overflows) - spans.rbegin();
}

}  // namespace

// The dense reduction first folds the splits that lie wholly in the shard. One more launch then
// makes all pieces: the long ones from the states of those splits, and the short ones from the
// inputs at both ends.
void fold_shard(const Shard& shard, char* states, Stream stream, Allocator* allocator) {
  const Problem& problem = shard.problem;
  const int device = problem.device.index;
  const auto [begin, end] = shard.span;
  const int64_t split_length =
      std::max(kShortestSplit, int64_t{1} << std::bit_width<uint64_t>(end - begin) / 2);
  const int64_t first_split = ceil_div(begin, split_length) * split_length;
  const int64_t splits = std::max<int64_t>(0, (end - first_split) / split_length);
  const auto scratch = take_scratch(splits * shard.part.piece_bytes, device, stream, allocator);
  auto* split_states = static_cast<char*>(scratch.get());
  if (splits > 0) {
    run(runs_of(shard, first_split - begin, split_length, splits, split_states), stream, allocator);
  }

  const int64_t outputs = problem.geometry.outputs();
  const PieceArgs args{shard.span,
                       split_length,
                       first_split,
                       outputs,
                       problem.geometry.reduced[0].in_stride,
                       shard.part.piece_bytes,
                       split_states + shard.first_output,
                       states + shard.first_output,
                       problem.settings,
                       input_source(problem),
                       Layout(problem.geometry.kept, &Axis::in_stride),
                       Layout(problem.geometry.kept, &Axis::out_stride)};
  const int64_t most_items = std::max(std::min(split_length / 2, end - begin), splits);
  const int along =
      floor_pow2(std::min(kBusyThreads / outputs, most_items / kPieceLoads), kPieceThreads);
  const int across = kPieceThreads / along;
  enqueue(kernel_for(PieceKernel{problem.operation.index, Step::fold,
                                 LoaderName::of_elements(args.source)},
                     device),
          {.blocks = checked_blocks(ceil_div(outputs, across)),
           .threads_x = across,
           .threads_y = along,
           .block_rows = count_pieces(shard.span)},
          &args, stream);
}

void merge_spans(const Part& part, const std::vector<HeldSpan>& given, char* states, int device,
                 Stream stream, Allocator* allocator) {
  const int state_bytes = part.operation.state_bytes;
  const auto merge_few = [&](const HeldSpan* first, int64_t count, char* to) {
    MergeArgs args{part.piece_bytes / state_bytes, to, 0, {}, {}};
    MergeRecorder recorder{args, part.piece_bytes};
    walk_merge(first, count, recorder);
    const int stack_bytes =
        state_bytes *
        (std::bit_width<uint64_t>(first[count - 1].span.end - first->span.begin) + 2 + kMergeBatch);
    const int threads = floor_pow2(kMaxSharedBytes / stack_bytes, kOutputThreads);
    enqueue(kernel_for(PieceKernel{part.operation.index, Step::merge}, device),
            {checked_blocks(ceil_div(args.outputs, threads)), threads, 1, threads * stack_bytes},
            &args, stream);
  };
  // While there are too many pieces for one launch, the last spans are merged into one, in scratch.
  std::vector<HeldSpan> spans = given;
  std::shared_ptr<void> scratch;
  for (int64_t count = last_that_fit(spans); count < std::ssize(spans);
       count = last_that_fit(spans)) {
    const HeldSpan* last = &spans[spans.size() - count];
    const Span both{last->span.begin, spans.back().span.end};
    auto memory = take_scratch(count_pieces(both) * part.piece_bytes, device, stream, allocator);
    merge_few(last, count, static_cast<char*>(memory.get()));
    spans.resize(spans.size() - count);
    spans.push_back({both, static_cast<char*>(memory.get())});
    scratch = std::move(memory);
  }
  merge_few(spans.data(), std::ssize(spans), states);
}

void finish_part(const Problem& problem, Stream stream) {
  const auto& [kept, reduced] = problem.geometry;
  FinishArgs args{};
  args.outputs = problem.geometry.outputs();
  args.pieces = reduced[0].extent;
  args.piece_bytes = reduced[0].in_stride;
  args.states = problem.input;
  args.settings = problem.settings;
  args.sink.data = problem.output;
  args.sink.dtype = problem.written;
  args.first_piece = Layout(kept, &Axis::in_stride);
  args.written = Layout(kept, &Axis::out_stride);
  enqueue(kernel_for(PieceKernel{problem.operation.index, Step::finish}, problem.device.index),
          {checked_blocks(ceil_div(args.outputs, kOutputThreads)), kOutputThreads}, &args, stream);
}

}  // namespace cuda

std::vector<cuda::KernelSource> shard_kernels(DType input) {
  using cuda::Step;
  std::vector<cuda::KernelSource> sources;
  for (const auto& [family, requested] : families_for(input)) {
    const int operation = find_operation(family, requested).index;
    for (const cuda::LoaderName loader :
         cuda::element_loaders(conversion_of(input, requested).stored)) {
      sources.push_back(cuda::PieceKernel{operation, Step::fold, loader}.source());
    }
    for (const Step step : {Step::merge, Step::finish})
      sources.push_back(cuda::PieceKernel{operation, step}.source());
  }
  return sources;
}

}  // namespace samebits::detail
