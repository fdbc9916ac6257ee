// A validated call of attention or of its gradients.
#pragma once

#include "attention/kernels/arrays.hpp"
#include "core/validation.hpp"
#include "samebits/attention.hpp"

namespace samebits::detail::attention {

using OperandTypes = Types<Half, BFloat16, float>;

struct Problem : Arrays {
  DType dtype;
  std::optional<DType> mask_dtype;
  Device device;
};

Problem make_problem(const View& query, const View& key, const View& value, const MutableView& out,
                     const AttentionOptions& options);

Problem make_backward_problem(const View& grad, const View& query, const View& key,
                              const View& value, const View& out,
                              const AttentionGradients& gradients, const AttentionOptions& options);

/// The result's batch axes, and then the last three of `operand`.
Dims with_batch_of(const Dims& result, const Dims& operand);

/// The result's shape, with another last axis.
Dims with_last_extent(Dims result, int64_t extent);

}  // namespace samebits::detail::attention
