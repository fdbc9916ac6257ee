// Reductions whose result scales their own input, and their gradients. docs/formulas.md and
// docs/layer-formulas.md define them.
#pragma once

#include "samebits/samebits.hpp"

namespace samebits {

// `out` has the shape of `x`, and its dtype unless `options.dtype` names another. It may be `x`
// itself. Of the options, only `dtype`, `stream` and `allocator` apply, and `order` to all but
// RMSNorm.

void softmax(const View& x, std::int64_t axis, const MutableView& out, const Options& options = {});
void log_softmax(const View& x, std::int64_t axis, const MutableView& out,
                 const Options& options = {});

/// Over the last axis. `weight` has that axis alone, and any real floating-point dtype.
void rms_norm(const View& x, const std::optional<View>& weight, double eps, const MutableView& out,
              const Options& options = {});

// In these, `y` is the forward call's result and `grad` its gradient. `out` gets the input's
// gradient, in any real floating-point dtype. The accumulator is that of `grad`.

void softmax_backward(const View& grad, const View& y, std::int64_t axis, const MutableView& out,
                      const Options& options = {});
void log_softmax_backward(const View& grad, const View& y, std::int64_t axis,
                          const MutableView& out, const Options& options = {});
/// `grad` has the result's shape under `options.keepdims`. `options.where` applies too.
void logsumexp_backward(const View& grad, const View& x, const Axes& axes, const MutableView& out,
                        const Options& options = {});

/// A backward call takes the options of its forward call.
struct NormOptions {
  double eps = 1e-5;
  /// For layer norm and RMSNorm: how many of the last axes are a row. 0 stands for as many as a
  /// weight or bias has, or else 1.
  int axes = 0;
  /// For instance and batch norm. Training updates them if they are given, and evaluation reads
  /// them.
  std::optional<MutableView> running_mean = std::nullopt, running_var = std::nullopt;
  bool training = true;
  double momentum = 0.1;
  /// Contiguous, with a number of the accumulator's type for each row. The forward call writes
  /// them, which saves the backward call from computing them again.
  std::optional<MutableView> mean = std::nullopt, rstd = std::nullopt;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;
};

/// Those that are wanted. Each has its array's shape, and any real floating-point dtype.
struct NormGradients {
  std::optional<MutableView> x = std::nullopt, weight = std::nullopt, bias = std::nullopt;
};

// `out` has the shape and dtype of `x`, and overlaps no other array. For all but layer norm, `x` is
// (samples, channels, ...), and a weight or bias has one element for each channel.

void layer_norm(const View& x, const std::optional<View>& weight, const std::optional<View>& bias,
                const MutableView& out, const NormOptions& options = {});
void group_norm(const View& x, std::int64_t groups, const std::optional<View>& weight,
                const std::optional<View>& bias, const MutableView& out,
                const NormOptions& options = {});
void instance_norm(const View& x, const std::optional<View>& weight,
                   const std::optional<View>& bias, const MutableView& out,
                   const NormOptions& options = {});
void batch_norm(const View& x, const std::optional<View>& weight, const std::optional<View>& bias,
                const MutableView& out, const NormOptions& options = {});

void layer_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                         const NormGradients& gradients, const NormOptions& options = {});
void group_norm_backward(const View& grad, const View& x, std::int64_t groups,
                         const std::optional<View>& weight, const NormGradients& gradients,
                         const NormOptions& options = {});
void instance_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                            const NormGradients& gradients, const NormOptions& options = {});
void batch_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                         const NormGradients& gradients, const NormOptions& options = {});
/// The accumulator is that of `grad`. It saves no statistics, so of the options it takes `eps`,
/// `axes`, `stream` and `allocator`.
void rms_norm_backward(const View& grad, const View& x, const std::optional<View>& weight,
                       const NormGradients& gradients, const NormOptions& options);

}  // namespace samebits
