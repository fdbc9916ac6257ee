// What a partial reduction holds, and how parts merge.
//
// A span of positions is covered by the largest aligned subtrees that fit it, its pieces. For
// example, the span from 3 up to 12 has the pieces [3, 4), [4, 8) and [8, 12). A part's memory
// holds the pieces of its spans in order, and each piece holds a state for every output, in
// row-major order. That is also the stored format.
//
// An exact part has no positions. Its one span counts its inputs, and it always has one piece.
#pragma once

#include <vector>

#include "reduce/api.hpp"
#include "shard/kernels/args.hpp"

namespace samebits::detail {

int count_pieces(Span span);

/// The reduction that a part belongs to. Only parts of the same task can merge.
struct Task {
  Reduction reduction;
  DType input;
  std::optional<DType> dtype;
  double parameter;  // correction or ord
  bool keepdims;
  int axis;
  Dims shape;  // a shard's, with extent 1 along the axis
  Order order = Order::tree;

  bool is_exact() const { return order == Order::exact; }
  DType requested() const;
  Options options() const {
    return {.keepdims = keepdims,
            .dtype = dtype,
            .order = order,
            .correction = parameter,
            .ord = parameter};
  }
  Dims result_shape() const;
};

struct Part {
  /// Throws unless the task is valid, and the spans are in order and apart.
  Part(const Task& task, std::vector<Span> spans);

  Task task;
  std::vector<Span> spans;  // none is empty
  OperationInfo operation;
  int64_t piece_bytes;  // the states of one piece
  int64_t bytes;
};

/// A validated shard.
struct Shard {
  Part part;
  Span span;
  Problem problem;           // writes states; `runs_of` gives it their address
  int64_t first_output;      // where in a piece the problem's first state goes
  std::optional<View> peak;  // of the result's shape, for an exact logsumexp
};

Shard make_shard(Reduction reduction, const View& shard, int64_t axis, int64_t offset,
                 const Options& options);

/// The problem that folds `count` runs of `length` inputs, from the shard's input `first` on. The
/// states of each run take `piece_bytes` of `states`.
Problem runs_of(const Shard& shard, int64_t first, int64_t length, int64_t count, char* states);

/// A span, and the address of its pieces.
struct HeldSpan {
  Span span;
  const char* states;
};

/// Neighbouring spans, and where the pieces of their union go.
struct Merge {
  std::vector<HeldSpan> spans;
  int64_t offset;
};

struct HeldPart {
  const Part* part;
  const char* states;
  Device device;
};

/// Returns the merged part, and a Merge for each of its spans. Throws if the parts differ in task
/// or device, or overlap.
std::pair<Part, std::vector<Merge>> make_merges(const std::vector<HeldPart>& parts);

/// Calls `stack.push(span, piece)` for each piece of neighbouring spans, `stack.join()` where the
/// top two are siblings, and `stack.pop()` where the top one is a piece of the union.
template <class Stack>
void walk_merge(const HeldSpan* spans, int64_t count, Stack& stack) {
  const int64_t low = spans[0].span.begin;
  const int64_t high = spans[count - 1].span.end;
  for (int64_t i = 0; i < count; ++i) {
    const auto [begin, end] = spans[i].span;
    int piece = 0;
    for (int64_t position = begin; position < end; ++piece) {
      int64_t size = piece_at(position, end);
      int64_t start = position;
      position += size;
      stack.push(spans[i], piece);
      for (; (start & size) != 0 && start - size >= low; size *= 2) {
        stack.join();
        start -= size;
      }
      if ((start & size) != 0 || start + 2 * size > high) stack.pop();
    }
  }
}

/// Returns a problem for each result. Its inputs are the states of the pieces of the whole axis,
/// which join from right to left. With `factors`, a logsumexp gives two results in the
/// accumulator's type: the logarithm of its total, and its peak.
std::vector<Problem> make_finishings(const HeldPart& held, const View& first,
                                     const std::optional<View>& second, bool factors = false);

}  // namespace samebits::detail
