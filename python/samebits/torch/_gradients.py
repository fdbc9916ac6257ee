"""Gradients, written in differentiable operations. Every reduction in them is an ordered one."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _reductions

# Reduces over axes and keeps them.
Total = Callable[[Tensor, tuple[int, ...]], Tensor]


def widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def ordered_sum(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return _reductions.sum(x, axes, keepdims=True)


def is_same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def product_of_others(x: Tensor, product: Tensor, zeros: Tensor, zero_total: Tensor) -> Tensor:
    """From the product of a group's other elements than zeros, and its zeros' count and sum.

    That sum is 0, but carries the second derivative.
    """
    is_zero = x == 0
    other_zeros = zeros - is_zero.to(zeros.dtype)
    factor = torch.where(
        other_zeros == 1, zero_total - torch.where(is_zero, x, 0), other_zeros == 0
    )
    return product / torch.where(is_zero, 1, x) * factor


class Reduced:
    """The input of a dense reduction."""

    def __init__(
        self, x: Tensor, axis: Any, total: Total = ordered_sum, parameter: float = 0
    ) -> None:
        named = range(x.ndim) if axis is None else axis if hasattr(axis, "__len__") else [axis]
        self.axes = tuple(sorted(int(a) % x.ndim for a in named)) if x.ndim else ()
        self.count = math.prod(x.shape[a] for a in self.axes)
        self.x, self.total, self.parameter = x, total, parameter

    def gradient(self, name: str, grad: Tensor, result: Tensor) -> Tensor:
        kept = [1 if a in self.axes else n for a, n in enumerate(self.x.shape)]
        grad, result = widened(grad.reshape(kept)), result.reshape(kept)
        gradient: Tensor = getattr(self, f"_{name}")(grad, result).expand_as(self.x)
        return gradient.real if gradient.is_complex() and not self.x.is_complex() else gradient

    def _share(self, grad: Tensor, mask: Tensor) -> Tensor:
        return torch.where(mask, grad / self.total(mask, self.axes).clamp_min(1), 0)

    def _sum(self, grad: Tensor, result: Tensor) -> Tensor:
        return grad

    def _mean(self, grad: Tensor, result: Tensor) -> Tensor:
        return grad / self.count

    def _nansum(self, grad: Tensor, result: Tensor) -> Tensor:
        return torch.where(self.x.isnan(), 0, grad)

    def _nanmean(self, grad: Tensor, result: Tensor) -> Tensor:
        return self._share(grad, ~self.x.isnan())

    def _prod(self, grad: Tensor, result: Tensor) -> Tensor:
        x = widened(self.x)
        product = _reductions.prod(torch.where(x == 0, 1, x), self.axes, keepdims=True)
        zeros, zero_total = (self.total(t, self.axes) for t in (x == 0, torch.where(x == 0, x, 0)))
        return grad * product_of_others(x, product, zeros, zero_total).conj()

    def _extreme(self, grad: Tensor, result: Tensor) -> Tensor:
        return self._share(grad, is_same(self.x, result))

    def _at_position(self, grad: Tensor, position: Tensor) -> Tensor:
        shape = [n if a in self.axes else 1 for a, n in enumerate(self.x.shape)]
        positions = torch.arange(self.count, device=grad.device).view(shape)
        return torch.where(positions == position, grad, 0)

    def _var(self, grad: Tensor, result: Tensor) -> Tensor:
        x = widened(self.x)
        deviations = x - _reductions.var_mean(x, self.axes, keepdims=True)[1]
        return deviations * (2 * grad / max(self.count - self.parameter, 0))

    def _std(self, grad: Tensor, result: Tensor) -> Tensor:
        return self._var(grad / (2 * torch.where(result == 0, math.inf, widened(result))), result)

    def _vector_norm(self, grad: Tensor, result: Tensor) -> Tensor:
        x, order = widened(self.x), self.parameter
        if order in (0, 1):
            return x.sgn() * grad * order
        if math.isinf(order):
            sizes = x.detach().abs()  # torch's own, which may differ from ours in the last bit
            extreme = _reductions.amax if order > 0 else _reductions.amin
            return x.sgn() * self._share(
                grad, is_same(sizes, extreme(sizes, self.axes, keepdims=True))
            )
        divisor = torch.where(result == 0, math.inf, widened(result))
        if order == 2:
            return x / divisor * grad
        ratio = torch.where((x == 0) | (result == 0), 1, x.abs() / divisor)
        return x.sgn() * ratio ** (order - 1) * torch.where(result == 0, 0, grad)

    def _logsumexp(self, grad: Tensor, result: Tensor) -> Tensor:
        return grad * (widened(self.x) - result).exp()


def softmax(grad: Tensor, y: Tensor, axis: int, total: Total = ordered_sum) -> Tensor:
    grad = widened(grad)
    return (grad - total(grad * y, (axis,))) * y


def log_softmax(grad: Tensor, y: Tensor, axis: int, total: Total = ordered_sum) -> Tensor:
    grad = widened(grad)
    return grad - widened(y).exp() * total(grad, (axis,))


def ordered_norm(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return _reductions.vector_norm(x, axes, keepdims=True)


def rms_norm(
    grad: Tensor,
    x: Tensor,
    weight: Tensor | None,
    axes: int,
    eps: float,
    total: Total = ordered_sum,
    norm: Total = ordered_norm,
) -> tuple[Tensor, Tensor | None]:
    """For x and the weight, where the last `axes` axes are normalized."""
    leading, last = tuple(range(x.ndim - axes)), tuple(range(x.ndim - axes, x.ndim))
    # Dividing by a number is a multiplication on some devices, so it is one on all.
    share = 1 / max(math.prod(x.shape[a] for a in last), 1)
    x, grad = widened(x), widened(grad)
    root = (norm(x, last).double().square() * share + eps).sqrt().to(x.dtype)
    unit = x / root
    weighted = grad if weight is None else grad * weight
    for_x = (weighted - unit * (total(weighted * unit, last) * share)) / root
    if weight is None or not weight.requires_grad:
        return for_x, None
    return for_x, total(grad * unit, leading).reshape(weight.shape)
