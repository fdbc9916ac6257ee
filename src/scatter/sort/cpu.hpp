// Checks an index on the CPU and sorts it by slot.
#pragma once

#include "scatter/problem.hpp"

namespace samebits::detail::cpu {

/// Both throw on a bad entry. `shape` is as in `throw_fault`.
void check_index(const Index& index, const Dims& shape);
Groups group(const Index& index, const Dims& shape);

}  // namespace samebits::detail::cpu
