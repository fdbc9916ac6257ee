"""The norms and losses, composed of differentiable torch operations.

They serve where the fused kernels cannot: for second derivatives, batched gradients, and the
gradients of probabilities and of a loss's weights.
"""

import math

import torch
from torch import Tensor

from .ordered import Axes, Ordered

Maybe = Tensor | None


def _over(total: Tensor, count: int) -> Tensor:
    # A GPU would multiply by the reciprocal of a Python number.
    return total / total.new_full((), count)


def _along(values: Tensor, axis: int, x: Tensor) -> Tensor:
    """One value for each index of an axis of `x`, in a shape that broadcasts."""
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis)).to(x.dtype)


def _standardized(ordered: Ordered, x: Tensor, axes: Axes, eps: float) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    centered = x - _over(ordered.sum(x, axes), count)
    return centered / (_over(ordered.sum(centered.square(), axes), count) + eps).sqrt()


def norm(
    ordered: Ordered,
    name: str,
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Maybe,
    variance: Maybe,
    size: int,
    eps: float,
) -> Tensor:
    """`mean` and `variance` are the running statistics in evaluation, and else None."""
    if mean is not None and variance is not None:
        y = (x - _along(mean, 1, x)) / (_along(variance, 1, x) + eps).sqrt()
    elif name == "layer_norm":
        y = _standardized(ordered, x, tuple(range(x.ndim))[-size:], eps)
    elif name == "group_norm":
        rows = x.reshape(len(x), size, math.prod(x.shape[1:]) // size)
        y = _standardized(ordered, rows, (2,), eps).reshape(x.shape)
    else:
        samples = (0,) if name == "batch_norm" else ()
        y = _standardized(ordered, x, (*samples, *range(2, x.ndim)), eps)
    if weight is not None:
        y = y * (weight if name == "layer_norm" else _along(weight, 1, x))
    return y if bias is None else y + (bias if name == "layer_norm" else _along(bias, 1, x))


def _reduced(ordered: Ordered, losses: Tensor, reduction: str, weights: Maybe = None) -> Tensor:
    if reduction == "none":
        return losses
    axes = tuple(range(losses.ndim))
    total = ordered.sum(losses, axes).reshape(())
    if reduction == "sum":
        return total
    return (
        _over(total, losses.numel())
        if weights is None
        else total / ordered.sum(weights, axes).reshape(())
    )


def class_loss(
    ordered: Ordered,
    name: str,
    x: Tensor,
    target: Tensor,
    weight: Maybe,
    axis: int,
    ignore_index: int,
    reduction: str,
    smoothing: float,
) -> Tensor:
    classes = x.shape[axis]
    weight = _along(x.new_ones(classes) if weight is None else weight, axis, x)
    shares, of_rows = target, None
    if not target.is_floating_point():
        index = target.unsqueeze(axis).long()
        counts = index != ignore_index
        is_target = counts & (index == _along(torch.arange(classes, device=x.device), axis, index))
        shares = is_target.to(x.dtype)
        of_rows = ordered.sum(shares * weight, (axis,)).squeeze(axis)
        x = torch.where(counts, x, 0)  # an ignored row may hold anything
        weight = weight * counts
    logs = x if name == "nll_loss" else ordered.row_wise("log_softmax", x, axis)
    if of_rows is not None and not smoothing:
        logs = torch.where(is_target, logs, 0)  # another class may have the logit -inf
    shares = weight * (shares.to(x.dtype) * (1 - smoothing) + smoothing / max(classes, 1))
    total = ordered.sum(shares * logs, (axis,)).squeeze(axis)
    return _reduced(ordered, total if name == "token_log_prob" else -total, reduction, of_rows)


def element_loss(
    ordered: Ordered,
    name: str,
    x: Tensor,
    target: Tensor,
    weight: Maybe,
    pos_weight: Maybe,
    reduction: str,
    threshold: float,
) -> Tensor:
    target = target.to(x.dtype).expand_as(x)
    functions = torch.nn.functional
    if name == "binary_cross_entropy":
        # The clamp's gradient of 0 must not meet the logarithm's of infinity.
        of_one, of_zero = (
            torch.where(p == 0, 100, -torch.where(p == 0, 1, p).log().clamp_min(-100))
            for p in (x, 1 - x)
        )
        losses = target * of_one + (1 - target) * of_zero
    elif name == "binary_cross_entropy_with_logits":
        of_one = -functions.logsigmoid(x) * (1 if pos_weight is None else pos_weight)
        losses = target * of_one - (1 - target) * functions.logsigmoid(-x)
    elif name == "mse_loss":
        losses = (x - target).square()
    elif name == "l1_loss" or threshold == 0:
        losses = (x - target).abs()
    else:
        error = x - target
        inner = error.clamp(-threshold, threshold)
        losses = inner * (error - inner / 2)
        losses = losses if name == "huber_loss" else losses / threshold
    return _reduced(ordered, losses if weight is None else losses * weight, reduction)
