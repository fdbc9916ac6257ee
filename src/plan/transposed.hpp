// Reductions whose order runs across the memory, such as the sum of a whole transposed matrix.
#pragma once

#include <optional>

#include "plan/problem.hpp"

namespace samebits::detail {

/// If an outer reduced axis is the contiguous one, and the innermost divides into subtrees of some
/// length, those subtrees can be folded side by side, as columns. Returns that as a problem whose
/// output strides lay their states out in the contract's order, one output after the other.
std::optional<Problem> as_subtree_columns(const Problem& problem);

}  // namespace samebits::detail
