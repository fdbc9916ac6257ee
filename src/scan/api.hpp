// The entry points of scans, beyond those of samebits/scan.hpp.
#pragma once

#include "scan/problem.hpp"

namespace samebits::detail {

void solve(const ScanProblem& problem);

/// What `solve` would run.
std::string describe(const ScanProblem& problem);

}  // namespace samebits::detail
