"""Row-wise operations: each reduces a row, then uses the result to write every element of it."""

from typing import Any, TypeVar

from ._core import ROW_WISE_OPERATIONS, RowWiseCall
from ._dtypes import code_of
from ._dynamo import compilable
from ._libraries import invoke
from ._orders import Order, order_code

ArrayT = TypeVar("ArrayT")
_CODES = {name: code for code, name in enumerate(ROW_WISE_OPERATIONS)}


def row_wise(
    name: str,
    x: Any,
    axis: int = -1,
    dim: int | None = None,
    dtype: Any = None,
    out: Any = None,
    weight: Any = None,
    eps: float = 0.0,
    order: Order = "tree",
    explaining: bool = False,
) -> Any:
    if dim is not None:
        if axis != -1:
            raise TypeError(f"{name}() got both axis and dim")
        axis = dim
    dtype = None if dtype is None else code_of(dtype)
    call = RowWiseCall(_CODES[name], axis, dtype, float(eps), order_code(order), explaining)
    arrays = {"the input": x} if weight is None else {"the input": x, "weight": weight}
    return invoke(call, arrays, out)


@compilable
def softmax(
    x: ArrayT,
    axis: int = -1,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
    order: Order = "tree",
) -> ArrayT:
    """exp(x) over its sum along `axis`. `dtype` converts x first, and `out` may be x.

    With `order="exact"`, a masked position changes nothing wherever it lies.
    """
    result: ArrayT = row_wise("softmax", x, axis, dim, dtype, out, order=order)
    return result


@compilable
def log_softmax(
    x: ArrayT,
    axis: int = -1,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
    order: Order = "tree",
) -> ArrayT:
    """x less its logsumexp along `axis`. `dtype` converts x first, and `out` may be x.

    With `order="exact"`, a masked position changes nothing wherever it lies.
    """
    result: ArrayT = row_wise("log_softmax", x, axis, dim, dtype, out, order=order)
    return result


@compilable
def rms_norm(
    x: ArrayT,
    weight: ArrayT | None = None,
    *,
    eps: float = 1e-6,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """x / sqrt(mean(x**2) + eps) * weight, over the last axis. `out` may be x."""
    if eps < 0:
        raise ValueError("eps must not be negative")
    result: ArrayT = row_wise("rms_norm", x, -1, dtype=dtype, out=out, weight=weight, eps=eps)
    return result
