"""Turns a call under vmap into one call with a leading batch axis.

A result does not depend on its batch, so that call has the bits of each sample's own.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._core import (
    AttentionCall,
    Call,
    MatmulCall,
    NormCall,
    ReduceCall,
    RowWiseCall,
    ScanCall,
    ScatterCall,
    SegmentCall,
    VecdotCall,
)

# Runs the call on tensors, with the settings that are given as keywords changed.
Run = Callable[..., Any]


class Batched:
    """An input of a call under vmap. If it has the batch axis, that is its first."""

    def __init__(self, tensor: Tensor, axis: int | None, size: int) -> None:
        self.varies = axis is not None
        self.tensor = tensor if axis is None else tensor.movedim(axis, 0)
        self.size = size
        # Of one sample.
        self.rank = tensor.ndim - self.varies

    def full(self, rank: int = 0) -> Tensor:
        """With the batch axis, and with a sample's axes aligned at the end of `rank` axes."""
        tensor = self.tensor if self.varies else self.tensor.expand(self.size, *self.tensor.shape)
        return tensor[(slice(None), *[None] * (rank - self.rank))]

    def sample(self, number: int) -> Tensor:
        return self.tensor[number] if self.varies else self.tensor

    def axis(self, axis: int) -> int:
        """The place of a sample's axis behind the batch axis."""
        if not -self.rank <= axis < self.rank:
            raise IndexError(f"axis {axis} is out of range for an array of {self.rank} dimensions")
        return axis % self.rank + 1


def _reduce(call: ReduceCall, run: Run, x: Batched, where: Batched | None = None) -> Any:
    if where is not None and where.rank > x.rank:
        return None
    axes = [x.axis(a) for a in (range(x.rank) if call.axes is None else call.axes)]
    return run(x.full(), *([] if where is None else [where.full(x.rank)]), axis=axes)


def _vecdot(call: VecdotCall, run: Run, x: Batched, y: Batched, *where: Batched) -> Any:
    if where or call.settings["keepdims"]:
        return None
    moved = [Batched(t.full().movedim(t.axis(call.axis), -1), 0, t.size) for t in (x, y)]
    return run(*(t.full(max(x.rank, y.rank)) for t in moved), axis=-1)


def _matmul(call: MatmulCall, run: Run, a: Batched, b: Batched, bias: Batched | None = None) -> Any:
    # The axes that the result lacks because an operand is a vector, innermost first.
    absent = [axis for axis, t in ((-1, b), (-2, a)) if t.rank == 1]
    rank = max(a.rank, b.rank, 2)
    if b.rank == 0 or (bias is not None and bias.rank > rank - len(absent)):
        return None
    inputs = [a.full(rank), b.full(rank - 1)[..., None] if b.rank == 1 else b.full(rank)]
    if bias is not None:
        inputs.append(bias.full(rank - len(absent)))
        for axis in absent:
            inputs[2] = inputs[2].unsqueeze(axis)
    return run(*inputs).squeeze(tuple(absent))


def _attention(call: AttentionCall, run: Run, *inputs: Batched | None) -> Any:
    operands = [t.rank for t in inputs[:3] if t is not None]
    # The operands and the mask have the result's rank, and starts and lengths that of its batch.
    ranks = 4 * [max(operands)] + 2 * [max(operands) - 3]
    pairs = list(zip(inputs, ranks, strict=True))
    if min(operands) < 3 or any(t is not None and t.rank > rank for t, rank in pairs):
        return None
    return run(*(None if t is None else t.full(rank) for t, rank in pairs))


def _row_wise(call: RowWiseCall, run: Run, x: Batched, *weight: Batched) -> Any:
    if any(t.varies for t in weight):
        return None
    return run(x.full(), *(t.tensor for t in weight), axis=x.axis(call.axis))


def _scan(call: ScanCall, run: Run, x: Batched) -> Any:
    return run(x.full(), axis=x.axis(call.axis))


def _norm(call: NormCall, run: Run, x: Batched, *others: Batched | None) -> Any:
    varies = any(t.varies for t in others if t is not None)
    if call.name != "layer_norm" or call.size > x.rank or varies:
        return None
    return run(x.full(), *(None if t is None else t.tensor for t in others))


def _scatter(call: ScatterCall, run: Run, x: Batched, src: Batched, index: Batched) -> Any:
    if src.rank == 0 or index.rank == 0 or (index.varies and not call.elementwise):
        return None
    entries = index.full() if call.elementwise else index.tensor
    return run(x.full(), src.full(), entries, axis=x.axis(call.axis))


def _segments(call: SegmentCall, run: Run, src: Batched, offsets: Batched) -> Any:
    return None if offsets.varies else run(src.full(), offsets.tensor, axis=src.axis(call.axis))


_RULES: dict[type[Call], Callable[..., Any]] = {
    ReduceCall: _reduce,
    VecdotCall: _vecdot,
    MatmulCall: _matmul,
    AttentionCall: _attention,
    RowWiseCall: _row_wise,
    ScanCall: _scan,
    NormCall: _norm,
    ScatterCall: _scatter,
    SegmentCall: _segments,
}


def as_one_call(call: Call, run: Run, first: Batched, *others: Batched | None) -> Any:
    """The batch's result, or None if its samples need a call each."""
    rule = _RULES.get(type(call))
    return None if rule is None or first.rank == 0 else rule(call, run, first, *others)
