#pragma once

#include "product/cpu_plan.hpp"

namespace samebits::detail::cpu {

void multiply(const CpuProductPlan& plan);

}  // namespace samebits::detail::cpu
