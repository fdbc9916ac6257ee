// Other forms of a problem, which give the same results and suit the memory better.
#pragma once

#include <optional>

#include "reduce/problem.hpp"

namespace samebits::detail {

/// If an outer reduced axis is the contiguous one, and the innermost divides into subtrees of some
/// length, those subtrees can be folded side by side, as columns. Returns that as a problem whose
/// output strides lay their states out in the contract's order, one output after the other.
std::optional<Problem> as_subtree_columns(const Problem& problem);

inline constexpr int kLongestPiece = 256;

/// If the output is contiguous along an outer kept axis, returns the kept axes with a piece of that
/// one first, so that a block both reads and writes whole sectors. Without a short piece that
/// divides the axis, all of it comes first.
std::optional<PerAxis<Axis>> interleaved_outputs(const Problem& problem);

/// Along an outermost reduced axis that is broadcast, subtrees repeat after some copies: a round.
struct Rounds {
  static constexpr int kSubtree = 64;
  int64_t count;     // of whole ones
  int64_t subtrees;  // in each
  int64_t distinct;  // the copies in one, and those after the last
};
std::optional<Rounds> as_rounds(const Problem& problem);

}  // namespace samebits::detail
