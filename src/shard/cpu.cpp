// Folds, merges and finishes parts on the CPU. shard/problem.hpp describes pieces.
#include "shard/cpu.hpp"

#include "ops/cpu/fold.hpp"
#include "ops/recipes.hpp"
#include "runtime/cpu/threads.hpp"

namespace samebits::detail::cpu {
namespace {

// Deep enough for the pieces of any axis.
constexpr int kDepth = std::bit_width<uint64_t>(kMaxElements) + 2;

// The stack that `walk_merge` drives. Each level holds the states of up to kRun outputs.
class Stack {
 public:
  Stack(const OperationInfo& operation, int64_t piece_bytes)
      : loops(loops_for(operation)),
        piece_bytes_(piece_bytes),
        levels_(kDepth, kRun * loops.state_bytes) {}

  /// `offset` is that of the first output within a piece.
  void start(int64_t offset, int lanes, char* merged) {
    offset_ = offset;
    lanes_ = lanes;
    merged_ = merged;
    depth_ = 0;
  }
  void push(const HeldSpan& span, int piece) {
    loops.unpack(span.states + piece * piece_bytes_ + offset_, lanes_, level(depth_++));
  }
  void join() {
    --depth_;
    loops.join(level(depth_ - 1), level(depth_), lanes_);
  }
  void pop() {
    loops.pack(level(--depth_), lanes_, 0, merged_ + offset_, loops.state_bytes);
    merged_ += piece_bytes_;
  }
  Planes total() {
    if (depth_ == 0) loops.pad(level(0), lanes_);
    while (depth_ > 1) join();
    return level(0);
  }

  const LoopTable& loops;

 private:
  Planes level(int depth) const { return {levels_[depth], kRun}; }

  int64_t piece_bytes_;
  Buffers levels_;
  int64_t offset_ = 0;
  int lanes_ = 0;
  int depth_ = 0;
  char* merged_ = nullptr;
};

}  // namespace

void fold_shard(const Shard& shard, char* states) {
  const auto [begin, end] = shard.span;
  for (int64_t position = begin; position < end; position += piece_at(position, end)) {
    Problem piece = runs_of(shard, position - begin, piece_at(position, end), 1, states);
    piece.origin = position;
    run(piece, nullptr, nullptr);
    states += shard.part.piece_bytes;
  }
}

void merge_spans(const Part& part, const std::vector<HeldSpan>& spans, char* states) {
  const int state_bytes = part.operation.state_bytes;
  const int64_t outputs = part.piece_bytes / state_bytes;
  Stack stack(part.operation, part.piece_bytes);
  const DefaultFloatEnvironment environment;
  for (int64_t output = 0; output < outputs; output += kRun) {
    stack.start(output * state_bytes, at_most(outputs - output, kRun), states);
    walk_merge(spans.data(), std::ssize(spans), stack);
  }
}

void finish_part(const Problem& problem) {
  const Axis line = problem.geometry.kept[0];
  const Axis pieces = problem.geometry.reduced[0];
  const Layout outputs(problem.geometry.kept, &Axis::out_stride);
  Stack stack(problem.operation, pieces.in_stride);
  const DefaultFloatEnvironment environment;
  for (int64_t output = 0, count = problem.geometry.outputs(); output < count;) {
    const int lanes = at_most(line.extent - output % line.extent, kRun);
    stack.start(output * problem.operation.state_bytes, lanes, nullptr);
    for (int piece = 0; piece < pieces.extent; ++piece) stack.push({{}, problem.input}, piece);
    write_results(stack.loops, stack.total(), lanes, problem.written, problem.settings,
                  problem.output + outputs.offset(output), line.out_stride);
    output += lanes;
  }
}

}  // namespace samebits::detail::cpu
