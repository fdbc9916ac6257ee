// The entry points of attention, beyond those of samebits/attention.hpp.
#pragma once

#include "attention/gpu_plan.hpp"

namespace samebits::detail::attention {

/// `warn` gets the warning about the portable kernel, before anything is written. It may throw.
void solve(const Problem& problem, Stream stream, Allocator* allocator, Warn warn);

/// `grad` and `out` are those that the problem was made from.
void solve_backward(Problem problem, const View& grad, const View& out, Stream stream,
                    Allocator* allocator, Warn warn);

/// What `solve` would run.
std::string describe(const Problem& problem, Stream stream);

}  // namespace samebits::detail::attention
