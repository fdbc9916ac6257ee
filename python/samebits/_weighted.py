"""NumPy's weighted reductions: `average` and `bincount`."""

import operator
from collections.abc import Sequence
from typing import Any, TypeVar, cast

from . import _reductions
from ._core import AverageCall, DTypeError
from ._dtypes import CODES, code_of
from ._dynamo import compilable
from ._groups import index_reduce
from ._libraries import common_dtype, invoke, library_of
from ._orders import Order
from ._reduction_calls import Axis

ArrayT = TypeVar("ArrayT")


def _is_integral(code: int) -> bool:
    return code <= CODES["uint64"]


def _aligned(weights: Any, shape: Sequence[int], axis: Axis) -> Any:
    """As in NumPy, weights that do not broadcast have just the reduced axes, in the order named."""
    rank = len(shape)
    named = [] if axis is None else axis if isinstance(axis, Sequence) else [axis]
    is_permuted = len(named) == rank and any(
        n not in (1, m) for n, m in zip(weights.shape, shape, strict=False)
    )
    if weights.ndim == 0 or (weights.ndim == rank and not is_permuted):
        return weights
    if any(not -rank <= operator.index(a) < rank for a in named):
        raise IndexError(f"axis {axis} is out of range for an array of {rank} dimensions")
    axes = [a % rank for a in named]
    if list(weights.shape) != [shape[a] for a in axes] or len(set(axes)) < len(axes):
        raise ValueError(
            f"weights has the shape {tuple(weights.shape)}, which is neither that of x, "
            f"{tuple(shape)}, nor that of x along axis={axis}"
        )
    for place, wanted in enumerate(sorted(axes)):
        other = axes.index(wanted)
        weights, axes[other], axes[place] = weights.swapaxes(place, other), axes[place], wanted
    return weights[tuple(slice(None) if a in axes else None for a in range(rank))]


@compilable
def average(
    x: ArrayT,
    axis: Axis = None,
    weights: ArrayT | None = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """sum(x * weights) / sum(weights), in one pass. Without weights it is `mean`.

    weights: real, with x's rank and broadcasting to it, or with x's extents along `axis`.
    The result has the dtype of x * weights, or float64 for integers. The rest is as for `sum`.
    """
    if weights is None:
        return _reductions.mean(x, axis, keepdims=keepdims, out=out, dim=dim, keepdim=keepdim)
    if dim is not None:
        if axis is not None:
            raise TypeError("average() got both axis and dim")
        axis = dim
    library = library_of({"x": x, "weights": weights})
    values, factors = library.as_array(x), library.as_array(weights)
    dtype = common_dtype(library, values, factors)
    dtype = CODES["float64"] if _is_integral(dtype) else dtype
    call = AverageCall(axis, bool(keepdims or keepdim), dtype)
    arrays = {"x": values, "weights": _aligned(factors, values.shape, axis)}
    return cast(ArrayT, invoke(call, arrays, out))


@compilable
def bincount(
    index: ArrayT,
    weights: ArrayT | None = None,
    minlength: int = 0,
    *,
    length: int | None = None,
    order: Order = "tree",
) -> ArrayT:
    """Bin i is `sum(weights[index == i])`, or without weights the count of such entries.

    minlength: the least number of bins. The call waits for the largest entry, to count the bins.
    length: the exact number of bins, which a traced call needs. A larger entry is an error.
    """
    library = library_of({"the index": index} | ({} if weights is None else {"weights": weights}))
    entries = library.as_array(index)
    if entries.ndim != 1:
        raise ValueError(f"the index must have one dimension, not the shape {tuple(entries.shape)}")
    if isinstance(index, list | tuple) and not index:
        entries = entries.astype(int)
    if not _is_integral(code_of(entries.dtype)):
        raise DTypeError(f"the index must be of an integer dtype, not {entries.dtype}")
    if code_of(entries.dtype) == CODES["bool"]:
        entries = _reductions.sum(entries, ())
    if operator.index(minlength) < 0 or (length is not None and operator.index(length) < minlength):
        raise ValueError(f"minlength={minlength} must be from 0 up to any length={length}")
    if length is None and library.is_traced(entries):
        raise TypeError("a traced bincount needs length, the number of bins")
    if length is None:
        length = max(minlength, _reductions.amax(entries).item() + 1 if len(entries) else 0)
    if length >= 2**32:
        raise ValueError(f"{length} bins are past the limit of 2^32 - 1")
    if weights is None:
        sources = library.repeated(1, len(entries), None, entries)
    else:
        sources = library.as_array(weights)
        if sources.shape != entries.shape:
            raise ValueError(f"weights has the shape {tuple(sources.shape)}, not ({len(entries)},)")
        if _is_integral(code_of(sources.dtype)):
            sources = _reductions.sum(sources, ())  # which widens them as a sum does
    zeros = library.repeated(0, length, sources.dtype, entries)
    return cast(ArrayT, index_reduce(zeros, 0, entries, sources, "sum", order=order))
