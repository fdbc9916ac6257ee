"""Reductions across the ranks of a torch.distributed group. docs/sharding.md is the manual."""

import contextlib
import functools
import itertools
import math
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed import GradBucket  # type: ignore[attr-defined]

from . import _core, _reductions
from ._groups import index_reduce
from ._libraries import invoke
from ._partial import Partial, merge, partial
from ._torch.private import sparse_indices, sparse_values

__all__ = ["all_reduce", "ddp_hook", "log_softmax", "reduce"]

Group = dist.ProcessGroup | None
# On the CPU, slices of this size stay in the cache and reuse one buffer.
_HOST_SLICE_BYTES = 2 << 20
_ELEMENTWISE = ("sum", "nansum", "mean", "nanmean", "prod", "amax", "amin")
# The GPU that last held this rank's shard in each group.
_SHARD_GPUS: weakref.WeakKeyDictionary[dist.ProcessGroup, torch.device] = (
    weakref.WeakKeyDictionary()
)


def _is_outside(group: Group, call: str) -> bool:
    """Whether this rank is no member of the group. If so it warns, as torch's collectives do."""
    if dist.get_rank(group) >= 0:
        return False
    who = f"global rank {dist.get_rank()} which does not belong to the given group"
    warnings.warn(f"Running {call} on {who}.", stacklevel=3)
    return True


def _on_own_gpu(shard: object, group: Group) -> contextlib.AbstractContextManager[Any]:
    """NCCL sends objects from the current GPU, which need not be the one that this rank uses.

    A rank whose shard is on no GPU must still reach the others, so that all of them can raise.
    """
    group = group or dist.group.WORLD
    assert group is not None  # the caller has asked for its rank, which needs a default group
    if isinstance(shard, Tensor) and shard.is_cuda:
        _SHARD_GPUS[group] = shard.device
    gpu = _SHARD_GPUS.get(group, group.bound_device_id)
    return torch.cuda.device(gpu) if gpu and gpu.type == "cuda" else contextlib.nullcontext()


def _gathered(own: Tensor, group: Group) -> Tensor:
    """One row for each rank's vector. All have the same length."""
    rows = own.new_empty(dist.get_world_size(group), len(own))
    dist.all_gather_into_tensor(rows.view(-1), own, group)
    return rows


def _lengths(
    op: str, shard: Tensor, axis: int, group: Group, arguments: dict[str, Any]
) -> list[int]:
    """The length of each rank's shard. If a rank's call is bad or unlike the others, all raise."""
    own: Any
    try:
        if not isinstance(shard, Tensor):
            raise TypeError(f"the shard is a {type(shard).__name__}, not a torch tensor")
        part = partial(op, shard.narrow(axis, 0, 0), axis, **arguments)._part
        settings = (part.dtype, part.parameter, part.keepdims, part.axis, part.shape)
        call = (op, shard.device.type, _core.DTYPES[part.input], *settings)
        own = (call, shard.shape[axis])
    except Exception as error:  # raised below, once the other ranks know of it
        own = error
    reports: list[Any] = [None] * dist.get_world_size(group)
    with _on_own_gpu(shard, group):
        dist.all_gather_object(reports, own, group)
    for rank, report in enumerate(reports):
        if isinstance(report, Exception):
            raise type(report)(f"on rank {rank}: {report}")
        if report[0] != reports[0][0]:
            raise ValueError(
                "the ranks disagree on (op, device, dtype, conversion, parameter, keepdims, axis, "
                f"shape): rank 0 has {reports[0][0]} and rank {rank} has {report[0]}"
            )
    return [length for _, length in reports]


def _merged(op: str, shard: Tensor, axis: int, group: Group, arguments: dict[str, Any]) -> Partial:
    bounds = list(itertools.accumulate(_lengths(op, shard, axis, group, arguments), initial=0))
    own = partial(op, shard, axis, bounds[dist.get_rank(group)], **arguments)
    parts = [
        own._part.with_spans([(begin, end)] if end > begin else [])
        for begin, end in itertools.pairwise(bounds)
    ]
    # A collective needs rows of one length, and states need to start at a multiple of 16 bytes.
    pitch = max(part.bytes for part in parts) // 16 * 16 + 16
    rows = _gathered(torch.nn.functional.pad(own._states, (0, pitch - own.nbytes)), group)
    return merge(Partial(part, row[: part.bytes]) for part, row in zip(parts, rows, strict=True))


def reduce(op: str, shard: Tensor, axis: int = 0, group: Group = None, **arguments: Any) -> Any:
    """`samebits.<op>(x, axis, **arguments)` on every rank, of the shards in rank order."""
    if _is_outside(group, "reduce"):
        return None
    if "dim" in arguments:
        axis = arguments.pop("dim")
    return _merged(op, shard, axis, group, arguments).result()


class _LogSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shard: Tensor, axis: int, group: Group) -> Tensor:
        whole = _merged("logsumexp", shard, axis, group, {"keepdims": True})
        if not shard.is_floating_point():
            raise TypeError(f"log_softmax needs real floating-point input, not {shard.dtype}")
        log_total, peak = invoke(
            _core.FinishCall(whole._part, factors=True), {"the part": whole._states}
        )
        unrounded = (shard.to(peak.dtype) - peak) - log_total
        result: Tensor = unrounded.to(shard.dtype)
        result.masked_fill_(result.isnan(), torch.nan)  # the contract's one NaN
        # The gradient takes its exp, which would magnify the rounding of a half result.
        ctx.save_for_backward(unrounded)
        ctx.axis, ctx.group = axis, group
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        (unrounded,) = ctx.saved_tensors
        total = reduce("sum", grad, ctx.axis, ctx.group, keepdims=True, dtype=unrounded.dtype)
        return (grad - unrounded.exp() * total).to(grad.dtype), None, None


def log_softmax(shard: Tensor, axis: int = -1, group: Group = None) -> Any:
    """This rank's shard of `samebits.log_softmax`. Its backward is a collective too."""
    if _is_outside(group, "log_softmax"):
        return None
    return _LogSoftmax.apply(shard, axis, group)  # type: ignore[no-untyped-call]


def all_reduce(tensor: Tensor, op: str = "sum", group: Group = None) -> Tensor:
    """In place: each element becomes the tree over its values on the ranks, in rank order."""
    if _is_outside(group, "all_reduce"):
        return tensor
    if op not in _ELEMENTWISE:
        raise ValueError(f"op must be one of {', '.join(_ELEMENTWISE)}, not {op!r}")
    if tensor.layout not in (torch.strided, torch.sparse_coo):
        raise TypeError(f"all_reduce takes dense and sparse COO tensors, not {tensor.layout}")
    conversion = {} if op in ("amax", "amin") else {"dtype": tensor.dtype}
    fold = functools.partial(getattr(_reductions, op), axis=0, **conversion)
    # This refuses a dtype before anything is sent.
    fold(torch.empty(1, 0, dtype=tensor.dtype, device=tensor.device))
    with torch.no_grad():
        (_all_reduce_sparse if tensor.is_sparse else _all_reduce_dense)(tensor, fold, group)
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


def _all_reduce_sparse(tensor: Tensor, fold: Callable[..., Tensor], group: Group) -> None:
    """Reduces the positions that any rank holds. A rank that lacks one has a zero there."""
    indices, values = sparse_indices(tensor), sparse_values(tensor)
    extents = tensor.shape[: tensor.sparse_dim()]
    strides = indices.new_tensor([math.prod(extents[a + 1 :]) for a in range(len(extents))])
    positions = _reductions.sum(indices * strides[:, None], 0)
    held = _held_by_any_rank(positions.unique(), len(extents), group)
    # Repeated entries add up by the tree. The order of torch's coalesce depends on the device.
    dense = values.new_zeros(len(held), *values.shape[1:])
    index_reduce(dense, 0, torch.searchsorted(held, positions), values, "sum", out=dense)
    _all_reduce_dense(dense, fold, group)
    indices = held // strides[:, None] % indices.new_tensor(extents)[:, None]
    tensor.copy_(
        torch.sparse_coo_tensor(
            indices, dense, tensor.shape, is_coalesced=True, check_invariants=False
        )
    )


def _held_by_any_rank(positions: Tensor, sparse_axes: int, group: Group) -> Tensor:
    """The sorted union of the ranks' positions."""
    counts, axes = _gathered(positions.new_tensor([len(positions), sparse_axes]), group).T.tolist()
    if len(set(axes)) > 1:
        raise ValueError(f"the ranks disagree on the number of sparse axes: {axes}")
    if max(counts) == 0:
        return positions
    padded = torch.nn.functional.pad(positions, (0, max(counts) - len(positions)), value=-1)
    held: Tensor = _gathered(padded, group).unique()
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
