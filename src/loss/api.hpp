// Losses: the entry points beyond samebits/loss.hpp.
#pragma once

#include "samebits/loss.hpp"
#include "sweep/api.hpp"

namespace samebits::detail {

enum class ClassLoss : std::uint8_t { cross_entropy, nll_loss, token_log_prob };
inline constexpr const char* kClassLossNames[] = {"cross_entropy", "nll_loss", "token_log_prob"};
inline constexpr const char* kElementLossNames[] = {"mse_loss",
                                                    "l1_loss",
                                                    "smooth_l1_loss",
                                                    "huber_loss",
                                                    "binary_cross_entropy",
                                                    "binary_cross_entropy_with_logits"};
inline constexpr const char* kLossReductionNames[] = {"none", "mean", "sum"};

void class_loss(ClassLoss loss, const View& x, const View& target, const MutableView& out,
                const ClassLossOptions& options);
/// nll_loss does not read `x`, which may be `gradient`.
void class_loss_backward(ClassLoss loss, const View& grad, const View& x, const View& target,
                         const MutableView& gradient, const ClassLossOptions& options);
Dims class_loss_shape(ClassLoss loss, const Dims& x, const ClassLossOptions& options);

/// Throws unless `result` is `input` or holds all of its values.
inline void check_widens(DType input, DType result) {
  if (result != input && (!is_real(result) || size_of(result) <= size_of(input))) {
    throw DTypeError(std::string("the dtype of a loss must be the input's ") + name_of(input) +
                     " or a wider one, not " + name_of(result));
  }
}

// The kernels of the usual layouts. Others are compiled at first use.
std::vector<cuda::KernelSource> class_loss_kernels(DType input);
std::vector<cuda::KernelSource> element_loss_kernels(DType input);

}  // namespace samebits::detail
