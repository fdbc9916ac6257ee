"""Scans. docs/scans.md is their manual."""

from typing import Any, TypeVar

from ._core import SCANS, ScanCall
from ._dtypes import code_of
from ._dynamo import compilable
from ._libraries import invoke, library_of

ArrayT = TypeVar("ArrayT")


def run_scan(
    name: str,
    x: Any,
    axis: int | None = None,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: Any = None,
    explaining: bool = False,
) -> Any:
    if dim is not None:
        if axis is not None:
            raise TypeError(f"{name}() got both axis and dim")
        axis = dim
    library = library_of({"x": x})
    if axis is None:
        x, axis = library.as_array(x).reshape(-1), 0
    if dtype is not None:
        dtype = code_of(dtype)
    elif name in ("cumsum", "cumprod"):
        dtype = library.sum_dtype(x)
    call = ScanCall(SCANS.index(name), axis, dtype, explain=explaining)
    return invoke(call, {"the input": x}, out)


@compilable
def cumsum(
    x: ArrayT,
    axis: int | None = None,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The running sums. Element i has the bits of `sum(x[: i + 1])`.

    axis, or dim: the axis to scan. None scans all elements, into a vector.
    dtype: convert each input to this type first.
    out: an array of the result's shape and dtype, which may be x.
    """
    result: ArrayT = run_scan("cumsum", x, axis, dim=dim, dtype=dtype, out=out)
    return result


@compilable
def cumprod(
    x: ArrayT,
    axis: int | None = None,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The running products. Element i has the bits of `prod(x[: i + 1])`."""
    result: ArrayT = run_scan("cumprod", x, axis, dim=dim, dtype=dtype, out=out)
    return result


@compilable
def logcumsumexp(
    x: ArrayT,
    axis: int | None = None,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """The running logsumexp. Element i has the bits of `logsumexp(x[: i + 1])`."""
    result: ArrayT = run_scan("logcumsumexp", x, axis, dim=dim, dtype=dtype, out=out)
    return result


@compilable
def cummax(
    x: ArrayT, axis: int | None = None, *, dim: int | None = None, out: ArrayT | None = None
) -> ArrayT:
    """The running maxima. Element i has the bits of `amax(x[: i + 1])`."""
    result: ArrayT = run_scan("cummax", x, axis, dim=dim, out=out)
    return result


@compilable
def cummin(
    x: ArrayT, axis: int | None = None, *, dim: int | None = None, out: ArrayT | None = None
) -> ArrayT:
    """The running minima. Element i has the bits of `amin(x[: i + 1])`."""
    result: ArrayT = run_scan("cummin", x, axis, dim=dim, out=out)
    return result
