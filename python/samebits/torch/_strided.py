"""Updates rows of a tensor with any strides, at a cost that follows the rows and not the tensor."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .._torch.private import share_storage
from ._state import require

# Takes a tensor of rows, an index into them and a source for each entry, and works in place.
Update = Callable[[Tensor, Tensor, Tensor], None]

_MOST_SLOTS = 2**32 - 1
# Copying this many elements costs about as much as picking one out and putting it back.
_COPIES_PER_PICK = 4
# Torch cannot index these unsigned types, and the signed ones wrap to the same bits.
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def _is_dense(x: Tensor) -> bool:
    return bool(torch.ops.aten.is_non_overlapping_and_dense(x))


def expands_to(shape: Sequence[int], wanted: Sequence[int]) -> bool:
    pairs = zip(reversed(shape), reversed(wanted), strict=False)
    return len(shape) <= len(wanted) and all(extent in (1, other) for extent, other in pairs)


def surely_overlap(x: Tensor, other: Tensor | None) -> bool:
    """Torch's own test before a write, which never reports overlap for a tensor with gaps."""
    if other is None or not share_storage(x, other):
        return False
    start = max(x.data_ptr(), other.data_ptr())
    end = min(x.data_ptr() + x.nbytes, other.data_ptr() + other.nbytes)
    return x is other or (start < end and _is_dense(x) and _is_dense(other))


def _long_axes(x: Tensor, axes: slice) -> list[tuple[int, int]]:
    """The extent and stride of each of `axes` that has more than one element."""
    return [axis for axis in zip(x.shape[axes], x.stride()[axes], strict=True) if axis[0] > 1]


def _can_merge(axes: list[tuple[int, int]]) -> bool:
    """Whether one stride can walk through all these axes."""
    return all(outer == extent * inner for (_, outer), (extent, inner) in itertools.pairwise(axes))


def _offsets(flat: Tensor, axes: list[tuple[int, int]]) -> Tensor:
    """Where row-major positions lie in memory. One that is out of range gets some valid offset."""
    offsets = torch.zeros_like(flat)
    for extent, stride in reversed(axes):
        offsets += flat % extent * stride
        flat = flat // extent
    return offsets


def _update_picked(
    target: Tensor, axes: int, flat: Tensor, sources: Tensor, update: Update
) -> None:
    """Picks out the rows that `flat` names, updates them and puts them back."""
    if signed := _SIGNED.get(target.dtype):
        target, sources = target.view(signed), sources.view(signed)
    span = 1 + sum((extent - 1) * stride for extent, stride in _long_axes(target, slice(None)))
    memory = target.as_strided((span,), (1,))
    starts = _offsets(flat, _long_axes(target, slice(axes)))
    lanes = torch.arange(math.prod(target.shape[axes:]), device=flat.device)
    lanes = _offsets(lanes, _long_axes(target, slice(axes, None))).view(target.shape[axes:])
    along_rows = (-1, *[1] * lanes.ndim)

    # Entries that name the same row share the first of its copies. Counting the distinct rows
    # would wait for the GPU.
    ordered = starts.sort().values
    first = torch.searchsorted(ordered, starts)
    rows = memory[ordered.view(along_rows) + lanes]
    # An entry that is out of range keeps its value, so that the update reports it: there are no
    # more picked rows than the target has rows.
    is_bad = (flat < 0) | (flat >= math.prod(target.shape[:axes]))
    update(rows, torch.where(is_bad, flat, first), sources)
    memory[starts.view(along_rows) + lanes] = rows[first]


def update_rows(target: Tensor, axes: int, flat: Tensor, sources: Tensor, update: Update) -> None:
    """`flat` counts through the first `axes` axes of `target` in row-major order."""
    shape = (math.prod(target.shape[:axes]), *target.shape[axes:])
    if target.numel() == 0:
        return update(target.view(shape), flat, sources)
    require(all(stride for _, stride in _long_axes(target, slice(None))), "an expanded target")
    if _can_merge(_long_axes(target, slice(axes))) and shape[0] <= _MOST_SLOTS:
        # Sources may lie between the target's elements, and the core could take that for overlap.
        is_apart = not share_storage(target, sources)
        update(target.view(shape), flat, sources if is_apart else sources.clone())
    elif target.numel() <= _COPIES_PER_PICK * sources.numel():
        copy = target.clone(memory_format=torch.contiguous_format)
        update(copy.view(shape), flat, sources)
        target.copy_(copy)
    else:
        _update_picked(target, axes, flat, sources, update)
