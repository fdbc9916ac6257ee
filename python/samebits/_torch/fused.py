"""The fused kernels of norms, losses and row-wise gradients, as functions of tensors.

None records a gradient. Each calls the core at once for ordinary tensors. While a graph is traced,
it is the custom operator of the same name, which a compiler cannot look into.
"""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._core import ClassLossCall, Context, ElementLossCall, IndexCheck, NormCall
from .._dtypes import code_of
from .private import below_autograd, count_dispatch_modes, is_zero_tensor, row_major_strides
from .tensors import CONTEXT, new_tensor

Maybe = Tensor | None

# The calls that came through an operator, by their name in the override's `stats`.
CALLS_FROM_GRAPHS: collections.defaultdict[str, int] = collections.defaultdict(int)
ACCUMULATORS = collections.defaultdict(lambda: torch.float32, {torch.float64: torch.float64})

_LIBRARY = torch.library.Library("samebits", "FRAGMENT")
_NORMS, _CLASS_LOSSES, _ELEMENT_LOSSES = (
    {name: code for code, name in enumerate(names)}
    for names in (_core.NORMS, _core.CLASS_LOSSES, _core.ELEMENT_LOSSES)
)
_CHECKS = list(IndexCheck)
# Tells a function that it runs as an operator.
_IN_OPERATOR = Context(new_tensor)


def needs_dispatcher(args: Sequence[Any]) -> bool:
    """Whether a tracer is watching, or a tensor's memory does not simply hold its values."""
    for arg in args:  # a generator would take longer than the tests
        if isinstance(arg, Tensor) and (arg.is_neg() or is_zero_tensor(arg)):
            return True
    return bool(count_dispatch_modes())


class Fused:
    """`function(context, name, ...)` allocates its results, and fills them if it has a context.

    `direct` skips the checks, for the kernels of the dispatcher, which only get ordinary tensors.
    """

    def __init__(self, signature: str, function: Callable[..., Any]) -> None:
        own_name = function.__name__
        suffix = "_backward" if own_name.endswith("_backward") else ""

        def kernel(name: str, *args: Any, **kwargs: Any) -> Any:
            result = function(_IN_OPERATOR, name, *args, **kwargs)
            CALLS_FROM_GRAPHS[name + suffix] += 1
            return result

        # Without the tag, Inductor would copy an input to give it the strides that tracing saw.
        _LIBRARY.define(own_name + signature, tags=[torch.Tag.flexible_layout])
        _LIBRARY.impl(own_name, kernel, "CompositeExplicitAutograd")
        allocate = functools.partial(function, None)
        torch.library.register_fake(f"samebits::{own_name}", allocate, lib=_LIBRARY)
        self.operator = getattr(torch.ops.samebits, own_name).default
        self.direct = functools.partial(function, CONTEXT)

    def __call__(self, *args: Any) -> Any:
        if not needs_dispatcher(args):
            return self.direct(*args)
        with below_autograd():
            return self.operator(*args)


def _fused(signature: str) -> Callable[[Callable[..., Any]], Fused]:
    return functools.partial(Fused, signature)


_known_strides = functools.lru_cache(maxsize=1024)(row_major_strides)


def _new(context: Context | None, like: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A model calls its norms so often that the time of torch's own allocation shows."""
    if context is None:
        return like.new_empty(shape, dtype=dtype)
    shape = tuple(shape)
    tensor: Tensor = new_tensor(like, shape, _known_strides(shape), code_of(dtype))
    return tensor


def _shape_of_rows(name: str, x: Tensor, size: int, training: bool) -> Sequence[int]:
    """That of torch's saved statistics. The core refuses an input or a size that does not fit."""
    if name == "layer_norm":
        return (*x.shape[:-size], *[1] * size)
    if name == "group_norm":
        return (x.shape[0], size) if x.ndim > 1 and size > 0 and x.shape[1] % size == 0 else ()
    return x.shape[:2] if name == "instance_norm" and training else x.shape[1:2]


@_fused(
    "(str name, Tensor x, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var,"
    " int size, float eps, bool training, float momentum, MemoryFormat layout)"
    " -> (Tensor, Tensor, Tensor, Tensor?)"
)
def norm(
    context: Context | None,
    name: str,
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    size: int,
    eps: float,
    training: bool,
    momentum: float,
    layout: torch.memory_format,
) -> tuple[Tensor, Tensor, Tensor, Maybe]:
    """The result, and each row's mean and reciprocal standard deviation.

    Training updates the running statistics in place, and the last result is None. An operator may
    not write its inputs, so there it holds the updated ones as its two rows.
    """
    result = torch.empty_like(x, memory_format=layout)
    rows, dtype, updated = _shape_of_rows(name, x, size, training), ACCUMULATORS[x.dtype], None
    mean, rstd = _new(context, x, rows, dtype), _new(context, x, rows, dtype)
    if training and context is not CONTEXT and running_mean is not None and running_var is not None:
        running_mean, running_var = updated = torch.stack([running_mean, running_var])
    if context:
        call = NormCall(_NORMS[name], size, eps, training, momentum)
        call.run(context, x, weight, bias, running_mean, running_var, mean, rstd, result)
    return result, mean, rstd, updated


@_fused(
    "(str name, Tensor grad, Tensor x, Tensor? weight, Tensor? running_mean, Tensor? running_var,"
    " Tensor? mean, Tensor? rstd, int size, float eps, bool training, MemoryFormat layout,"
    " ScalarType? of_x, ScalarType? of_weight, ScalarType? of_bias) -> (Tensor?, Tensor?, Tensor?)"
)
def norm_backward(
    context: Context | None,
    name: str,
    grad: Tensor,
    x: Tensor,
    weight: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    mean: Maybe,
    rstd: Maybe,
    size: int,
    eps: float,
    training: bool,
    layout: torch.memory_format,
    of_x: torch.dtype | None,
    of_weight: torch.dtype | None,
    of_bias: torch.dtype | None,
) -> tuple[Maybe, Maybe, Maybe]:
    """The gradients that are given a dtype. Without `mean` and `rstd`, they are computed again."""
    shape = x.shape[-size:] if name in ("layer_norm", "rms_norm") else x.shape[1:2]
    gradients = (
        None if of_x is None else torch.empty_like(x, dtype=of_x, memory_format=layout),
        None if of_weight is None else _new(context, x, shape, of_weight),
        None if of_bias is None else _new(context, x, shape, of_bias),
    )
    if context:
        call = NormCall(_NORMS[name], size, eps, training)
        call.backward(context, grad, x, weight, running_mean, running_var, mean, rstd, *gradients)
    return gradients


@_fused("(str name, Tensor grad, Tensor y, int axis, ScalarType dtype, int order) -> Tensor")
def softmax_backward(
    context: Context | None,
    name: str,
    grad: Tensor,
    y: Tensor,
    axis: int,
    dtype: torch.dtype,
    order: int,
) -> Tensor:
    """`name` is softmax or log_softmax."""
    gradient = y.new_empty(y.shape, dtype=dtype)
    if context:
        _core.softmax_backward(context, name == "log_softmax", grad, y, axis, gradient, order)
    return gradient


@_fused(
    "(str name, Tensor grad, Tensor x, Tensor? where, int[] axes, int order,"
    " ScalarType dtype) -> Tensor"
)
def logsumexp_backward(
    context: Context | None,
    name: str,
    grad: Tensor,
    x: Tensor,
    where: Maybe,
    axes: Sequence[int],
    order: int,
    dtype: torch.dtype,
) -> Tensor:
    """`grad` keeps the reduced axes."""
    gradient = torch.empty_like(x, dtype=dtype)
    if context:
        _core.logsumexp_backward(context, grad, x, where, axes, gradient, order)
    return gradient


@_fused(
    "(str name, Tensor x, Tensor target, Tensor? weight, int axis, int ignore_index, int reduction,"
    " float smoothing, ScalarType dtype, int check) -> (Tensor, Tensor)"
)
def class_loss(
    context: Context | None,
    name: str,
    x: Tensor,
    target: Tensor,
    weight: Maybe,
    axis: int,
    ignore_index: int,
    reduction: int,
    smoothing: float,
    dtype: torch.dtype,
    check: int,
) -> Any:
    """The loss, and the statistics for its backward pass. `check` is an IndexCheck's value."""
    if context:
        settings = (axis, ignore_index, reduction, smoothing, code_of(dtype), _CHECKS[check])
        return ClassLossCall(_CLASS_LOSSES[name], *settings).run(
            context, x, target, weight, None, True
        )
    rows = torch.Size(n for a, n in enumerate(x.shape) if a != axis % x.ndim)
    statistics = x.new_empty((2, math.prod(rows)), dtype=ACCUMULATORS[dtype])
    return x.new_empty(() if reduction else rows, dtype=dtype), statistics


@_fused(
    "(str name, Tensor x, Tensor grad, Tensor target, Tensor? weight, Tensor statistics, int axis,"
    " int ignore_index, int reduction, float smoothing, ScalarType dtype, *, int? pitch=None)"
    " -> Tensor"
)
def class_loss_backward(
    context: Context | None,
    name: str,
    x: Tensor,
    grad: Tensor,
    target: Tensor,
    weight: Maybe,
    statistics: Tensor,
    axis: int,
    ignore_index: int,
    reduction: int,
    smoothing: float,
    dtype: torch.dtype,
    *,
    pitch: int | None = None,
) -> Tensor:
    """With a `pitch`, the gradient is a matrix whose rows start that many elements apart."""
    if pitch is None:
        gradient = torch.empty_like(x, dtype=dtype)
    else:
        gradient = x.new_empty_strided(x.shape, (pitch, 1), dtype=dtype)
    if context:
        settings = (axis, ignore_index, reduction, smoothing, None, IndexCheck.DEFERRED)
        call = ClassLossCall(_CLASS_LOSSES[name], *settings)
        call.backward(context, grad, x, target, weight, statistics, gradient)
    return gradient


@_fused(
    "(str name, Tensor x, Tensor target, Tensor? weight, Tensor? pos_weight, int reduction,"
    " float threshold, ScalarType dtype, bool check) -> Tensor"
)
def element_loss(
    context: Context | None,
    name: str,
    x: Tensor,
    target: Tensor,
    weight: Maybe,
    pos_weight: Maybe,
    reduction: int,
    threshold: float,
    dtype: torch.dtype,
    check: bool,
) -> Tensor:
    # Torch lays out the loss of logits as the target is.
    like = target if name.endswith("logits") and target.shape == x.shape else x
    loss = (
        x.new_empty((), dtype=dtype)
        if reduction
        else torch.empty_like(like, dtype=dtype, device=x.device)
    )
    if context:
        call = ElementLossCall(_ELEMENT_LOSSES[name], reduction, threshold, code_of(dtype), check)
        call.run(context, x, target, weight, pos_weight, loss)
    return loss


@_fused(
    "(str name, Tensor grad, Tensor x, Tensor target, Tensor? weight, Tensor? pos_weight,"
    " int reduction, float threshold, ScalarType? of_x, ScalarType? of_target)"
    " -> (Tensor?, Tensor?)"
)
def element_loss_backward(
    context: Context | None,
    name: str,
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Maybe,
    pos_weight: Maybe,
    reduction: int,
    threshold: float,
    of_x: torch.dtype | None,
    of_target: torch.dtype | None,
) -> tuple[Maybe, ...]:
    """The gradients that are given a dtype. Both have the shape of `x`."""
    gradients = tuple(
        None if dtype is None else torch.empty_like(x, dtype=dtype) for dtype in (of_x, of_target)
    )
    if context:
        call = ElementLossCall(_ELEMENT_LOSSES[name], reduction, threshold, None, False)
        call.backward(context, grad, x, target, weight, pos_weight, *gradients)
    return gradients
