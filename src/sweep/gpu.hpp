// Sweeps on a GPU.
#pragma once

#include "sweep/api.hpp"

namespace samebits::detail::cuda {

void sweep(SweepProblem& problem, Workspace& workspace);

}  // namespace samebits::detail::cuda
