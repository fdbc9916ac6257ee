"""Lets a gradient from a fused kernel be differentiated again, through its composed formula."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .private import has_storage, is_in_forward_mode, is_inside_torch_func
from .tensors import MOST_AXES, has_own_dispatch

Gradients = Sequence[Tensor | None]


class _WithValue(torch.autograd.Function):
    """Has the derivative of `composed`. The list hides the value from autograd."""

    @staticmethod
    def forward(ctx: Any, composed: Tensor, value: list[Tensor]) -> Tensor:
        return value[0]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return grads[0], None


def _joined(value: Tensor | None, composed: Tensor | None) -> Tensor | None:
    if value is None or composed is None:
        return composed if value is None else value
    joined: Tensor = _WithValue.apply(composed, [value])  # type: ignore[no-untyped-call]
    return joined


def _suits_kernels(tensor: Tensor) -> bool:
    """A batched tensor has no memory of its own, and a kernel would drop a tangent."""
    if is_in_forward_mode() and forward_ad.unpack_dual(tensor).tangent is not None:
        return False
    return tensor.ndim <= MOST_AXES and has_storage(tensor) and not has_own_dispatch(tensor)


def fused_or_composed(
    tensors: Sequence[Tensor],
    fused: Callable[[], Gradients],
    composed: Callable[[Sequence[bool]], Gradients],
    needs: Sequence[bool] = (True,),
) -> Gradients:
    """The gradients that are needed, with the bits of `fused()` if its kernel can read `tensors`.

    `composed(needs)` supplies those that it leaves as None, and the graph under `create_graph`.
    """
    if is_inside_torch_func() or not all(map(_suits_kernels, tensors)):
        return composed(needs)
    values = fused()
    if not torch.is_grad_enabled():
        needs = [needed and value is None for needed, value in zip(needs, values, strict=True)]
    if not any(needs):
        return values
    return list(map(_joined, values, composed(needs)))
