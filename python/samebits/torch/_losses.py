"""Handlers for aten's losses. Each takes its operator's arguments, and records our derivative."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from .._core import CLASS_LOSSES, LOSS_REDUCTIONS, ClassLossCall, IndexCheck
from .._torch import layers
from .._torch.fused import ACCUMULATORS, Maybe
from .._torch.private import assert_on_device
from .._torch.tensors import CONTEXT, MOST_AXES, REAL_FLOATS
from ._dense import Handler
from ._ordered import ATEN
from ._state import require

_NONE, _MEAN = LOSS_REDUCTIONS.index("none"), LOSS_REDUCTIONS.index("mean")
_NLL_LOSS = CLASS_LOSSES.index("nll_loss")


def _check(x: Tensor, reduction: int, *others: Maybe) -> None:
    require(x.dtype in REAL_FLOATS and x.ndim <= MOST_AXES, "the input")
    require(0 <= reduction < len(LOSS_REDUCTIONS), "the reduction")
    require(all(t is None or t.device == x.device for t in others), "another device")


def _check_indices(x: Tensor, target: Tensor, weight: Maybe, axis: int) -> None:
    takes_bytes = x.ndim <= 2 and target.dtype == torch.uint8
    require(target.dtype == torch.int64 or takes_bytes, "the target's dtype")
    require(target.shape == x.shape[:axis] + x.shape[axis + 1 :], "the target's shape")
    require(weight is None or not weight.requires_grad, "a learned weight")


def over_classes(name: str) -> Handler:
    def handler(
        x: Tensor,
        target: Tensor,
        weight: Maybe = None,
        reduction: int = _MEAN,
        ignore_index: int = -100,
        smoothing: float = 0.0,
    ) -> Any:
        _check(x, reduction, target, weight)
        require(x.ndim > 0 and smoothing <= 1, "the input or the smoothing")
        axis, dtype = min(x.ndim - 1, 1), x.dtype
        require(x.shape[axis] > 0, "no classes")
        require(weight is None or weight.shape == (x.shape[axis],), "the weight's shape")
        floats = [] if weight is None else [weight.dtype]
        # Autocast acts on the operators that torch composes these losses of.
        if torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu"):
            dtype = ACCUMULATORS[dtype]
            floats = [ACCUMULATORS[own] if own in REAL_FLOATS else own for own in floats]
        if name == "cross_entropy" and target.dtype in REAL_FLOATS:
            require(target.shape == x.shape and ignore_index < 0, "these probabilities")
            require(set(floats) <= REAL_FLOATS, "the weight's dtype")
            dtype = functools.reduce(
                torch.promote_types, floats, torch.promote_types(dtype, target.dtype)
            )
        else:
            _check_indices(x, target, weight, axis)
            require(set(floats) <= {dtype}, "the weight's dtype")
        settings = (
            ignore_index,
            reduction,
            max(smoothing, 0.0),
            dtype,
            IndexCheck.DEVICE_ASSERT.value,
        )
        return layers.apply(layers.ClassLoss(name, axis, *settings), ATEN, x, target, weight)

    return handler


def nll_loss_forward(*ranks: int) -> Handler:
    """Below autograd, for inputs of these ranks. It returns the weights' total too."""

    def handler(x: Tensor, target: Tensor, weight: Maybe, reduction: int, ignore_index: int) -> Any:
        _check(x, reduction, target, weight)
        require(x.ndim in ranks and (weight is None or weight.dtype == x.dtype), "the input")
        axis = min(x.ndim - 1, 1)
        _check_indices(x, target, None, axis)
        call = ClassLossCall(
            _NLL_LOSS, axis, ignore_index, reduction, 0.0, None, IndexCheck.DEVICE_ASSERT
        )
        total = x.new_zeros(())
        return call.run(
            CONTEXT, x, target, weight, None if reduction == _NONE and axis else total
        ), total

    return handler


def _aligned(a: Tensor, b: Tensor) -> Iterator[tuple[int, int]]:
    """The extents that meet in broadcasting."""
    return zip(reversed(a.shape), reversed(b.shape), strict=False)


def _check_weight(weight: Maybe, x: Tensor) -> None:
    if weight is not None:
        expands = weight.ndim <= x.ndim and all(a in (b, 1) for a, b in _aligned(weight, x))
        require(expands and not weight.is_complex() and not weight.requires_grad, "a weight")


def _over_elements(
    name: str,
    x: Tensor,
    target: Tensor,
    reduction: int,
    threshold: float = 1.0,
    weight: Maybe = None,
    pos_weight: Maybe = None,
) -> Any:
    _check(x, reduction, target, weight, pos_weight)
    require(target.dtype in REAL_FLOATS and target.shape == x.shape, "the target")
    _check_weight(weight, x)
    _check_weight(pos_weight, x)
    # A CPU checks its probabilities in any case, and a GPU must not wait for that.
    dtype = torch.promote_types(x.dtype, target.dtype)
    layer = layers.ElementLoss(
        name, reduction, threshold, dtype, False, saves_error=name == "l1_loss"
    )
    return layers.apply(layer, ATEN, x, target, weight, pos_weight)


def _of_errors(name: str, x: Tensor, target: Tensor, reduction: int, threshold: float = 1.0) -> Any:
    if x.shape != target.shape:
        require(all(a == b or 1 in (a, b) for a, b in _aligned(x, target)), "the target's shape")
        x, target = torch.broadcast_tensors(x, target)
    return _over_elements(name, x, target, reduction, threshold)


def mse_loss(x: Tensor, target: Tensor, reduction: int = _MEAN) -> Any:
    return _of_errors("mse_loss", x, target, reduction)


def l1_loss(x: Tensor, target: Tensor, reduction: int = _MEAN) -> Any:
    return _of_errors("l1_loss", x, target, reduction)


def smooth_l1_loss(x: Tensor, target: Tensor, reduction: int = _MEAN, beta: float = 1.0) -> Any:
    require(beta >= 0, "a negative beta")
    return _of_errors("smooth_l1_loss", x, target, reduction, beta)


def huber_loss(x: Tensor, target: Tensor, reduction: int = _MEAN, delta: float = 1.0) -> Any:
    require(delta > 0, "a delta that is not positive")
    return _of_errors("huber_loss", x, target, reduction, delta)


def binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Maybe = None, reduction: int = _MEAN
) -> Any:
    require(target.dtype == x.dtype, "the target's dtype")
    loss = _over_elements("binary_cross_entropy", x, target, reduction, weight=weight)
    if x.is_cuda and x.numel():
        ends = torch.stack([end for own in (x, target) for end in own.detach().aminmax()])
        assert_on_device((ends.clamp(0, 1) == ends).all(), "a probability is not between 0 and 1")
    return loss


def binary_cross_entropy_with_logits(
    x: Tensor,
    target: Tensor,
    weight: Maybe = None,
    pos_weight: Maybe = None,
    reduction: int = _MEAN,
) -> Any:
    name = "binary_cross_entropy_with_logits"
    loss = _over_elements(name, x, target, reduction, 1.0, weight, pos_weight)
    return loss.to(target.dtype)  # as in torch
