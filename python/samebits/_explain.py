"""Plans as text."""

from collections.abc import Callable
from typing import Any

from ._attention import run_attention
from ._core import REDUCTIONS, ROW_WISE_OPERATIONS, SCANS
from ._matmul import run_matmul
from ._reduction_calls import ALIASES, define
from ._row_wise import row_wise
from ._scans import run_scan
from ._vecdot import run_vecdot


def _explain_row_wise(name: str, x: Any, axis: Any = None, **keywords: Any) -> Any:
    if name == "rms_norm" and hasattr(axis, "shape"):  # its second argument is the weight
        axis, keywords = None, {"weight": axis, **keywords}
    return row_wise(name, x, -1 if axis is None else axis, explaining=True, **keywords)


def explain(op: str | Callable[..., Any], x: Any, *arguments: Any, **keywords: Any) -> str:
    """Describe what `op(x, *arguments, **keywords)` would run: merged axes, kernels and scratch."""
    name = op if isinstance(op, str) else getattr(op, "__name__", None)
    if name in REDUCTIONS or name in ALIASES:
        return str(define(name, explaining=True)(x, *arguments, **keywords))
    if name in ROW_WISE_OPERATIONS:
        return str(_explain_row_wise(name, x, *arguments, **keywords))
    if name in SCANS:
        return str(run_scan(name, x, *arguments, explaining=True, **keywords))
    if name == "vecdot":
        return str(run_vecdot(x, *arguments, explaining=True, **keywords))
    if name == "matmul":
        return str(run_matmul(x, *arguments, explaining=True, **keywords))
    if name == "attention":
        return str(run_attention(x, *arguments, explaining=True, **keywords))
    names = ", ".join((*REDUCTIONS, *ROW_WISE_OPERATIONS, *SCANS, "vecdot", "matmul", "attention"))
    raise ValueError(f"explain takes one of {names} first, then the array")
