// What the host and the kernels of partial reductions agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/operands.hpp"

namespace samebits::detail {

struct Span {
  int64_t begin;
  int64_t end;
};

/// The length of the piece at `position` of a span that ends at `end`.
SAMEBITS_SHARED int64_t piece_at(int64_t position, int64_t end) {
#ifdef __CUDA_ARCH__
  const int64_t fits = int64_t{1} << (63 - __clzll(end - position));
#else
  const auto fits = int64_t{1} << (63 - __builtin_clzll(end - position));
#endif
  const int64_t aligned = position & -position;
  return aligned != 0 && aligned < fits ? aligned : fits;
}

inline constexpr int kPieceThreads = 256;
inline constexpr int kPieceLoads = 8;
inline constexpr int kMostStepBits = 22;
inline constexpr int kMergeBatch = 16;
inline constexpr int kMostMergedPieces = 400;

struct PieceArgs {
  Span span;
  int64_t block;        // pieces of at least this length are made of the states of such blocks
  int64_t first_block;  // the position of the first of those
  int64_t outputs;
  int64_t stride;
  int64_t piece_bytes;
  const char* blocks;
  char* pieces;
  Settings settings;
  Source source;
  Layout inputs;
  Layout states;
};

/// The walk of a merge, as the host has made it. After a piece's push come `steps / 2` joins, and a
/// pop if `steps` is odd.
struct MergeArgs {
  int64_t outputs;
  char* merged;
  int count;
  const char* pieces[kMostMergedPieces];
  std::uint8_t steps[kMostMergedPieces];
};

struct FinishArgs {
  int64_t outputs;
  int64_t pieces;
  int64_t piece_bytes;
  const char* states;
  Settings settings;
  Sink sink;
  Layout first_piece;  // where each output's state lies in it
  Layout written;
};

}  // namespace samebits::detail
