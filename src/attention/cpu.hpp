// Attention on the CPU.
#pragma once

#include "attention/problem.hpp"

namespace samebits::detail::attention {

void attend_on_cpu(const Problem& problem);
/// The problem has its means.
void differentiate_on_cpu(const Problem& problem);
std::string describe_on_cpu(const Problem& problem);

}  // namespace samebits::detail::attention
