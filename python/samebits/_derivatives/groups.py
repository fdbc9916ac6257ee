"""The gradients of grouped calls. Segments are treated as the slots of a scatter."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from .._batching import moved_axis
from .._core import (
    GROUP_REDUCTIONS,
    GroupCall,
    GroupSoftmaxCall,
    IndexCheck,
    ScatterCall,
    SegmentCall,
    VecdotCall,
)
from .._orders import TREE
from .operations import Operations
from .reductions import Inputs, Reduced

Named = dict[str, Any]

# The weights' gradient gathers about this many elements at a time.
_CHUNK = 2**22


class Groups:
    """An index, which sends each entry to a slot. `inside` is False for entries that have none."""

    def __init__(
        self,
        ops: Operations,
        axis: int,
        index: Any,
        *,
        elementwise: bool = False,
        plan: Any = None,
        inside: Any = None,
    ) -> None:
        self.ops, self.axis, self.index = ops, axis, index
        self.elementwise, self.plan, self.inside = elementwise, plan, inside

    def spread(self, slots: Any) -> Any:
        """For each entry, the value at its slot."""
        return self.ops.take(slots, self.axis, self.index, self.elementwise)

    def fold(
        self, name: str, arrays: Sequence[Any], parameter: float = 0, optional: Named | None = None
    ) -> Any:
        """Reduces the second array into the first. The forward call has checked the index."""
        settings = (IndexCheck.DEFERRED, self.elementwise, True, self.plan, TREE, parameter)
        call = ScatterCall(GROUP_REDUCTIONS.index(name), self.axis, *settings)
        named = {"x": arrays[0], "src": arrays[1]}
        if optional or self.plan is None:
            named |= {"the index": None if self.plan else self.index, **(optional or {})}
        return self.ops.invoke(call, named)

    def along(self, vector: Any, rank: int) -> Any:
        return vector.reshape([vector.shape[0] if a == self.axis else 1 for a in range(rank)])

    def counts(self, x: Any) -> Any:
        """The entries of each slot, in a shape that broadcasts to that of x."""
        ops, like = self.ops, self.ops.positions(1, x)
        ones = ops.filled(self.index.shape, 1, like)
        if self.elementwise:
            return self.fold("sum", [ops.filled(x.shape, 0, like), ones])
        zeros = ops.filled([x.shape[self.axis]], 0, like)
        return self.fold("sum", [self.along(zeros, x.ndim), self.along(ones, x.ndim)])

    def selected(self, entries: Any) -> Any:
        if self.inside is None:
            return entries
        inside = self.inside if entries.ndim == 1 else self.along(self.inside, entries.ndim)
        return self.ops.xp.where(inside, entries, 0)

    def with_edges(self, slots: Any) -> Any:
        """Adds the slots of what lies before and after all segments."""
        return self.ops.padded(slots, [(int(a == self.axis),) * 2 for a in range(slots.ndim)])


def _segments(ops: Operations, axis: int, offsets: Any, entries: int) -> Groups:
    positions = ops.positions(entries, offsets)
    bounds = ops.xp.ravel(ops.cast(offsets, positions.dtype))  # which torch wants contiguous
    index = ops.xp.searchsorted(bounds, positions, side="right")
    return Groups(ops, axis, index, inside=(index > 0) & (index < offsets.shape[0]))


def _of_weights(groups: Groups, share: Any, src: Any, gather: Any) -> Any:
    ops, count = groups.ops, groups.index.shape[0]
    columns = math.prod(n for a, n in enumerate(src.shape) if a != groups.axis)
    step, chunks = max(_CHUNK // max(columns, 1), 1), []
    for first in range(0, count, step):
        rows = (
            moved_axis(
                ops.xp, ops.take(t, groups.axis, index[first : first + step]), groups.axis, 0
            )
            for t, index in ((share, groups.index), (src, gather))
        )
        x, y = (t.reshape(t.shape[0], columns) for t in rows)
        chunks.append(ops.invoke(VecdotCall(-1), {"x": x, "y": y}))
    return groups.selected(ops.xp.concat(chunks))


def _of_linear(
    groups: Groups, name: str, with_old: bool, wanted: Collection[str], grad: Any, arrays: Named
) -> Named:
    ops, src, gather, weights = groups.ops, arrays["src"], arrays["gather"], arrays["weights"]
    share = for_x = grad
    if name == "mean" or not with_old:
        counts = groups.counts(grad)
        if name == "mean":
            inputs = ops.xp.where(counts == 0, 1, counts + with_old)
            share = ops.cast(ops.divide(ops.widened(grad), inputs), grad.dtype)
        for_x = share if with_old else ops.xp.where(counts == 0, grad, 0)
    found = {"x": for_x}
    if gather is None and weights is None:
        return found | {"src": groups.spread(share)}
    if gather is None:
        gather = ops.positions(groups.index.shape[0], src)
    if "src" in wanted:
        # The same call with its two indices swapped, so that no row is stored for an entry.
        factors = None if weights is None else groups.selected(weights)
        found["src"] = Groups(ops, groups.axis, gather).fold(
            "sum",
            [ops.filled(src.shape, 0, src), share],
            optional={"gather": groups.index, "weights": factors},
        )
    if "weights" in wanted:
        found["weights"] = _of_weights(groups, share, src, gather)
    return found


def _of_others(
    groups: Groups, call: GroupCall, with_old: bool, grad: Any, results: Any, arrays: Named
) -> Named:
    ops, xp = groups.ops, groups.ops.xp
    x, src, gather = arrays["x"], arrays["src"], arrays["gather"]
    rows = src if gather is None else ops.take(src, groups.axis, gather)
    if call.finds_positions:
        own = groups.along(ops.positions(rows.shape[groups.axis], rows), rows.ndim)
        for_x = xp.where(results[1] < 0, grad, 0)
        for_rows = xp.where(groups.spread(results[1]) == own, groups.spread(grad), 0)
    else:
        is_reached = xp.broadcast_to(groups.counts(x) > 0, x.shape)
        is_inside = xp.ones_like(rows, dtype=xp.bool)
        if groups.inside is not None:
            is_inside = is_inside & groups.along(groups.inside, rows.ndim)
        parts = [
            Inputs(ops.widened(x), is_reached & with_old, lambda slots: slots),
            Inputs(ops.widened(rows), is_inside, groups.spread),
        ]
        reduced = Reduced(ops, parts, groups.fold, call.parameter)
        for_x, for_rows = reduced.gradients(call.name, ops.widened(grad), ops.widened(results[0]))
        for_x = xp.where(is_reached, ops.cast(for_x, x.dtype), grad)
    if gather is not None:
        zeros = ops.filled(src.shape, 0, for_rows)
        for_rows = Groups(ops, groups.axis, gather).fold("sum", [zeros, for_rows])
    return {"x": for_x, "src": ops.cast(for_rows, src.dtype)}


def _of_groups(
    groups: Groups,
    call: GroupCall,
    with_old: bool,
    wanted: Collection[str],
    grad: Any,
    results: Any,
    arrays: Named,
) -> Named:
    if 0 in groups.index.shape:
        given = {name: arrays[name] for name in ("src", "weights") if arrays[name] is not None}
        return {"x": grad} | {name: groups.ops.xp.zeros_like(t) for name, t in given.items()}
    if call.name in ("sum", "mean"):
        return _of_linear(groups, call.name, with_old, wanted, grad, arrays)
    return _of_others(groups, call, with_old, grad, results, arrays)


def of_scatter(
    ops: Operations,
    call: ScatterCall,
    wanted: Collection[str],
    grad: Any,
    results: Sequence[Any],
    arrays: Named,
) -> Named:
    """`arrays` has the index, also if the call has a plan."""
    shapes = {name: arrays[name].shape for name in ("x", "src")}
    x, src, index, grad, *results = map(
        ops.xp.atleast_1d, (arrays["x"], arrays["src"], arrays["the index"], grad, *results)
    )
    groups = Groups(ops, call.axis % x.ndim, index, elementwise=call.elementwise, plan=call.plan)
    used = src[tuple(map(slice, index.shape))] if call.elementwise else src
    named = {"gather": None, "weights": None} | arrays | {"x": x, "src": used}
    found = _of_groups(groups, call, call.include_self, wanted, grad, results, named)
    if call.elementwise:
        unused = [(0, n - m) for n, m in zip(src.shape, used.shape, strict=True)]
        found["src"] = ops.padded(found["src"], unused)
    return {name: t.reshape(shapes.get(name, t.shape)) for name, t in found.items()}


def of_segments(
    ops: Operations,
    call: SegmentCall,
    wanted: Collection[str],
    grad: Any,
    results: Sequence[Any],
    arrays: Named,
) -> Named:
    src, gather = arrays["src"], arrays.get("gather")
    axis = call.axis % src.ndim
    entries = src.shape[axis] if gather is None else gather.shape[0]
    groups = _segments(ops, axis, arrays["offsets"], entries)
    grad, *results = map(groups.with_edges, (grad, *results))
    named = {"gather": None, "weights": None, "x": ops.xp.zeros_like(grad)} | arrays
    return _of_groups(groups, call, False, wanted, grad, results, named)


def of_softmax(ops: Operations, call: GroupSoftmaxCall, grad: Any, y: Any, index: Any) -> Any:
    """From the result. `index` is that of a plan too, or the offsets of segments."""
    axis, size = call.axis % y.ndim, call.settings["size"]
    if size is None:
        groups, size = _segments(ops, axis, index, y.shape[axis]), index.shape[0] + 1
    else:
        groups = Groups(ops, axis, index, plan=call.plan)
    upstream, values = ops.widened(grad), ops.widened(y)
    zeros = ops.filled([size if a == axis else n for a, n in enumerate(y.shape)], 0, values)
    if call.settings["log"]:
        total = groups.spread(groups.fold("sum", [zeros, upstream]))
        gradient = upstream - ops.xp.exp(values) * total
    else:
        gradient = (
            upstream - groups.spread(groups.fold("sum", [zeros, upstream * values]))
        ) * values
    return ops.cast(groups.selected(gradient), y.dtype)
