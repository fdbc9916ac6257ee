// Rewrites of a problem that keep its bits and suit the memory better. Each returns nothing if it
// does not apply, and reduce/tuning.cpp decides whether it pays.
#pragma once

#include <optional>

#include "reduce/problem.hpp"

namespace samebits::detail {

/// If an outer reduced axis is the contiguous one, and the innermost divides evenly into splits, a
/// column route can fold those splits side by side. Returns a problem with one output for each
/// split. Its output strides lay the states out in the contract's order, one original output after
/// another.
///
/// In the sum of the transpose of a row-major 192 x 1000 matrix, each stored column is 3 splits of
/// 64. So the new problem has 3000 outputs of 64 inputs, and a second pass combines their states.
std::optional<Problem> as_split_columns(const Problem& problem);

inline constexpr int kLongestPatch = 256;

/// If the input and the output are contiguous along different kept axes, either reads or writes are
/// scattered. Returns the kept axes with a short range of the output's contiguous axis, a patch,
/// moved innermost, so that a block both reads and writes whole sectors. If no short patch divides
/// that axis, all of it moves.
///
/// Kept axes of 1000 (contiguous in the input) and 200 (in a float32 output) become, from the
/// innermost, 8, 1000 and 25.
std::optional<PerAxis<Axis>> interleaved_outputs(const Problem& problem);

/// If the outermost reduced axis is broadcast, the inputs repeat, and so do the splits. A round is
/// the fewest copies that make whole splits, and only one round needs folding.
///
/// For 10,003 copies of 1000 inputs, a round is 8 copies, or 125 splits of 64. There are 1250
/// rounds, and 3 copies are left over, so 11 copies are read.
struct Rounds {
  static constexpr int kSplit = 64;
  int64_t count;     // of whole rounds
  int64_t splits;    // in each round
  int64_t distinct;  // the copies to read: one round's, and those left over
};
std::optional<Rounds> as_rounds(const Problem& problem);

}  // namespace samebits::detail
