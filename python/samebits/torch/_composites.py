"""nanmean and rms_norm. Torch composes them of other operators, so they have no derivative of
their own, and the override must bring one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._torch import gradients, private, row_gradients
from .._torch.tensors import has_own_dispatch
from ._dense import Handler, default_eps
from ._opaque import twin_of
from ._ordered import ATEN

aten = torch.ops.aten


class _NanMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, dim: Any, keepdim: bool, dtype: Any) -> Any:
        ctx.save_for_backward(x)
        ctx.dim = dim or None
        return twin_of(aten.nanmean.default)(x, dim, keepdim, dtype=dtype)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        (x,) = ctx.saved_tensors
        return gradients.Reduced(ATEN, x, ctx.dim).gradient("nanmean", [grad]), None, None, None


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
        for_x, for_weight = row_gradients.rms_norm(ATEN, grad, x, weight, ctx.axes, eps)
        return for_x, None, for_weight, None


def _nanmean(x: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return _NanMean.apply(x, dim, keepdim, dtype)  # type: ignore[no-untyped-call]


def _rms_norm(x: Tensor, shape: Any, weight: Tensor | None = None, eps: float | None = None) -> Any:
    return _RmsNorm.apply(x, shape, weight, eps)  # type: ignore[no-untyped-call]


DIFFERENTIATED: dict[Any, Handler] = {
    aten.nanmean.default: _nanmean,
    aten.rms_norm.default: _rms_norm,
}


def autograd_kernel(op: Any, fall_through: Callable[[str, Any, Any], Any]) -> Handler:
    twin = twin_of(op)
    is_rms_norm = op is aten.rms_norm.default

    def kernel(*args: Any, **kwargs: Any) -> Any:
        x, tensors = args[0], [arg for arg in args if isinstance(arg, Tensor)]
        if private.is_in_forward_mode() or private.is_inside_torch_func():
            return fall_through("forward-mode differentiation or torch.func", args, kwargs)
        if any(map(has_own_dispatch, tensors)) or (is_rms_norm and x.is_complex()):
            return fall_through("a tensor subclass or a complex tensor", args, kwargs)
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            result = DIFFERENTIATED[op](*args, **kwargs)
        else:
            with private.below_autograd():
                result = (op if type(x) is Tensor else twin)(*args, **kwargs)
        if is_rms_norm and x.ndim > 3:
            return result.contiguous(memory_format=private.suggest_memory_format(x))
        return result

    return kernel


def nanmean_into(x: Tensor, *args: Any, out: Tensor, **kwargs: Any) -> Any:
    if torch.is_grad_enabled() and (x.requires_grad or out.requires_grad):
        raise RuntimeError("nanmean(): functions with out= don't support automatic differentiation")
    with private.below_autograd():
        return aten.nanmean.out(x, *args, out=out, **kwargs)
