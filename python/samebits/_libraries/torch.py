"""Torch tensors, which the core reads through DLPack's C exchange API."""

from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._dtypes import CODES, MEANS, code_of

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"samebits needs torch 2.11 or later, not {torch.__version__}")

_DTYPES = [getattr(torch, name) for name in _core.DTYPES]
_UNSIGNED = frozenset(code for name, code in CODES.items() if name.startswith("uint"))


def _empty(like: torch.Tensor, shape: list[int], dtype: int) -> torch.Tensor:
    return like.new_empty(shape, dtype=_DTYPES[dtype])


def _refuse_gradients(tensor: torch.Tensor, name: str) -> None:
    dual = forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None
    if dual or tensor.requires_grad:
        raise ValueError(
            f"{name} requires grad, and samebits' reductions are not differentiable; "
            "pass tensor.detach() to reduce its values"
        )


def reduce(
    reduction: int,
    x: torch.Tensor,
    axis: Any,
    keepdims: bool,
    dtype: int | None,
    out: torch.Tensor | None,
    inner_tree: bool,
    explain: bool,
) -> Any:
    _refuse_gradients(x, "the input")
    # DLPack knows nothing of lazy conjugation and negation.
    if x.is_conj() or x.is_neg():
        x = x.resolve_conj().resolve_neg()
    if code_of(x.dtype) in _UNSIGNED and dtype is None and reduction not in MEANS:
        dtype = CODES["int64"]
    if out is not None:
        _refuse_gradients(out, "out")
        if out.is_conj() or out.is_neg():
            raise ValueError("out is a lazily conjugated or negated view")
    result = _core.reduce(
        reduction, x, axis, keepdims, dtype, out, inner_tree, explain, _empty, None, False
    )
    if result is out:
        torch.autograd.graph.increment_version(result)
    return result
