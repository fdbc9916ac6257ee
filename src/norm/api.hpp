// Layer, group, instance and batch norm, and the gradients of those and of RMSNorm.
#pragma once

#include "norm/problem.hpp"

namespace samebits::detail {

/// `groups` counts for group norm alone. RMSNorm's forward call is a row-wise operation.
void norm(NormKind kind, int64_t groups, const View& x, const std::optional<View>& weight,
          const std::optional<View>& bias, const MutableView& out, const NormOptions& options);
void norm_backward(NormKind kind, int64_t groups, const View& grad, const View& x,
                   const std::optional<View>& weight, const NormGradients& gradients,
                   const NormOptions& options);

/// The kernels of the usual layouts. Others are compiled at first use.
std::vector<cuda::KernelSource> norm_kernels(DType input);

}  // namespace samebits::detail
