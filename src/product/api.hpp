// The entry points of matrix products, beyond those of samebits/product.hpp. Attention is
// built on the CPU's loops and on the check of the tensor cores.
#pragma once

#include "product/cpu_loops.hpp"
#include "product/gpu_plan.hpp"
#include "product/tensor_cores.hpp"

namespace samebits::detail {

/// `warn` gets the warning about the portable kernel, before anything is written. It may throw.
void solve(const ProductProblem& problem, Stream stream, Allocator* allocator, Warn warn);

/// What `solve` would run.
std::string describe(const ProductProblem& problem, Stream stream);

/// The kernels of a linear layer and its gradients, for this dtype.
std::vector<cuda::KernelSource> product_kernels(DType dtype, int architecture);

}  // namespace samebits::detail
