"""Torch tensors, which the core reads through DLPack's C exchange API."""

from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._dtypes import Dims, CODES, MEANS, code_of

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"samebits needs torch 2.11 or later, not {torch.__version__}")

_DTYPES = [getattr(torch, name) for name in _core.DTYPES]
_REAL_FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
_UNSIGNED = frozenset(code for name, code in CODES.items() if name.startswith("uint"))


def _empty(like: torch.Tensor, shape: Dims, strides: Dims, dtype: int) -> torch.Tensor:
    return like.new_empty_strided(shape, strides, dtype=_DTYPES[dtype])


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
    # A tiny call must cost less than torch's own, so the usual input takes few of these branches.
    if x.requires_grad or forward_ad._current_level >= 0:
        _refuse_gradients(x, "the input")
    # DLPack knows nothing of lazy negation and conjugation.
    if x.is_neg():
        x = x.resolve_neg()
    empty = None
    if x.dtype not in _REAL_FLOATS or dtype is not None:
        x = x.resolve_conj()
        empty = _empty
        if code_of(x.dtype) in _UNSIGNED and dtype is None and reduction not in MEANS:
            dtype = CODES["int64"]
    if out is not None:
        _refuse_gradients(out, "out")
        if out.is_conj() or out.is_neg():
            raise ValueError("out is a lazily conjugated or negated view")
    result = _core.reduce(
        reduction, x, axis, keepdims, dtype, out, inner_tree, explain, empty, None, False
    )
    if result is out:
        torch.autograd.graph.increment_version(result)
    return result
