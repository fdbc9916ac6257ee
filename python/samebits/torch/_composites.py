"""Torch builds nanmean and rms_norm from other operators, so replacing them takes a backward."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _gradients
from ._dense import Handler, default_eps
from ._opaque import twin_of

aten = torch.ops.aten


def _aten_sum(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return x.sum(axes, keepdim=True) if axes else x


class _NanMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: Any, keepdim: bool, dtype: Any) -> Any:
        ctx.save_for_backward(x)
        ctx.dim = dim or None
        return twin_of(aten.nanmean.default)(x, dim, keepdim, dtype=dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x,) = ctx.saved_tensors
        call = _gradients.Reduced(x, ctx.dim, _aten_sum)
        return call.gradient("nanmean", grad, grad), None, None, None


class _RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, shape: Any, weight: Tensor | None, eps: float | None) -> Any:
        ctx.save_for_backward(x, weight)
        ctx.axes, ctx.eps = len(shape), eps
        return twin_of(aten.rms_norm.default)(x, shape, weight, eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        eps = default_eps(x) if ctx.eps is None else ctx.eps
        for_x, for_weight = _gradients.rms_norm(grad, x, weight, ctx.axes, eps, _aten_sum)
        return for_x, None, for_weight, None


def _nanmean(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return _NanMean.apply(x, dim, keepdim, dtype)


def _rms_norm(x: Tensor, shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Any:
    return _RmsNorm.apply(x, shape, weight, eps)


DIFFERENTIATED: dict[Any, Handler] = {
    aten.nanmean.default: _nanmean,
    aten.rms_norm.default: _rms_norm,
}


def autograd_kernel(op: Any, fall_through: Callable[[str, Any, Any], Any]) -> Handler:
    twin = twin_of(op)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            return fall_through("forward-mode differentiation or torch.func", args, kwargs)
        tensors = [arg for arg in args if isinstance(arg, Tensor)]
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            return DIFFERENTIATED[op](*args, **kwargs)
        with torch._C._AutoDispatchBelowAutograd():
            return (op if type(args[0]) is Tensor else twin)(*args, **kwargs)

    return kernel
