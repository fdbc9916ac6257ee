"""The signatures and docstrings of the public reductions. `implemented` gives each its code."""

# mypy: disable-error-code="empty-body"

from typing import Any, TypeVar

from ._orders import Order
from ._reduction_calls import Axis, implemented

ArrayT = TypeVar("ArrayT")


@implemented
def sum(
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
    """The sum, in a fixed order."""


@implemented
def mean(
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
    """The fixed-order sum divided by the count. Integers give float64, from their exact sum."""


@implemented
def prod(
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
    """The product, in a fixed order."""


@implemented
def amax(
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
    """The maximum. NaN propagates, and +0.0 ranks above -0.0."""


@implemented
def amin(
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
    """The minimum. NaN propagates, and -0.0 ranks below +0.0."""


@implemented
def max(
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
    """The same as `amax`. As in NumPy, it gives no position."""


@implemented
def min(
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
    """The same as `amin`. As in NumPy, it gives no position."""


@implemented
def aminmax(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: tuple[ArrayT, ArrayT] | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> tuple[ArrayT, ArrayT]:
    """(amin, amax), in one pass."""


@implemented
def argmax(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The position of the first NaN, or else of the first maximum."""


@implemented
def argmin(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The position of the first NaN, or else of the first minimum."""


@implemented
def max_with_index(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: tuple[ArrayT, ArrayT] | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> tuple[ArrayT, ArrayT]:
    """The element at argmax, and argmax."""


@implemented
def min_with_index(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: tuple[ArrayT, ArrayT] | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> tuple[ArrayT, ArrayT]:
    """The element at argmin, and argmin."""


@implemented
def any(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """Whether an element is not zero."""


@implemented
def all(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """Whether no element is zero."""


@implemented
def count_nonzero(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The count of elements that are not zero."""


@implemented
def bitwise_and(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The bits that are set in every element."""


@implemented
def bitwise_or(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The bits that are set in some element."""


@implemented
def bitwise_xor(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The bits that are set in an odd count of elements."""


@implemented
def var(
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
    """The variance, in one pass. As in NumPy and unlike torch, the correction is 0 by default."""


@implemented
def std(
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
    """The standard deviation, in one pass. The correction is 0 by default, as in NumPy."""


@implemented
def var_mean(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    correction: float | None = None,
    ddof: float | None = None,
    dtype: Any = None,
    out: tuple[ArrayT, ArrayT] | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> tuple[ArrayT, ArrayT]:
    """(var, mean), in one pass. The correction is 0 by default, as in NumPy."""


@implemented
def std_mean(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    correction: float | None = None,
    ddof: float | None = None,
    dtype: Any = None,
    out: tuple[ArrayT, ArrayT] | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> tuple[ArrayT, ArrayT]:
    """(std, mean), in one pass. The correction is 0 by default, as in NumPy."""


@implemented
def vector_norm(
    x: ArrayT,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    ord: float = 2,
    dtype: Any = None,
    out: ArrayT | None = None,
    where: ArrayT | None = None,
    dim: Axis = None,
    keepdim: bool = False,
) -> ArrayT:
    """The norm of order `ord`."""


@implemented
def logsumexp(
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
    """log(sum(exp(x))), in one pass and without overflow."""
