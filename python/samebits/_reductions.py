"""The public reductions, which share one signature."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar

from ._core import REDUCTIONS
from ._dtypes import code_of
from ._libraries import LIBRARIES

ArrayT = TypeVar("ArrayT")
Axis = int | Sequence[int] | None
Order = Literal["tree", "inner_tree"]


class Reduction(Protocol):
    def __call__(
        self,
        x: ArrayT,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: ArrayT | None = None,
        order: Order = "tree",
        dim: Axis = None,
        keepdim: bool = False,
    ) -> ArrayT: ...


_ARGUMENTS = """

    x: a NumPy, torch, CuPy or JAX array. The result is the same kind, on the same device.
    axis, or dim: one axis, several, or None for all.
    keepdims, or keepdim: keep the reduced axes, with extent 1.
    dtype: convert each input to this type first.
    out: an array of the result's shape and dtype that shares no memory with x.
    order: "tree", or "inner_tree" for the bits of PyTorch's PYTORCH_SUM_INNER_TREE=1.
    """


def _define(name: str, summary: str = "", *, explaining: bool = False) -> Reduction:
    code = REDUCTIONS.index(name)

    def reduction(
        x: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Any = None,
        order: Order = "tree",
        dim: Axis = None,
        keepdim: bool = False,
    ) -> Any:
        if dim is not None:
            if axis is not None:
                raise TypeError(f"{name}() got both axis and dim")
            axis = dim
        inner_tree = order != "tree"
        if inner_tree and order != "inner_tree":
            raise ValueError(f"order must be 'tree' or 'inner_tree', not {order!r}")
        library = LIBRARIES[type(x)]
        if library is None:
            raise TypeError(f"expected a NumPy, torch, CuPy or JAX array, not {type(x).__name__}")
        if out is not None and LIBRARIES[type(out)] is not library:
            raise TypeError(f"out is a {type(out).__name__}, not an array of the input's library")
        if dtype is not None:
            dtype = code_of(dtype)
        keep = bool(keepdims or keepdim)
        return library.reduce(code, x, axis, keep, dtype, out, inner_tree, explaining)

    reduction.__name__ = reduction.__qualname__ = name
    reduction.__doc__ = summary + _ARGUMENTS
    return reduction


sum = _define("sum", "The sum, in a fixed order.")
nansum = _define("nansum", "The sum with NaN read as 0, in a fixed order.")
mean = _define(
    "mean",
    "The fixed-order sum divided by the count.\n\n    "
    "Integers give float64. Their sum wraps at 64 bits unless dtype=float64 converts them first.",
)
nanmean = _define("nanmean", "The fixed-order sum of all but NaN, divided by their count.")
prod = _define("prod", "The product, in a fixed order.")


def explain(op: str | Reduction, x: Any, axis: Axis = None, **arguments: Any) -> str:
    """Describe what `op(x, axis, **arguments)` would run: merged axes, kernels and scratch."""
    name = op if isinstance(op, str) else getattr(op, "__name__", None)
    if name not in REDUCTIONS:
        raise ValueError(f"explain takes one of {', '.join(REDUCTIONS)} first, then the array")
    return str(_define(name, explaining=True)(x, axis, **arguments))
