"""Turns a call under vmap into one call with a leading batch axis.

A result does not depend on its batch, so that call has the bits of each sample's own.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ._core import (
    AttentionCall,
    AverageCall,
    Call,
    GroupSoftmaxCall,
    MatmulCall,
    NormCall,
    ReduceCall,
    RowWiseCall,
    ScanCall,
    ScatterCall,
    SegmentCall,
    VecdotCall,
)

# Runs the call on arrays, with the settings that are given as keywords changed.
Run = Callable[..., Any]


def moved_axis(xp: Any, x: Any, source: int, target: int) -> Any:
    """Torch has `moveaxis` too, but no batching rule for it."""
    return x.movedim(source, target) if hasattr(x, "movedim") else xp.moveaxis(x, source, target)


def changed(call: Any, changes: dict[str, Any]) -> Any:
    """The call with some of its settings changed."""
    plan = getattr(call, "plan", None)
    kept = {} if plan is None else {"plan": plan}
    return type(call)(**call.settings | kept | changes) if changes else call


class Batched:
    """An input of a call under vmap. If it has the batch axis, that is its first.

    `xp` is torch or jax.numpy.
    """

    def __init__(self, xp: Any, array: Any, axis: int | None, size: int) -> None:
        self.xp, self.varies, self.size = xp, axis is not None, size
        self.array = array if axis is None else moved_axis(xp, array, axis, 0)
        # Of one sample.
        self.rank: int = array.ndim - self.varies

    def full(self, rank: int = 0) -> Any:
        """With the batch axis, and with a sample's axes aligned at the end of `rank` axes."""
        array = self.array
        if not self.varies:
            array = self.xp.broadcast_to(array, (self.size, *array.shape))
        return array[(slice(None), *[None] * (rank - self.rank))]

    def sample(self, number: int) -> Any:
        return self.array[number] if self.varies else self.array

    def axis(self, axis: int) -> int:
        """The place of a sample's axis behind the batch axis."""
        if not -self.rank <= axis < self.rank:
            raise IndexError(f"axis {axis} is out of range for an array of {self.rank} dimensions")
        return axis % self.rank + 1


def _reduce(call: ReduceCall | AverageCall, run: Run, x: Batched, *others: Batched) -> Any:
    if any(t.rank > x.rank for t in others):
        return None
    axes = [x.axis(a) for a in (range(x.rank) if call.axes is None else call.axes)]
    return run(x.full(), *(t.full(x.rank) for t in others), axis=axes)


def _vecdot(call: VecdotCall, run: Run, x: Batched, y: Batched, *where: Batched) -> Any:
    if where or call.settings["keepdims"]:
        return None
    moved = [
        Batched(t.xp, moved_axis(t.xp, t.full(), t.axis(call.axis), -1), 0, t.size) for t in (x, y)
    ]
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
            inputs[2] = inputs[2][(..., None, *[slice(None)] * (-1 - axis))]
    return run(*inputs).squeeze(tuple(absent))


def _attention(call: AttentionCall, run: Run, *inputs: Batched | None) -> Any:
    operands = [t.rank for t in inputs[:3] if t is not None]
    # The operands and the mask have the result's rank, and starts and lengths that of its batch.
    ranks = 4 * [max(operands)] + 2 * [max(operands) - 3]
    pairs = list(zip(inputs, ranks, strict=True))
    if min(operands) < 3 or any(t is not None and t.rank > rank for t, rank in pairs):
        return None
    return run(*(None if t is None else t.full(rank) for t, rank in pairs))


def _unbatched(inputs: Sequence[Batched | None]) -> list[Any] | None:
    if any(t is not None and t.varies for t in inputs):
        return None
    return [None if t is None else t.array for t in inputs]


def _norm(call: NormCall, run: Run, x: Batched, *others: Batched | None) -> Any:
    shared = _unbatched(others)
    if call.name != "layer_norm" or call.size > x.rank or shared is None:
        return None
    return run(x.full(), *shared)


def _scatter(call: ScatterCall, run: Run, x: Batched, src: Batched, *lists: Any) -> Any:
    if src.rank == 0 or (lists and lists[0] is not None and lists[0].rank == 0):
        return None
    shared = [lists[0].full()] if call.elementwise else _unbatched(lists)
    return None if shared is None else run(x.full(), src.full(), *shared, axis=x.axis(call.axis))


def _along_axis(call: Any, run: Run, src: Batched, *lists: Batched | None) -> Any:
    shared = _unbatched(lists)
    return None if shared is None else run(src.full(), *shared, axis=src.axis(call.axis))


_RULES: dict[type[Call], Callable[..., Any]] = {
    ReduceCall: _reduce,
    VecdotCall: _vecdot,
    MatmulCall: _matmul,
    AttentionCall: _attention,
    RowWiseCall: _along_axis,
    ScanCall: _along_axis,
    NormCall: _norm,
    ScatterCall: _scatter,
    SegmentCall: _along_axis,
    GroupSoftmaxCall: _along_axis,
    AverageCall: _reduce,
}


def as_one_call(call: Call, run: Run, first: Batched, *others: Batched | None) -> Any:
    """The batch's result, or None if its samples need a call each."""
    rule = _RULES.get(type(call))
    return None if rule is None or first.rank == 0 else rule(call, run, first, *others)
