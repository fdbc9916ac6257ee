"""The handler for `scaled_dot_product_attention`."""

import math
from typing import Any

import torch
from torch import Tensor

from .._core import AttentionCall
from .._matmul import matmul
from .._torch import attention, private
from .._torch.autograd import DIRECT
from .._torch.gradients import HALVES
from .._torch.tensors import REAL_FLOATS
from ._state import require
from ._strided import expands_to

_MOST_HEAD_SIZE = 256


def _is_fusable(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    """Whether the result has the query's shape but for its last axis, and the core takes it."""
    sizes = (query.shape[-1], value.shape[-1])
    fits = query.dtype is not torch.float64 and all(0 < n <= _MOST_HEAD_SIZE for n in sizes)
    if not (fits and query.ndim == key.ndim == value.ndim) or key.shape[:-2] != value.shape[:-2]:
        return False
    has_heads = query.ndim == 2 or 0 < key.shape[-3] <= query.shape[-3]
    return has_heads and (mask is None or mask.ndim <= query.ndim)


def _is_math_alone_allowed() -> bool:
    """As under `sdpa_kernel(SDPBackend.MATH)`, which is how one asks for a second derivative."""
    cuda = torch.backends.cuda
    return not (
        cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled() or cuda.cudnn_sdp_enabled()
    )


def _fused(query: Tensor, key: Tensor, value: Tensor, mask: Any, causal: bool, scale: Any) -> Any:
    if query.ndim == 2:
        return _fused(query[None], key[None], value[None], mask, causal, scale)[0]
    queries, keys = query.shape[-2], key.shape[-2]
    # Torch puts the first query at the first key, and we put the last at the last.
    if causal and queries < keys:
        key, value = key[..., :queries, :], value[..., :queries, :]
    elif causal and queries > keys:
        causal, mask = False, query.new_ones((queries, keys), dtype=torch.bool).tril()
    return attention.in_model(AttentionCall(causal, scale, None), DIRECT, query, key, value, mask)


def _halves_with_dropout(
    query: Tensor, key: Tensor, value: Tensor, mask: Any, dropout: float, causal: bool, scale: Any
) -> Tensor:
    """Both products take halves, as in a fused kernel. Torch's composition widens them first."""
    scores = matmul(query, key.mT, out_dtype=torch.float32)
    if causal:
        mask = scores.new_full(scores.shape[-2:], -torch.inf).triu(1)
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    if mask is None:
        is_blind, scores = None, scores * scale
    else:
        require(expands_to(mask.shape, scores.shape), "the mask's shape")
        is_blind = torch.atleast_2d(mask).isneginf().all(-1, keepdim=True)
        scores = torch.add(mask.float().masked_fill(is_blind, 0), scores, alpha=scale)
    weights = torch.nn.functional.dropout(scores.softmax(-1).to(query.dtype), dropout)
    result = weights @ value
    return result if is_blind is None else result.masked_fill(is_blind, 0)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    dropout: float = 0.0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    operands = (query, key, value)
    are_alike = (
        min(query.ndim, key.ndim, value.ndim) > 1 and query.dtype is key.dtype is value.dtype
    )
    require(are_alike and query.dtype in REAL_FLOATS, "the operands' shapes or dtypes")
    is_mask = mask is None or (
        mask.dtype in (torch.bool, torch.float32, query.dtype) and not causal
    )
    require(is_mask, "the mask")
    shares_heads = query.ndim > 2 and key.ndim > 2 and key.shape[-3] not in (1, query.shape[-3])
    may_fuse = (enable_gqa or not shares_heads) and not _is_math_alone_allowed()
    is_fusable = may_fuse and _is_fusable(*operands, mask)
    if is_fusable and dropout == 0:
        return _fused(*operands, mask, causal, scale)
    if mask is not None and mask.dtype is torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -torch.inf)
    if is_fusable and query.dtype in HALVES:
        if shares_heads:
            repeats = query.shape[-3] // key.shape[-3]
            key, value = (x.repeat_interleave(repeats, -3) for x in (key, value))
        return _halves_with_dropout(query, key, value, mask, dropout, causal, scale)
    composed = private.composed_attention(
        *operands, mask, dropout, causal, scale=scale, enable_gqa=enable_gqa
    )
    return composed[0]
