// Row-wise operations on a GPU.
#pragma once

#include "rowwise/plan.hpp"

namespace samebits::detail::cuda {

void normalize(const RowwiseProblem& problem, Stream stream, Allocator* allocator,
               const Forced& forced);

}  // namespace samebits::detail::cuda
