"""Reductions across the ranks of a torch.distributed group. docs/sharding.md is the manual."""

import itertools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch._C._distributed_c10d import GradBucket

from . import _core, _reductions
from ._libraries import invoke
from ._partial import Partial, merge, partial

__all__ = ["all_reduce", "ddp_hook", "log_softmax", "reduce"]

Group = dist.ProcessGroup | None
# On the CPU, slices of this size stay in the cache and reuse one buffer.
_HOST_SLICE_BYTES = 2 << 20
_ELEMENTWISE = ("sum", "nansum", "mean", "nanmean", "prod", "amax", "amin")


def _lengths(
    op: str, shard: Tensor, axis: int, group: Group, arguments: dict[str, Any]
) -> list[int]:
    """The length of each rank's shard. If a rank's call is bad or unlike the others, all raise."""
    own: Any
    try:
        if not isinstance(shard, Tensor):
            raise TypeError(f"the shard is a {type(shard).__name__}, not a torch tensor")
        _, stored, *rest, _ = partial(
            op, shard.narrow(axis, 0, 0), axis, **arguments
        )._part.fields()
        call = (op, shard.device.type, _core.DTYPES[stored], *rest)
        own = (call, shard.shape[axis])
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        own = error
    reports: list[Any] = [None] * dist.get_world_size(group)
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
    task = own._part.fields()[:-1]
    parts = [
        _core.Part(*task, [span] if span[1] > span[0] else [])
        for span in itertools.pairwise(bounds)
    ]
    # Collectives want one size, and states want their alignment.
    pitch = max(part.bytes for part in parts) // 16 * 16 + 16
    sent = torch.nn.functional.pad(own._states, (0, pitch - own.nbytes))
    received = sent.new_empty(len(parts) * pitch)
    dist.all_gather_into_tensor(received, sent, group)
    rows = received.view(len(parts), pitch)
    return merge(Partial(part, row[: part.bytes]) for part, row in zip(parts, rows, strict=True))


def reduce(op: str, shard: Tensor, axis: int = 0, group: Group = None, **arguments: Any) -> Any:
    """`samebits.<op>(x, axis, **arguments)` on every rank, of the shards in rank order."""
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
            _core.finish_part, (whole._part, True), {"the part": whole._states}
        )
        result: Tensor = ((shard.to(peak.dtype) - peak) - log_total).to(shard.dtype)
        result.masked_fill_(result.isnan(), torch.nan)  # the contract's one NaN
        ctx.save_for_backward(result)
        ctx.axis, ctx.group, ctx.accumulator = axis, group, peak.dtype
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        total = reduce("sum", grad, ctx.axis, ctx.group, keepdims=True, dtype=ctx.accumulator)
        return grad - ctx.saved_tensors[0].to(total.dtype).exp() * total, None, None


def log_softmax(shard: Tensor, axis: int = -1, group: Group = None) -> Tensor:
    """This rank's shard of `samebits.log_softmax`. Its backward is a collective too."""
    result: Tensor = _LogSoftmax.apply(shard, axis, group)  # type: ignore[no-untyped-call]
    return result


@torch.no_grad()
def all_reduce(tensor: Tensor, op: str = "sum", group: Group = None) -> Tensor:
    """In place: each element becomes the tree over its values on the ranks, in rank order."""
    if op not in _ELEMENTWISE:
        raise ValueError(f"op must be one of {', '.join(_ELEMENTWISE)}, not {op!r}")
    conversion = {} if op in ("amax", "amin") else {"dtype": tensor.dtype}
    fold = getattr(_reductions, op)
    fold(tensor.new_empty(1, 0), 0, **conversion)  # refuses a dtype before anything is sent
    if tensor.numel() == 0:
        return tensor
    direct = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
    flat = tensor.view(-1) if direct else tensor.new_empty(tensor.shape).copy_(tensor).view(-1)
    ranks, rank = dist.get_world_size(group), dist.get_rank(group)
    chunks = flat.split(ranks * _HOST_SLICE_BYTES // flat.itemsize) if flat.is_cpu else [flat]
    buffer = flat.new_empty(len(chunks[0]) + ranks)
    for chunk in chunks:
        slices = chunk.tensor_split(ranks)
        own, sizes = slices[rank], [part.nbytes for part in slices]
        received = buffer[: ranks * len(own)].view(ranks, len(own))
        dist.all_to_all_single(_bytes(received), _bytes(chunk), [own.nbytes] * ranks, sizes, group)
        fold(received, 0, out=own, **conversion)
        if flat.is_cpu:
            _gather_in_place(slices, rank, group)
        else:  # gloo has no sends for CUDA tensors
            sent = received.copy_(own.expand_as(received))
            dist.all_to_all_single(_bytes(chunk), _bytes(sent), sizes, [own.nbytes] * ranks, group)
    return tensor if direct else tensor.copy_(flat.view(tensor.shape))


def _gather_in_place(slices: tuple[Tensor, ...], rank: int, group: Group) -> None:
    transfers = [
        dist.P2POp(transfer, _bytes(part), group=group, group_peer=peer)
        for peer in range(len(slices))
        for transfer, part in ((dist.irecv, slices[peer]), (dist.isend, slices[rank]))
        if peer != rank and len(part) > 0
    ]
    for work in dist.batch_isend_irecv(transfers) if transfers else ():
        work.wait()


def _bytes(tensor: Tensor) -> Tensor:
    """Which every back end carries."""
    return tensor.as_strided([tensor.numel()], [1]).view(torch.uint8)


def ddp_hook(group: Group, bucket: GradBucket) -> torch.futures.Future[Tensor]:
    """Averages gradients by the tree over ranks: `model.register_comm_hook(None, ddp_hook)`."""
    gradients = all_reduce(bucket.buffer(), "mean", group)
    future: torch.futures.Future[Tensor] = torch.futures.Future(
        devices=[gradients.device] if gradients.is_cuda else None
    )
    future.set_result(gradients)
    return future
