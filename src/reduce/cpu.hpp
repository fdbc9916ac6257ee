// Dense reductions on the CPU.
#pragma once

#include "reduce/problem.hpp"

namespace samebits::detail::cpu {

void reduce(const Problem& problem);

}  // namespace samebits::detail::cpu
