"""The dot product of vectors that lie along an axis."""

from typing import Any, TypeVar

from ._core import VecdotCall
from ._dtypes import code_of
from ._dynamo import compilable
from ._libraries import check_out, common_dtype, library_of
from ._orders import Order, order_code

ArrayT = TypeVar("ArrayT")


def run_vecdot(
    x: Any,
    y: Any,
    axis: int = -1,
    *,
    dim: int | None = None,
    keepdims: bool = False,
    keepdim: bool = False,
    dtype: Any = None,
    out: Any = None,
    order: Order = "tree",
    where: Any = None,
    explaining: bool = False,
) -> Any:
    if dim is not None:
        if axis != -1:
            raise TypeError("vecdot() got both axis and dim")
        axis = dim
    arrays = {"x": x, "y": y} if where is None else {"x": x, "y": y, "where": where}
    library = library_of(arrays)
    x, y = arrays["x"], arrays["y"] = library.as_array(x), library.as_array(y)
    if dtype is not None:
        dtype = code_of(dtype)
    elif code_of(x.dtype) != code_of(y.dtype):
        dtype = common_dtype(library, x, y)
    if out is not None:
        check_out(out, "x", x, pair=False)
    call = VecdotCall(axis, bool(keepdims or keepdim), dtype, order_code(order), explaining)
    return library.invoke(call, arrays, out)


@compilable
def vecdot(
    x: ArrayT,
    y: ArrayT,
    axis: int = -1,
    *,
    dim: int | None = None,
    keepdims: bool = False,
    keepdim: bool = False,
    dtype: Any = None,
    out: ArrayT | None = None,
    order: Order = "tree",
    where: ArrayT | None = None,
) -> ArrayT:
    """The sum of conj(x) * y along `axis`, in a fixed order and without storing the products.

    axis, or dim: an axis of each operand, of the same extent. The other axes broadcast.
    dtype: convert both operands to this type first. By default it is their library's for x * y.
    where: a bool array that selects products. It broadcasts to the shape of all the products.
    The other arguments are those of `sum`.
    """
    result: ArrayT = run_vecdot(
        x,
        y,
        axis,
        dim=dim,
        keepdims=keepdims,
        keepdim=keepdim,
        dtype=dtype,
        out=out,
        order=order,
        where=where,
    )
    return result
