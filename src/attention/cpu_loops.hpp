// The loops of attention between its products, which are compiled for each instruction set.
#pragma once

#include "attention/problem.hpp"

namespace samebits::detail::attention {

/// How many keys or queries the CPU takes at once.
inline constexpr int kBlock = 256;
inline constexpr int kStepsInBlock = kBlock / kChainStep;

/// One row's products with a block. The loops overwrite them with numbers that are rounded to the
/// operands' dtype, and that are zero outside `visible`.
struct BlockRow {
  float* products;
  /// A multiple of the step.
  int length;
  Span visible;
  /// Null if all are zero.
  const float* biases;
  Scales scales;
};

/// A query's ceiling and the sums of its weights, within a chunk.
struct Weighing {
  float ceiling = kFirstCeiling;
  float chains[kWeightChains] = {};
  /// The steps of the last block before which the totals must decay, as bits, and by how much.
  uint32_t rises = 0;
  float decays[kStepsInBlock] = {};
};

/// The QueryTerms of a block of queries.
struct BlockTerms {
  float ceilings[kBlock], reciprocals[kBlock], means[kBlock];
};

struct Loops {
  void (*read_biases)(const char* mask, int64_t stride, int count, float* biases);
  /// Adds one row of a mask, of which `first` is the first key, to its summary.
  void (*summarize)(const float* biases, int first, int count, const Arrays&, MaskSummary&);
  /// Turns products into weights.
  void (*weigh)(const BlockRow& row, Weighing& weighing);
  /// For a query: turns products into the scores' gradients. `unrounded` may be null.
  void (*differentiate_query)(const BlockRow& row, const float* of_probabilities,
                              const QueryTerms& terms, float* unrounded);
  /// For a key: turns products into probabilities, and their gradients into the scores'.
  void (*differentiate_key)(const BlockRow& row, float* gradients, const BlockTerms& terms);
  void (*join)(const ChunkJoin& join, float* left, const float* right, int count);
  /// Sets `used[i]` to 1 if `row[i]` is not zero.
  void (*note_used)(const float* row, Span span, int* used);
};

Loops loops_for(const Problem& problem);

}  // namespace samebits::detail::attention
