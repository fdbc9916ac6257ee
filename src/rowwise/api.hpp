// Row-wise operations: a reduction of each row, and an epilogue that writes each of its elements.
#pragma once

#include "rowwise/problem.hpp"

namespace samebits::detail {

void run(const RowwiseProblem& problem, Stream stream, Allocator* allocator,
         const Forced& forced = {});
std::string explain(const RowwiseProblem& problem, Stream stream, const Forced& forced = {});

/// The kernels that calls on inputs of this dtype can need, beside those of their reductions.
std::vector<cuda::KernelSource> rowwise_kernels(DType input);

}  // namespace samebits::detail
