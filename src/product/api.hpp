// The entry points of matrix products, beyond those of samebits/product.hpp.
#pragma once

#include "product/problem.hpp"

namespace samebits::detail {

void solve(const ProductProblem& problem);

/// What `solve` would run.
std::string describe(const ProductProblem& problem);

}  // namespace samebits::detail
