"""Reduces each element over the ranks, for dense and sparse tensors."""

import functools
import math
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import GradBucket  # type: ignore[attr-defined]

from .. import _nan_reductions, _reductions
from .._groups import index_reduce
from .._orders import Order
from .._torch.private import sparse_indices, sparse_values
from ._ranks import Group, gathered, is_outside

# On the CPU, slices of this size stay in the cache and reuse one buffer.
_HOST_SLICE_BYTES = 2 << 20
_ELEMENTWISE: dict[str, Callable[..., Tensor]] = {
    "sum": _reductions.sum,
    "nansum": _nan_reductions.nansum,
    "mean": _reductions.mean,
    "nanmean": _nan_reductions.nanmean,
    "prod": _reductions.prod,
    "amax": _reductions.amax,
    "amin": _reductions.amin,
}


def all_reduce(
    tensor: Tensor, op: str = "sum", group: Group = None, *, order: Order = "tree"
) -> Tensor:
    """In place: each element becomes the tree over its values on the ranks, in rank order.

    A sum or mean may have `order="exact"`, which ignores the order of the ranks.
    """
    if is_outside(group, "all_reduce"):
        return tensor
    if op not in _ELEMENTWISE:
        raise ValueError(f"op must be one of {', '.join(_ELEMENTWISE)}, not {op!r}")
    if tensor.layout not in (torch.strided, torch.sparse_coo):
        raise TypeError(f"all_reduce takes dense and sparse COO tensors, not {tensor.layout}")
    conversion = {} if op in ("amax", "amin") else {"dtype": tensor.dtype}
    fold = functools.partial(_ELEMENTWISE[op], axis=0, order=order, **conversion)
    # This refuses a dtype before anything is sent.
    fold(torch.empty(1, 0, dtype=tensor.dtype, device=tensor.device))
    with torch.no_grad():
        if tensor.is_sparse:
            _all_reduce_sparse(tensor, fold, group, "exact" if order == "exact" else "tree")
        else:
            _all_reduce_dense(tensor, fold, group)
    return tensor


def _all_reduce_dense(tensor: Tensor, fold: Callable[..., Tensor], group: Group) -> None:
    """Each rank folds one slice for all.

    Both rounds are collectives. A plain send could meet a receive of the program's own, whatever
    its tag.
    """
    if tensor.numel() == 0:
        return
    direct = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
    flat = tensor.view(-1) if direct else tensor.new_empty(tensor.shape).copy_(tensor).view(-1)
    ranks, rank = dist.get_world_size(group), dist.get_rank(group)
    chunks = flat.split(ranks * _HOST_SLICE_BYTES // flat.itemsize) if flat.is_cpu else [flat]
    buffer = flat.new_empty(len(chunks[0]) + ranks)
    for chunk in chunks:
        slices = chunk.tensor_split(ranks)
        own, sizes = slices[rank], [part.nbytes for part in slices]
        rows = buffer[: ranks * len(own)].view(ranks, len(own))
        dist.all_to_all_single(_bytes(rows), _bytes(chunk), [own.nbytes] * ranks, sizes, group)
        fold(rows, out=own)
        rows.copy_(own.expand_as(rows))
        dist.all_to_all_single(_bytes(chunk), _bytes(rows), sizes, [own.nbytes] * ranks, group)
    if not direct:
        tensor.copy_(flat.view(tensor.shape))


def _all_reduce_sparse(
    tensor: Tensor, fold: Callable[..., Tensor], group: Group, order: Order
) -> None:
    """Reduces the positions that any rank holds. A rank that lacks one has a zero there."""
    indices, values = sparse_indices(tensor), sparse_values(tensor)
    extents = tensor.shape[: tensor.sparse_dim()]
    strides = indices.new_tensor([math.prod(extents[a + 1 :]) for a in range(len(extents))])
    positions = _reductions.sum(indices * strides[:, None], 0)
    held = _held_by_any_rank(positions.unique(), len(extents), group)
    # Repeated entries add up by the tree. The order of torch's coalesce depends on the device.
    dense = values.new_zeros(len(held), *values.shape[1:])
    index_reduce(
        dense, 0, torch.searchsorted(held, positions), values, "sum", out=dense, order=order
    )
    _all_reduce_dense(dense, fold, group)
    indices = held // strides[:, None] % indices.new_tensor(extents)[:, None]
    tensor.copy_(
        torch.sparse_coo_tensor(
            indices, dense, tensor.shape, is_coalesced=True, check_invariants=False
        )
    )


def _held_by_any_rank(positions: Tensor, sparse_axes: int, group: Group) -> Tensor:
    """The sorted union of the ranks' positions."""
    counts, axes = gathered(positions.new_tensor([len(positions), sparse_axes]), group).T.tolist()
    if len(set(axes)) > 1:
        raise ValueError(f"the ranks disagree on the number of sparse axes: {axes}")
    if max(counts) == 0:
        return positions
    padded = torch.nn.functional.pad(positions, (0, max(counts) - len(positions)), value=-1)
    held: Tensor = gathered(padded, group).unique()
    return held[held >= 0]


def _bytes(tensor: Tensor) -> Tensor:
    """The tensor's memory as uint8, a dtype that every back end can send."""
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


def ddp_hook(group: Group, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Averages gradients by the tree over ranks: `model.register_comm_hook(None, ddp_hook)`."""
    gradients = all_reduce(bucket.buffer(), "mean", group)
    future: torch.futures.Future[Tensor] = torch.futures.Future(
        devices=[gradients.device] if gradients.is_cuda else None
    )
    future.set_result(gradients)
    return future
