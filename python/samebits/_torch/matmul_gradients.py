"""The gradients of matmul, which are matrix products too. docs/products.md defines them."""

import math
from typing import Any, Protocol

import torch
from torch import Tensor

from .derivative import Derivative
from .gradients import rounded, shape_only
from .ordered import Axes


class OrderedProducts(Protocol):
    def matmul(self, a: Tensor, b: Tensor) -> Any: ...

    def sum(self, x: Tensor, axes: Axes, dtype: Any = None) -> Any: ...


def _summed_product(
    ordered: OrderedProducts, left: Tensor, right: Tensor, batch: torch.Size
) -> Tensor:
    """`left @ right`, summed over the batch axes along which `batch` was broadcast.

    Those axes join k on its outside, so the result is one product and is rounded once. For a
    linear layer's weight, (samples, m, tokens) @ (samples, tokens, n) becomes
    (m, samples * tokens) @ (samples * tokens, n). That is a view of both, as a rule.
    """
    rank = max(left.ndim, right.ndim) - 2
    left, right = (x[(None,) * (rank + 2 - x.ndim)] for x in (left, right))
    wanted = (1,) * (rank - len(batch)) + tuple(batch)
    summed = [axis for axis in range(rank) if wanted[axis] == 1]
    kept = [axis for axis in range(rank) if wanted[axis] != 1]
    # Both have every summed axis in full: one is the result's gradient, and the other operand
    # is where the result got that extent.
    k = math.prod(left.shape[axis] for axis in summed) * left.shape[-1]

    def joined(x: Tensor) -> Tensor:
        extents = [x.shape[axis] for axis in kept]
        return x.permute(*kept, *summed, -2, -1).reshape(*extents, k, x.shape[-1])

    product: Tensor = ordered.matmul(joined(left.mT).mT, joined(right))
    return product.reshape(*batch, *product.shape[-2:])


def _of_operand(
    ordered: OrderedProducts, left: Tensor, right: Tensor, batch: torch.Size, is_transposed: bool
) -> Tensor:
    """In the operand's own layout, so that torch need not copy a weight's gradient."""
    if is_transposed:
        return _summed_product(ordered, right.mT, left.mT, batch).mT
    return _summed_product(ordered, left, right, batch)


def _is_transposed(x: Tensor) -> bool:
    return x.ndim > 1 and x.stride(-2) < x.stride(-1)


def _of_bias(ordered: OrderedProducts, grad: Tensor, bias: Tensor) -> Tensor:
    shape = (1,) * (grad.ndim - bias.ndim) + tuple(bias.shape)
    axes = tuple(axis for axis in range(grad.ndim) if shape[axis] != grad.shape[axis])
    wider = torch.promote_types(grad.dtype, bias.dtype)
    return rounded(ordered.sum(grad, axes, wider).reshape(bias.shape), bias.dtype)


def of_matmul(ordered: OrderedProducts, a: Tensor, b: Tensor, bias: Tensor | None) -> Derivative:
    """The tensors to save, and the formula that takes them."""
    for_a, for_b = a.requires_grad, b.requires_grad
    for_bias = bias is not None and bias.requires_grad
    a_is_transposed, b_is_transposed = _is_transposed(a), _is_transposed(b)
    # A frozen weight's layer need not keep its input.
    saved = (a if for_b else shape_only(a), b if for_a else shape_only(b))

    def formula(grads: Any, a: Tensor, b: Tensor, bias: Tensor | None) -> dict[str, Any]:
        grad, left, right = grads[0].to(a.dtype), a, b
        if b.ndim == 1:
            grad, right = grad.unsqueeze(-1), b.unsqueeze(-1)
        if a.ndim == 1:
            grad, left = grad.unsqueeze(-2), a.unsqueeze(-2)
        found = {}
        if for_a:
            of_a = _of_operand(ordered, grad, right.mT, a.shape[:-2], a_is_transposed)
            found["a"] = of_a.reshape(a.shape)
        if for_b:
            of_b = _of_operand(ordered, left.mT, grad, b.shape[:-2], b_is_transposed)
            found["b"] = of_b.reshape(b.shape)
        if for_bias and bias is not None:
            found["bias"] = _of_bias(ordered, grads[0], bias)
        return found

    return (*saved, None if bias is None else shape_only(bias)), formula
