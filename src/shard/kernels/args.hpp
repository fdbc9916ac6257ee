// What the host and the kernels of partial reductions agree on.
#pragma once

#include "core/layout.hpp"
#include "ops/operands.hpp"

namespace samebits::detail {

/// The positions from `begin` up to `end` of the axis that is cut into shards.
struct Span {
  int64_t begin;
  int64_t end;
};

/// The length of the piece at `position` of a span that ends at `end`: the largest power of two
/// that divides `position` and fits.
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
  int64_t split_length;  // pieces at least this long are folded from the states of splits
  int64_t first_split;   // the position at which the first split starts
  int64_t outputs;
  int64_t stride;
  int64_t piece_bytes;
  const char* splits;  // their states
  char* pieces;
  Settings settings;
  Source source;
  Layout inputs;
  Layout states;
};

/// The steps of `walk_merge`, recorded by the host. Piece i is pushed, `steps[i] / 2` joins follow,
/// and then a pop if `steps[i]` is odd.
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
  Layout first_piece;  // where each output's state lies within a piece
  Layout written;
};

}  // namespace samebits::detail
