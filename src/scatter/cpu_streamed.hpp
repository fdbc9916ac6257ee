// Scatters single elements on the CPU without sorting them.
#pragma once

#include "scatter/problem.hpp"

namespace samebits::detail::cpu {

/// Does the whole call and returns true, unless a sort would serve it better.
bool try_streaming(const GroupProblem& problem);

}  // namespace samebits::detail::cpu
