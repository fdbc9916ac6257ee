"""Reductions of an axis that is sharded over the ranks."""

import itertools
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _core
from .._libraries import invoke
from .._orders import EXACT, Order
from .._partial import Partial, merge, partial
from ._ranks import Group, agreed_lengths, gathered, is_outside


def _needs_peak(op: str, arguments: dict[str, Any]) -> bool:
    return op == "logsumexp" and arguments.get("order") == "exact"


def _described(
    op: str, shard: Tensor, axis: int, arguments: dict[str, Any]
) -> tuple[dict[str, Any], int]:
    if not isinstance(shard, Tensor):
        raise TypeError(f"the shard is a {type(shard).__name__}, not a torch tensor")
    if _needs_peak(op, arguments):
        arguments = arguments | {"peak": shard.new_zeros((), dtype=torch.float32)}
    part = partial(op, shard.narrow(axis, 0, 0), axis, **arguments)._part
    shared = {
        "operation": op,
        "device": shard.device.type,
        "dtype": _core.DTYPES[part.input],
        "dtype argument": None if part.dtype is None else _core.DTYPES[part.dtype],
        "correction or ord": part.parameter,
        "order": _core.ORDERS[part.order],
        "keepdims": part.keepdims,
        "axis": part.axis,
        "shape": part.shape,
    }
    return shared, shard.shape[axis]


def _merged(op: str, shard: Tensor, axis: int, group: Group, arguments: dict[str, Any]) -> Partial:
    lengths = agreed_lengths(lambda: _described(op, shard, axis, arguments), shard, group)
    if _needs_peak(op, arguments):
        keepdims = bool(arguments.get("keepdims") or arguments.get("keepdim"))
        extremes = _gathered_parts("amax", shard, axis, lengths, group, {"keepdims": keepdims})
        nothing = shard.new_full((), -torch.inf, dtype=torch.float32)
        arguments = arguments | {"peak": extremes.result() if any(lengths) else nothing}
    return _gathered_parts(op, shard, axis, lengths, group, arguments)


def _gathered_parts(
    op: str, shard: Tensor, axis: int, lengths: list[int], group: Group, arguments: dict[str, Any]
) -> Partial:
    bounds = list(itertools.accumulate(lengths, initial=0))
    own = partial(op, shard, axis, bounds[dist.get_rank(group)], **arguments)
    spans = [(0, n) for n in lengths] if own._part.order == EXACT else itertools.pairwise(bounds)
    parts = [own._part.with_spans([(begin, end)] if end > begin else []) for begin, end in spans]
    # A collective needs rows of one length, and states need to start at a multiple of 16 bytes.
    pitch = max(part.bytes for part in parts) // 16 * 16 + 16
    rows = gathered(torch.nn.functional.pad(own._states, (0, pitch - own.nbytes)), group)
    return merge(Partial(part, row[: part.bytes]) for part, row in zip(parts, rows, strict=True))


def reduce(op: str, shard: Tensor, axis: int = 0, group: Group = None, **arguments: Any) -> Any:
    """`samebits.<op>(x, axis, **arguments)` on every rank, of the shards in rank order."""
    if is_outside(group, "reduce"):
        return None
    if "dim" in arguments:
        axis = arguments.pop("dim")
    return _merged(op, shard, axis, group, arguments).result()


class _LogSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, shard: Tensor, axis: int, group: Group, order: Order) -> Tensor:
        ctx.arguments = {"keepdims": True, "order": order}
        whole = _merged("logsumexp", shard, axis, group, ctx.arguments)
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
        total = reduce("sum", grad, ctx.axis, ctx.group, dtype=unrounded.dtype, **ctx.arguments)
        return (grad - unrounded.exp() * total).to(grad.dtype), None, None, None


def log_softmax(
    shard: Tensor, axis: int = -1, group: Group = None, *, order: Order = "tree"
) -> Any:
    """This rank's shard of `samebits.log_softmax`. Its backward is a collective too."""
    if is_outside(group, "log_softmax"):
        return None
    return _LogSoftmax.apply(shard, axis, group, order)  # type: ignore[no-untyped-call]
