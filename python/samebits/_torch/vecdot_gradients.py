"""The gradients of vecdot, computed in the accumulator and summed in the contract's order."""

import torch
from torch import Tensor

from .gradients import widened
from .ordered import Ordered


def _aligned(operand: Tensor, axis: int, ndim: int) -> Tensor:
    """A view with `ndim` axes that broadcasts to the shape of the products.

    `axis` counts in each operand's own axes, and the others align at the end. With axis 0, the
    shapes (3, 5) and (3, 2, 5) become (3, 1, 5) and (3, 2, 5).
    """
    new_axes = (None,) * (ndim - operand.ndim)
    return operand.movedim(axis, -1)[new_axes].movedim(-1, axis)


def of_vecdot(
    ordered: Ordered, grad: Tensor, x: Tensor, y: Tensor, axis: int, where: Tensor | None
) -> tuple[Tensor | None, Tensor | None]:
    """For x and y. `grad` has the result's dtype, to which the operands were converted."""
    ndim = max(x.ndim, y.ndim)
    shapes = (_aligned(operand, axis, ndim).shape for operand in (x, y))
    # The result's shape with keepdims. Of two extents that broadcast, one is 1 or both are equal.
    kept = [m if n == 1 else n for m, n in zip(*shapes, strict=True)]
    kept[axis] = 1
    dtype, grad = grad.dtype, widened(grad.reshape(kept))

    def selected(values: Tensor) -> Tensor:
        return values if where is None else torch.where(where, values, 0)

    def gradient(own: Tensor, other: Tensor, factor: Tensor) -> Tensor | None:
        if not own.requires_grad:
            return None
        # The inner mask keeps a masked NaN out of the second derivative.
        terms = selected(factor * selected(widened(_aligned(other, axis, ndim), dtype)))
        shape = _aligned(own, axis, ndim).shape
        if broadcast := tuple(a for a in range(ndim) if shape[a] != terms.shape[a]):
            terms = ordered.sum(terms, broadcast)
        if terms.is_complex() and not own.is_complex():
            terms = terms.real
        # This undoes `_aligned`.
        terms = terms.movedim(axis, -1).reshape(own.movedim(axis, -1).shape).movedim(-1, axis)
        return terms.to(own.dtype)

    return gradient(x, y, grad.conj()), gradient(y, x, grad)
