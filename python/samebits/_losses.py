"""Losses over classes and over elements. docs/layers.md is their manual."""

import operator
from typing import Any, Literal, TypeVar

from ._core import (
    CLASS_LOSSES,
    ELEMENT_LOSSES,
    LOSS_REDUCTIONS,
    ClassLossCall,
    ElementLossCall,
    IndexCheck,
)
from ._dtypes import code_of
from ._dynamo import compilable
from ._libraries import invoke

ArrayT = TypeVar("ArrayT")
Reduction = Literal["none", "mean", "sum"]


def _reduction_code(reduction: str) -> int:
    if reduction not in LOSS_REDUCTIONS:
        names = ", ".join(LOSS_REDUCTIONS)
        raise ValueError(f"reduction must be one of {names}, not {reduction!r}")
    return LOSS_REDUCTIONS.index(reduction)


def _over_classes(
    name: str,
    x: ArrayT,
    target: Any,
    *,
    weight: Any = None,
    axis: int | None,
    ignore_index: int,
    reduction: str = "none",
    smoothing: float = 0,
    dtype: Any,
    check: bool,
    out: Any,
) -> ArrayT:
    if operator.index(ignore_index).bit_length() > 63:
        raise ValueError(f"ignore_index {ignore_index} does not fit int64")
    call = ClassLossCall(
        CLASS_LOSSES.index(name),
        axis,
        operator.index(ignore_index),
        _reduction_code(reduction),
        float(smoothing),
        None if dtype is None else code_of(dtype),
        IndexCheck.WAIT if check else IndexCheck.DEFERRED,
    )
    result: ArrayT = invoke(call, {"the input": x, "the target": target}, out, {"weight": weight})
    return result


@compilable
def cross_entropy(
    logits: ArrayT,
    target: ArrayT,
    weight: ArrayT | None = None,
    *,
    axis: int | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
    dtype: Any = None,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """The cross-entropy of softmax(logits) against class indices or probabilities.

    The class axis is 1 by default, or 0 for a vector. `dtype` may widen the result. With `check`,
    a call on a GPU waits to raise for a target out of range, which otherwise gives NaN.
    """
    return _over_classes(
        "cross_entropy",
        logits,
        target,
        weight=weight,
        axis=axis,
        ignore_index=ignore_index,
        reduction=reduction,
        smoothing=label_smoothing,
        dtype=dtype,
        check=check,
        out=out,
    )


@compilable
def nll_loss(
    logits: ArrayT,
    target: ArrayT,
    weight: ArrayT | None = None,
    *,
    axis: int | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    dtype: Any = None,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """As `cross_entropy` of class indices, where `logits` are log-probabilities already."""
    return _over_classes(
        "nll_loss",
        logits,
        target,
        weight=weight,
        axis=axis,
        ignore_index=ignore_index,
        reduction=reduction,
        dtype=dtype,
        check=check,
        out=out,
    )


@compilable
def token_log_prob(
    logits: ArrayT,
    target: ArrayT,
    *,
    axis: int = -1,
    ignore_index: int = -100,
    dtype: Any = None,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """The elements of log_softmax(logits) that `target` names, without storing the others."""
    return _over_classes(
        "token_log_prob",
        logits,
        target,
        axis=axis,
        ignore_index=ignore_index,
        dtype=dtype,
        check=check,
        out=out,
    )


def _over_elements(
    name: str,
    x: ArrayT,
    target: Any,
    reduction: str,
    dtype: Any,
    out: Any,
    *,
    threshold: float = 1,
    weight: Any = None,
    pos_weight: Any = None,
    check: bool = True,
) -> ArrayT:
    call = ElementLossCall(
        ELEMENT_LOSSES.index(name),
        _reduction_code(reduction),
        float(threshold),
        None if dtype is None else code_of(dtype),
        bool(check),
    )
    weights = {"weight": weight, "pos_weight": pos_weight}
    result: ArrayT = invoke(call, {"the input": x, "the target": target}, out, weights)
    return result


@compilable
def mse_loss(
    x: ArrayT,
    target: ArrayT,
    *,
    reduction: Reduction = "mean",
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The squared errors. `target` broadcasts to `x`, and `dtype` may widen the result."""
    return _over_elements("mse_loss", x, target, reduction, dtype, out)


@compilable
def l1_loss(
    x: ArrayT,
    target: ArrayT,
    *,
    reduction: Reduction = "mean",
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The absolute errors. The arguments are those of `mse_loss`."""
    return _over_elements("l1_loss", x, target, reduction, dtype, out)


@compilable
def smooth_l1_loss(
    x: ArrayT,
    target: ArrayT,
    *,
    reduction: Reduction = "mean",
    beta: float = 1.0,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """Quadratic in an error below `beta`, and with the slope 1 from there on."""
    return _over_elements("smooth_l1_loss", x, target, reduction, dtype, out, threshold=beta)


@compilable
def huber_loss(
    x: ArrayT,
    target: ArrayT,
    *,
    reduction: Reduction = "mean",
    delta: float = 1.0,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """Quadratic in an error below `delta`, and with the slope `delta` from there on."""
    return _over_elements("huber_loss", x, target, reduction, dtype, out, threshold=delta)


@compilable
def binary_cross_entropy(
    x: ArrayT,
    target: ArrayT,
    weight: ArrayT | None = None,
    *,
    reduction: Reduction = "mean",
    check: bool = True,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """Of probabilities. With `check`, a call on a GPU waits to raise for one outside [0, 1]."""
    return _over_elements(
        "binary_cross_entropy", x, target, reduction, dtype, out, weight=weight, check=check
    )


@compilable
def binary_cross_entropy_with_logits(
    x: ArrayT,
    target: ArrayT,
    weight: ArrayT | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: ArrayT | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """`binary_cross_entropy` of sigmoid(x). `pos_weight` weighs the positive targets."""
    return _over_elements(
        "binary_cross_entropy_with_logits",
        x,
        target,
        reduction,
        dtype,
        out,
        weight=weight,
        pos_weight=pos_weight,
    )
