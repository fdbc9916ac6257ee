"""Gradients of the row-wise operations: by fused kernels, and composed for second derivatives."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import fused
from .gradients import as_read, unit_near, widened
from .higher_order import Gradients, fused_or_composed
from .ordered import Axes, Ordered


def softmax(
    ordered: Ordered, name: str, grad: Tensor, y: Tensor, axis: int, dtype: torch.dtype
) -> Gradients:
    """Of softmax or log_softmax, from its result. `dtype` is that of its input."""

    def composed(needs: Sequence[bool]) -> Gradients:
        wide = widened(grad)
        if name == "softmax":
            return [(wide - ordered.sum(wide * y, (axis,))) * y]
        return [wide - widened(y).exp() * ordered.sum(wide, (axis,))]

    return fused_or_composed(
        [grad, y],
        lambda: [fused.softmax_backward(name, grad, y, axis, dtype, ordered.order)],
        composed,
    )


def _root_mean_square(ordered: Ordered, x: Tensor, axes: Axes, share: float, eps: float) -> Tensor:
    if x.dtype == torch.float32:
        # Only a norm that is out of float32's normal range stays unrounded.
        wide = ordered.norm(x, axes, 2, torch.float64)
        in_range = (wide > 2.0**-126) & (wide < 2.0**127)
        norm = torch.where(in_range, wide.float(), wide)
        return (norm.square() * share + eps).sqrt().float()
    peak = ordered.norm(x.detach(), axes, math.inf) if x.numel() else x.new_ones(())
    unit = unit_near(peak.clamp_min(math.sqrt(max(eps, 0))))
    norm = ordered.norm(x / unit, axes, 2)
    return (norm.square() * share + eps / unit / unit).sqrt() * unit


def _composed_rms_norm(
    ordered: Ordered, grad: Tensor, x: Tensor, weight: Tensor | None, axes: int, eps: float
) -> Gradients:
    leading, last = tuple(range(x.ndim - axes)), tuple(range(x.ndim - axes, x.ndim))
    # Dividing by a number is a multiplication on some devices, so it is one on all.
    share = 1 / max(math.prod(x.shape[a] for a in last), 1)
    x, grad = widened(x, grad.dtype), widened(grad)
    root = _root_mean_square(ordered, x, last, share, eps)
    unit = x / root
    weighted = grad if weight is None else grad * weight
    for_x = (weighted - unit * (ordered.sum(weighted * unit, last) * share)) / root
    if weight is None or not weight.requires_grad:
        return for_x, None
    return for_x, ordered.sum(grad * unit, leading).reshape(weight.shape)


def rms_norm(
    ordered: Ordered, grad: Tensor, x: Tensor, weight: Tensor | None, axes: int, eps: float
) -> Gradients:
    """For x and the weight, where the last `axes` axes are normalized."""
    dtypes = [t.dtype if t is not None and t.requires_grad else None for t in (x, weight)]

    def by_kernel() -> Gradients:
        converted = as_read(x, grad.dtype)
        settings = (max(axes, 1), eps, True, torch.contiguous_format, *dtypes, None)
        gradients: Gradients = fused.norm_backward(
            "rms_norm", grad, converted, weight, *[None] * 4, *settings
        )
        return gradients[:2]

    return fused_or_composed(
        [grad, x],
        by_kernel,
        lambda needs: _composed_rms_norm(ordered, grad, x, weight, axes, eps),
        [dtype is not None for dtype in dtypes],
    )
