"""Reductions of an axis that is cut into shards."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from . import _core
from ._core import DTYPES, ORDERS, REDUCTIONS
from ._dtypes import CODES, code_of
from ._libraries import LIBRARIES, device_name, invoke, on_device
from ._orders import EXACT, Order, order_code
from ._reduction_calls import ALIASES, WIDENING, parameter_for

FORMAT_VERSION = 2
# It adds the order. Only exact parts use it, so that an older release reads all that it can.
EXACT_FORMAT_VERSION = 3


class Partial:
    """The states of the subtrees that cover some shards. `partial` and `merge` make one."""

    def __init__(self, part: _core.Part, states: Any) -> None:
        self._part, self._states = part, states

    @property
    def spans(self) -> list[tuple[int, int]]:
        """The ranges of positions that it holds. An exact part has one, from 0 to its count."""
        return self._part.spans

    @property
    def nbytes(self) -> int:
        return self._part.bytes

    def result(self) -> Any:
        """What the unsharded call gives. The shards must start at 0 and leave no gap."""
        return invoke(_core.FinishCall(self._part), {"the part": self._states})

    def moved(self, move: Callable[[Any], Any]) -> "Partial":
        """The part on another device or in another library. `move` takes an array of bytes."""
        return Partial(self._part, move(self._states))

    def __repr__(self) -> str:
        if self._part.order == EXACT:
            return (
                f"<Partial exact {self._part.name} of {sum(end for _, end in self.spans)} inputs>"
            )
        return f"<Partial {self._part.name} of the positions {self.spans}>"

    def __getstate__(self) -> dict[str, Any]:
        part = self._part
        exact = {"version": EXACT_FORMAT_VERSION, "order": ORDERS[part.order]}
        return {
            **(exact if part.order == EXACT else {"version": FORMAT_VERSION}),
            "op": part.name,
            "input": DTYPES[part.input],
            "dtype": None if part.dtype is None else DTYPES[part.dtype],
            "parameter": part.parameter,
            "keepdims": part.keepdims,
            "axis": part.axis,
            "shape": part.shape,
            "spans": part.spans,
            "states": self._states,
            "device": device_name(self._states),
        }

    def __setstate__(self, stored: dict[str, Any]) -> None:
        if stored["version"] not in (1, FORMAT_VERSION, EXACT_FORMAT_VERSION):
            raise ValueError(
                f"this release cannot read a part of format version {stored['version']}"
            )
        dtype = None if stored["dtype"] is None else CODES[stored["dtype"]]
        rest = [stored[key] for key in ("parameter", "keepdims", "axis", "shape", "spans")]
        rest.append(order_code(stored["order"] if stored["version"] > FORMAT_VERSION else "tree"))
        self._part = _core.Part(
            REDUCTIONS.index(stored["op"]), CODES[stored["input"]], dtype, *rest
        )
        self._states = on_device(stored["states"], stored.get("device"))
        if stored["version"] == 1 and _held_narrow_sums(stored):
            self._states = invoke(_core.WidenSumsCall(self._part), {"the part": self._states})


def _held_narrow_sums(stored: dict[str, Any]) -> bool:
    """Whether format 1 held 64-bit sums where format 2 holds 128 bits."""
    wide_integers = stored["input"] in ("int32", "int64", "uint32", "uint64")
    return stored["op"] in ("mean", "nanmean") and wide_integers and stored["dtype"] is None


Partial.__module__ = "samebits"  # the name in a pickle


def partial(
    op: str,
    shard: Any,
    axis: int = 0,
    offset: int = 0,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    correction: float | None = None,
    ddof: float | None = None,
    ord: float | None = None,
    order: Order = "tree",
    peak: Any = None,
    dim: int | None = None,
    keepdim: bool = False,
) -> Partial:
    """Reduces a shard that holds the positions from `offset` on along `axis`, as far as it can.

    `op` names any dense reduction, and the keywords are that reduction's. With `order="exact"`
    the offset plays no part, and logsumexp needs `peak`, the maximum over all shards.
    """
    op = ALIASES.get(op, op)
    if op not in REDUCTIONS:
        raise ValueError(f"op must be one of {', '.join(REDUCTIONS)}, not {op!r}")
    if dim is not None and axis != 0:
        raise TypeError("partial() got both axis and dim")
    if not 0 <= operator.index(offset) <= 2**48:
        raise ValueError(f"offset must be from 0 to 2^48, not {offset}")
    library = LIBRARIES[type(shard)]
    if dtype is not None:
        dtype = code_of(dtype)
    elif library is not None and op in WIDENING:
        dtype = library.sum_dtype(shard)
    call = _core.PartialCall(
        REDUCTIONS.index(op),
        axis if dim is None else dim,
        offset,
        keepdims=bool(keepdims or keepdim),
        dtype=dtype,
        parameter=parameter_for(op, correction, ord, ddof),
        order=order_code(order),
    )
    arrays = {"the shard": shard} if peak is None else {"the shard": shard, "peak": peak}
    return Partial(*invoke(call, arrays))


def merge(parts: Iterable[Partial]) -> Partial:
    """One part for all of `parts`, in any order. A gap may wait for a later merge."""
    parts = list(parts)
    if not parts:
        raise ValueError("there are no parts to merge")
    for part in parts:
        if not isinstance(part, Partial):
            raise TypeError(
                f"merge takes what partial and merge return, not a {type(part).__name__}"
            )
    states = {f"part {i}": part._states for i, part in enumerate(parts)}
    return Partial(*invoke(_core.MergeCall([part._part for part in parts]), states))
