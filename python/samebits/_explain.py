"""Plans as text."""

from collections.abc import Callable
from typing import Any

from ._core import REDUCTIONS, ROW_WISE_OPERATIONS
from ._reductions import Axis, define
from ._row_wise import row_wise


def explain(op: str | Callable[..., Any], x: Any, axis: Axis = None, **arguments: Any) -> str:
    """Describe what `op(x, axis, **arguments)` would run: merged axes, kernels and scratch."""
    name = op if isinstance(op, str) else getattr(op, "__name__", None)
    if name == "rms_norm" and hasattr(axis, "shape"):
        axis, arguments = None, {"weight": axis, **arguments}
    if name in ROW_WISE_OPERATIONS:
        along: Any = -1 if axis is None else axis
        return str(row_wise(name, x, along, explaining=True, **arguments))
    if name not in REDUCTIONS:
        names = ", ".join(REDUCTIONS + ROW_WISE_OPERATIONS)
        raise ValueError(f"explain takes one of {names} first, then the array")
    return str(define(name, explaining=True)(x, axis, **arguments))
