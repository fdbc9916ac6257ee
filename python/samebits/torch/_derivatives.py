"""The aten overloads whose derivative the override replaces with that of the direct calls.

A rule takes its operator's arguments, before torch has checked them. It returns None where torch's
own derivative is right, or where the forward call is torch's too.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._torch.gradients import HALVES, NEED_RESULTS, Reduced, shape_only
from .._torch.group_gradients import LINEAR, Scattered, of_segments
from ._ordered import ATEN

aten = torch.ops.aten
_ALIASES = {"max": "amax", "min": "amin"}


@dataclasses.dataclass(frozen=True)
class Derivative:
    """`formula(grads, *saved, *results)` gives a gradient for each of `inputs`.

    It must hold no tensor itself, so that autograd can check, offload and free them all.
    """

    inputs: Sequence[Tensor]
    saved: Sequence[Tensor]
    formula: Callable[..., Sequence[Tensor | None]]
    needs_results: bool = False


Rule = Callable[..., Derivative | None]


def _dense(name: str, x: Tensor, dim: Any, dtype: Any = None, parameter: float = 0) -> Derivative:
    axes = [dim] if isinstance(dim, int) else dim or None

    def formula(grads: Any, x: Tensor, *results: Tensor) -> list[Tensor]:
        return [Reduced(ATEN, x, axes, dtype, parameter).gradient(name, grads, results)]

    return Derivative([x], [x], formula, name in NEED_RESULTS)


def _plain(name: str) -> Rule:
    def rule(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
        return None if name == "logsumexp" and x.is_complex() else _dense(name, x, dim, dtype)

    return rule


def _moments(name: str) -> Rule:
    def rule(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
        correction = 1 if correction is None else correction
        count = math.prod(x.size(a) for a in dim) if dim and x.ndim else x.numel()
        # Without degrees of freedom there is no finite gradient to get right.
        return _dense(name, x, dim, None, correction) if count > correction else None

    return rule


def _norm(
    x: Tensor, order: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Derivative | None:
    order = 2 if order is None else order
    return None if order in (0, 1) else _dense("vector_norm", x, dim, dtype, order)


def _distance(x: Tensor, other: Tensor, order: Any = 2) -> Derivative | None:
    def formula(grads: Any, x: Tensor, other: Tensor) -> list[Tensor]:
        gap = Reduced(ATEN, x - other, None, None, order).gradient("vector_norm", grads)
        # Autograd sums each over the axes along which it was broadcast.
        return [gap, -gap]

    same_kind = x.dtype == other.dtype and x.device == other.device
    return (
        Derivative([x, other], [x, other], formula) if same_kind and order not in (0, 1) else None
    )


def _each_norm(tensors: list[Tensor], order: Any = 2, dtype: Any = None) -> Derivative | None:
    def formula(grads: Any, *tensors: Tensor) -> list[Tensor | None]:
        return [
            Reduced(ATEN, x, None, dtype, order).gradient("vector_norm", [grad])
            if grad is not None and x.requires_grad
            else None
            for grad, x in zip(grads, tensors, strict=True)
        ]

    return None if order in (0, 1) else Derivative(tensors, tensors, formula)


def _is_right_in_torch(reduce: str, dtype: torch.dtype) -> bool:
    return reduce == "sum" or (reduce == "mean" and dtype not in HALVES)


def _scatter(elementwise: bool) -> Rule:
    def rule(
        x: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
    ) -> Derivative | None:
        reduce = _ALIASES.get(reduce, reduce)
        # Torch's derivative fails where the index leaves some sources out.
        takes_all = not elementwise or index.shape == src.shape
        if (_is_right_in_torch(reduce, x.dtype) and takes_all) or x.is_complex():
            return None

        def formula(grads: Any, index: Tensor, x: Tensor, src: Tensor, *results: Tensor) -> Any:
            scattered = Scattered(ATEN, dim, index, elementwise)
            result = results[0] if results else x
            return scattered.gradients(reduce, include_self, grads[0], x, src, result)

        values = [shape_only(x), shape_only(src)] if reduce in LINEAR else [x, src]
        return Derivative([x, src], [index, *values], formula, reduce in NEED_RESULTS)

    return rule


def _segments(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Derivative | None:
    reduce = _ALIASES.get(reduce, reduce)
    by_lengths = offsets is None
    given = lengths if by_lengths else offsets
    if given is None or _is_right_in_torch(reduce, data.dtype):
        return None

    def formula(grads: Any, given: Tensor, data: Tensor, *results: Tensor) -> list[Tensor]:
        bounds = torch.nn.functional.pad(given.cumsum(-1), (1, 0)) if by_lengths else given
        result = results[0] if results else grads[0]
        return [of_segments(ATEN, reduce, grads[0], data, bounds, result, axis, initial)]

    saved = [given, shape_only(data) if reduce == "mean" else data]
    return Derivative([data], saved, formula, reduce in NEED_RESULTS)


# Each overload that works in place, and the one that returns a new tensor instead.
OUT_OF_PLACE = {
    aten.scatter_reduce_.two: aten.scatter_reduce.two,
    aten.index_reduce_.default: aten.index_reduce.default,
}

RULES: dict[Any, Rule] = {
    aten.prod.default: _plain("prod"),
    aten.prod.dim_int: _plain("prod"),
    aten.amax.default: _plain("amax"),
    aten.amin.default: _plain("amin"),
    aten.max.default: _plain("amax"),
    aten.min.default: _plain("amin"),
    aten.logsumexp.default: _plain("logsumexp"),
    **{
        getattr(aten, name).correction: _moments(name)
        for name in ("var", "std", "var_mean", "std_mean")
    },
    aten.linalg_vector_norm.default: _norm,
    aten.norm.Scalar: _norm,
    aten.norm.ScalarOpt_dtype: _norm,
    aten.norm.ScalarOpt_dim: _norm,
    aten.norm.ScalarOpt_dim_dtype: _norm,
    aten.dist.default: _distance,
    aten._foreach_norm.Scalar: _each_norm,
    aten.scatter_reduce.two: _scatter(elementwise=True),
    aten.scatter_reduce_.two: _scatter(elementwise=True),
    aten.index_reduce.default: _scatter(elementwise=False),
    aten.index_reduce_.default: _scatter(elementwise=False),
    aten.segment_reduce.default: _segments,
}
