"""Handlers for torch's matrix products. All are `samebits.matmul`, so all have one result."""

from typing import Any

import torch
from torch import Tensor

from .._core import DEFAULT_LEAF, MatmulCall
from .._dtypes import code_of
from .._torch.fused import ACCUMULATORS, needs_dispatcher
from .._torch.private import any_requires_grad
from .._torch.tensors import CONTEXT
from . import _pointwise
from ._dense import Handler
from ._state import require
from ._strided import expands_to

_ROUNDED = MatmulCall(None, DEFAULT_LEAF)


def _check_ranks(a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    fits = (a.ndim, b.ndim) == ranks and (a.ndim < 3 or a.shape[0] == b.shape[0])
    require(fits, "the operands' shapes")


def product(*ranks: Any) -> Handler:
    def handler(a: Tensor, b: Tensor) -> Any:
        _check_ranks(a, b, ranks)
        return _ROUNDED.run(CONTEXT, a.resolve_neg(), b.resolve_neg())

    return handler


def with_bias(*ranks: Any) -> Handler:
    """`beta * bias + alpha * (a @ b)`, rounded once. A factor of 0 hides even a NaN."""

    def handler(bias: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Any:
        _check_ranks(a, b, ranks)
        require(bias.dtype is a.dtype and bias.device == a.device, "the bias's dtype or device")
        bias, a, b = bias.resolve_neg(), a.resolve_neg(), b.resolve_neg()
        if alpha == 1 and beta == 1:
            return _ROUNDED.run(CONTEXT, a, b, bias)
        wide = ACCUMULATORS[a.dtype]
        totals = MatmulCall(code_of(wide), DEFAULT_LEAF).run(CONTEXT, a, b)
        require(expands_to(bias.shape, totals.shape), "the bias's shape")
        if alpha == 0:
            totals.zero_()
        added = 0.0 if beta == 0 else _pointwise.mul(bias.to(wide), beta)
        return _pointwise.add(added, totals, alpha=alpha, into=totals).to(a.dtype)

    return handler


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Torch adds the bias after rounding for some shapes and layouts, and before it for others."""
    require(x.ndim > 0 and weight.ndim == 2, "the operands' shapes")
    require(bias is None or (bias.ndim <= 1 and bias.dtype is x.dtype), "the bias")
    is_recorded = torch.is_grad_enabled() and any_requires_grad(x, weight, bias)
    if not (is_recorded or needs_dispatcher((x, weight, bias))):
        # A decoding step is bound by the host, and this spares it five operators.
        result: Tensor = _ROUNDED.run(CONTEXT, x, weight.t(), bias)
        return result
    if bias is None:
        return x @ weight.t()
    rows = x.unsqueeze(0).flatten(0, -2)
    return torch.addmm(bias, rows, weight.t()).view(*x.shape[:-1], weight.shape[0])
