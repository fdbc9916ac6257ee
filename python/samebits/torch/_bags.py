"""Handlers for aten's embedding bags.

The forward pass also returns torch's own records, so either backward pass can follow it.
"""

from typing import Any

import torch
from torch import Tensor

from .._core import BAG_MODES, BagCall, IndexCheck
from .._torch.tensors import CONTEXT
from ._dense import Handler
from ._state import require

_SUM, _MAX = BAG_MODES.index("sum"), BAG_MODES.index("max")


def _call(mode: int, padding_idx: int, scale_grad_by_freq: bool = False) -> BagCall:
    require(0 <= mode < len(BAG_MODES), "the mode")
    padding = padding_idx if padding_idx >= 0 else None
    return BagCall(mode, IndexCheck.DEVICE_ASSERT, True, False, padding, scale_grad_by_freq)


def _starts(indices: Tensor, offsets: Tensor, bags: int) -> Tensor:
    """Where each bag starts. Torch's CUDA kernel reads neither the first offset nor a last one."""
    require({indices.dtype, offsets.dtype} <= {torch.int32, torch.int64}, "the index's dtype")
    require(offsets.ndim == 1 and bags >= 0 and offsets.numel() - bags in (0, 1), "the offsets")
    has_last = offsets.numel() > bags
    if not offsets.is_cpu:
        offsets = offsets.clone()
        offsets[:1].zero_()
    elif offsets.numel():
        covers = offsets[0].item() == 0 and (not has_last or offsets[-1].item() == indices.numel())
        require(covers, "offsets that leave entries out")
    return offsets[:bags] if has_last else offsets


def forward(for_backward: bool) -> Handler:
    def handler(
        weight: Tensor,
        indices: Tensor,
        offsets: Tensor,
        scale_grad_by_freq: bool = False,
        mode: int = _SUM,
        sparse: bool = False,
        per_sample_weights: Tensor | None = None,
        include_last_offset: bool = False,
        padding_idx: int = -1,
    ) -> Any:
        require(weight.ndim == 2, "the table's shape")
        bags = offsets.numel() - include_last_offset
        starts = _starts(indices, offsets, bags)
        dtype = torch.promote_types(indices.dtype, offsets.dtype)
        # The records have the shapes that torch.compile expects, which differ between devices.
        lists_no_bags = (
            weight.is_cpu
            and mode == _SUM
            and padding_idx < 0
            and weight.dtype in (torch.float32, torch.float16)
            and weight.stride(1) == 1
            and (per_sample_weights is None or per_sample_weights.stride() == (1,))
        )
        entry_bags = indices.new_empty(0 if lists_no_bags else indices.numel(), dtype=dtype)
        sizes = entry_bags.new_zeros(bags if weight.is_cpu and for_backward else offsets.numel())
        if mode == _MAX:
            winners = entry_bags.new_empty(bags, weight.shape[1])
        else:
            winners = entry_bags.new_zeros(bags if weight.is_cpu else 0)
        result = _call(mode, padding_idx).run(
            CONTEXT,
            weight,
            indices,
            starts,
            per_sample_weights,
            winners=winners if mode == _MAX else None,
            entry_bags=None if lists_no_bags else entry_bags,
            sizes=sizes[:bags],
        )
        return result, entry_bags, sizes, winners

    return handler


def is_dense(*args: Any) -> bool:
    """A sparse gradient has a row for each entry, and so reduces nothing."""
    return not args[9]


def table_gradient(
    grad: Tensor,
    indices: Tensor,
    offsets: Tensor,
    offset2bag: Tensor,
    bag_size: Tensor,
    maximum_indices: Tensor,
    num_weights: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Tensor | None,
    padding_idx: int = -1,
) -> Any:
    require(grad.ndim == 2 and num_weights >= 0, "the gradient's or the table's shape")
    starts = _starts(indices, offsets, len(grad))
    winners = maximum_indices if mode == _MAX else None
    call = _call(mode, padding_idx, scale_grad_by_freq)
    return call.table_gradient(
        CONTEXT, grad, indices, starts, per_sample_weights, winners, num_weights
    )


def weights_gradient(
    grad: Tensor,
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    offset2bag: Tensor,
    mode: int,
    padding_idx: int = -1,
) -> Any:
    require(grad.ndim == 2, "the gradient's shape")
    starts = _starts(indices, offsets, len(grad))
    return _call(mode, padding_idx).weights_gradient(CONTEXT, grad, weight, indices, starts)
