"""The signatures and docstrings of the reductions that skip NaN. See `_reductions.py`."""

# mypy: disable-error-code="empty-body"

from typing import Any, TypeVar

from ._orders import Order
from ._reduction_calls import Axis, implemented

ArrayT = TypeVar("ArrayT")


@implemented
def nansum(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: ArrayT | None = None,
    order: Order = "tree",
    initial: complex | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The sum with NaN read as 0, in a fixed order."""


@implemented
def nanmean(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: ArrayT | None = None,
    order: Order = "tree",
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The fixed-order sum of all but NaN, divided by their count."""


@implemented
def nanprod(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    dtype: Any = None,
    out: ArrayT | None = None,
    order: Order = "tree",
    initial: complex | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The product of all but NaN, in a fixed order."""


@implemented
def nanmax(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    initial: complex | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The maximum of all but NaN, or NaN if there is nothing else."""


@implemented
def nanmin(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    initial: complex | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The minimum of all but NaN, or NaN if there is nothing else."""


@implemented
def nanargmax(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The position of the first maximum of all but NaN, or -1 if there is nothing else."""


@implemented
def nanargmin(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The position of the first minimum of all but NaN, or -1 if there is nothing else."""


@implemented
def nanvar(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    correction: float | None = None,
    ddof: float | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The variance of all but NaN, in one pass. The correction is 0 by default."""


@implemented
def nanstd(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    correction: float | None = None,
    ddof: float | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The standard deviation of all but NaN, in one pass. The correction is 0 by default."""
