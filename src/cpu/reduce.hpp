// The CPU back end.
#pragma once

#include "plan/normalize.hpp"

namespace samebits::detail::cpu {

/// Whether neighbouring outputs are folded side by side, and not one after the other.
bool folds_columns(const Geometry& geometry);

/// States that are kept count their positions from `origin`.
void reduce(const Problem& problem, int64_t origin = 0);
void normalize(const Scaling& scaling);

}  // namespace samebits::detail::cpu
