#pragma once

#include "scan/problem.hpp"

namespace samebits::detail::cpu {

/// Whether a vector's lanes take neighbouring lines, and not neighbouring positions of one line.
bool scans_side_by_side(const ScanProblem& problem);

void scan(const ScanProblem& problem);

}  // namespace samebits::detail::cpu
