// Losses and their gradients. docs/layers.md is their manual.
#pragma once

#include "samebits/samebits.hpp"

namespace samebits {

enum class LossReduction : std::uint8_t { none, mean, sum };

// In all calls, `out` has the input's dtype or a wider one, and is 0-d unless the reduction is
// `none`. `grad` is its gradient, and decides the accumulator of a backward call. A gradient that
// is written has the input's shape and any real floating-point dtype. A backward call takes the
// options of its forward call.

struct ClassLossOptions {
  LossReduction reduction = LossReduction::mean;
  /// One for each class.
  std::optional<View> weight = std::nullopt;
  /// The class axis. The default is 1, or 0 for a vector, and the last for token_log_prob.
  std::optional<std::int64_t> axis = std::nullopt;
  std::int64_t ignore_index = -100;
  /// For cross_entropy alone.
  double label_smoothing = 0;
  /// Contiguous, with two numbers of the accumulator's type for each row. The forward call writes
  /// it, which saves the backward call a pass over the logits. nll_loss has no use for it.
  std::optional<MutableView> statistics = std::nullopt;
  /// 0-d. For class indices, the forward call writes the sum of the weights of those that count.
  std::optional<MutableView> total_weight = std::nullopt;
  /// On a GPU, wait until the targets are checked. Otherwise, and during a graph capture, a bad one
  /// gives NaN, or with `asserts` fails a device-side assertion.
  bool check = true;
  bool asserts = false;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;
};

/// `target` holds class indices, or probabilities with the shape of `logits`. A bad index throws
/// std::out_of_range.
void cross_entropy(const View& logits, const View& target, const MutableView& out,
                   const ClassLossOptions& options = {});
void nll_loss(const View& log_probabilities, const View& target, const MutableView& out,
              const ClassLossOptions& options = {});
/// The elements of log_softmax that `target` names. The reduction is always `none`.
void token_log_prob(const View& logits, const View& target, const MutableView& out,
                    const ClassLossOptions& options = {});

void cross_entropy_backward(const View& grad, const View& logits, const View& target,
                            const MutableView& gradient, const ClassLossOptions& options = {});
void nll_loss_backward(const View& grad, const View& target, const MutableView& gradient,
                       const ClassLossOptions& options = {});
void token_log_prob_backward(const View& grad, const View& logits, const View& target,
                             const MutableView& gradient, const ClassLossOptions& options = {});

enum class ElementLoss : std::uint8_t {
  mse,
  l1,
  smooth_l1,
  huber,
  binary_cross_entropy,
  binary_cross_entropy_with_logits,
};

struct ElementLossOptions {
  LossReduction reduction = LossReduction::mean;
  /// The beta of smooth_l1, or the delta of huber.
  double threshold = 1;
  /// Both broadcast to the input, as the target does. `pos_weight` is for logits alone.
  std::optional<View> weight = std::nullopt, pos_weight = std::nullopt;
  /// On a GPU, wait until binary_cross_entropy has checked that all values lie in [0, 1].
  /// Otherwise, and during a graph capture, one that does not gives NaN.
  bool check = true;
  Stream stream = nullptr;
  Allocator* allocator = nullptr;
};

void element_loss(ElementLoss loss, const View& x, const View& target, const MutableView& out,
                  const ElementLossOptions& options = {});
/// `of_target` has the shape of `x` too, even if the target is broadcast.
void element_loss_backward(ElementLoss loss, const View& grad, const View& x, const View& target,
                           const std::optional<MutableView>& of_x,
                           const std::optional<MutableView>& of_target,
                           const ElementLossOptions& options = {});

}  // namespace samebits
