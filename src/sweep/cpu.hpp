// Sweeps on the CPU.
#pragma once

#include "sweep/api.hpp"

namespace samebits::detail::cpu {

void sweep(SweepProblem& problem, Workspace& workspace);

}  // namespace samebits::detail::cpu
