#pragma once

#include "product/plan.hpp"

namespace samebits::detail::cpu {

void multiply(const ProductPlan& plan);

}  // namespace samebits::detail::cpu
