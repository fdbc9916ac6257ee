// Instantiates and launches the kernels of partial reductions.
#include "cuda/parts.hpp"

#include "cuda/launch.hpp"
#include "cuda/parts.cuh"
#include "cuda/runtime.hpp"
#include "ops/catalog.hpp"
#include "plan/routes.hpp"

namespace samebits::detail::cuda {
namespace {

constexpr int64_t kShortestBlock = 64;
// With fewer threads than this for each piece, a piece gets more seats.
constexpr int64_t kBusyThreads = 1 << 16;
constexpr int kOutputThreads = 128;

struct PartKernels {
  void (*fold)(PieceArgs);
  void (*merge)(MergeArgs);
  void (*finish)(KernelArgs);
};

struct Recorder {
  MergeArgs& args;
  int64_t piece_bytes;

  void push(const HeldSpan& span, int piece) {
    args.pieces[args.count++] = span.states + piece * piece_bytes;
  }
  void join() { args.steps[args.count - 1] += 2; }
  void pop() { args.steps[args.count - 1] += 1; }
};

// How many spans from the end one launch takes.
int64_t last_that_fit(const std::vector<HeldSpan>& spans) {
  int pieces = 0;
  const auto overflows = [&](const HeldSpan& held) {
    return (pieces += count_pieces(held.span)) > kMostMergedPieces;
  };
  return std::find_if(spans.rbegin(), spans.rend(), overflows) - spans.rbegin();
}

PartKernels kernels_for(int operation) {
  PartKernels kernels{};
  for_each_entry([&](auto entry, int index) {
    using Op = typename decltype(entry)::Op;
    using Combiner = typename Op::Combiner;
    if (index == operation)
      kernels = {fold_pieces<Op>, merge_pieces<Combiner>, finish_pieces<Combiner>};
  });
  return kernels;
}

}  // namespace

// The dense kernels fold the aligned blocks that the shard holds whole. One more launch makes all
// pieces: the long ones from those blocks, and the short ones from the inputs at both ends.
void fold_shard(const Shard& shard, char* states, Stream stream, Allocator* allocator) {
  const Problem& problem = shard.problem;
  const int device = problem.device.index;
  const OnDevice current(device);
  const auto [begin, end] = shard.span;
  const int64_t block =
      std::max(kShortestBlock, int64_t{1} << std::bit_width<uint64_t>(end - begin) / 2);
  const int64_t first_block = ceil_div(begin, block) * block;
  const int64_t blocks = std::max<int64_t>(0, (end - first_block) / block);
  const auto scratch = take_scratch(blocks * shard.part.piece_bytes, device, stream, allocator);
  auto* block_states = static_cast<char*>(scratch.get());
  if (blocks > 0) {
    const Problem runs = runs_of(shard, first_block - begin, block, blocks, block_states);
    launch(runs, make_plan(runs, limits(device, stream).multiprocessors), stream, allocator);
  }

  const int64_t outputs = problem.geometry.outputs();
  const PieceArgs args{shard.span,
                       block,
                       first_block,
                       outputs,
                       problem.geometry.reduced[0].in_stride,
                       shard.part.piece_bytes,
                       block_states + shard.first_output,
                       states + shard.first_output,
                       problem.settings,
                       input_source(problem),
                       Layout(problem.geometry.kept, &Axis::in_stride),
                       Layout(problem.geometry.kept, &Axis::out_stride)};
  const int64_t most_items = std::max(std::min(block / 2, end - begin), blocks);
  const auto seats = floor_pow2<unsigned>(
      std::min(kBusyThreads / outputs, most_items / kPieceLoads), kPieceThreads);
  const dim3 threads(kPieceThreads / seats, seats);
  enqueue({.kernel = reinterpret_cast<const void*>(kernels_for(problem.operation.index).fold),
           .blocks = checked_blocks(ceil_div(outputs, threads.x)),
           .threads = threads,
           .block_rows = count_pieces(shard.span)},
          &args, device, stream);
}

void merge_spans(const Part& part, const std::vector<HeldSpan>& given, char* states, int device,
                 Stream stream, Allocator* allocator) {
  const OnDevice current(device);
  const int state_bytes = part.operation.state_bytes;
  const auto merge_few = [&](const HeldSpan* first, int64_t count, char* to) {
    MergeArgs args{part.piece_bytes / state_bytes, to, 0, {}, {}};
    Recorder recorder{args, part.piece_bytes};
    walk_merge(first, count, recorder);
    const int stack_bytes =
        state_bytes *
        (std::bit_width<uint64_t>(first[count - 1].span.end - first->span.begin) + 2 + kMergeBatch);
    const unsigned threads =
        std::min<unsigned>(kOutputThreads, std::bit_floor<unsigned>(kMaxSharedBytes / stack_bytes));
    enqueue({reinterpret_cast<const void*>(kernels_for(part.operation.index).merge),
             checked_blocks(ceil_div(args.outputs, threads)), threads,
             static_cast<int>(threads * stack_bytes)},
            &args, device, stream);
  };
  // Too many for one launch merge from the end, into scratch.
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
  const OnDevice current(problem.device.index);
  const auto& [kept, reduced] = problem.geometry;
  KernelArgs args{};
  args.length = problem.geometry.length();
  args.packs = problem.geometry.outputs();
  args.settings = problem.settings;
  args.source.data = problem.input;
  args.sink.data = problem.output;
  args.sink.dtype = problem.written;
  args.kept = Layout(kept, &Axis::in_stride);
  args.reduced = Layout(reduced, &Axis::in_stride);
  args.written = Layout(kept, &Axis::out_stride);
  enqueue(kernels_for(problem.operation.index).finish,
          checked_blocks(ceil_div(args.packs, kOutputThreads)), kOutputThreads, args,
          problem.device.index, stream);
}

}  // namespace samebits::detail::cuda
