"""NumPy arrays and scalars."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._dtypes import Dims, code_of, numpy_dtype


def _borrow(x: Any) -> _core.Array:
    if type(x) is not np.ndarray:
        if isinstance(x, np.ma.MaskedArray):
            raise TypeError("a masked array's mask would be ignored; pass x.filled(...) instead")
        x = np.asarray(x)
    code = code_of(x.dtype)
    return _core.from_buffer(x if x.dtype.isnative else x.astype(numpy_dtype(code)), code)


def _borrow_out(out: Any) -> _core.Array | None:
    if out is None:
        return None
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if not out.dtype.isnative:
        raise TypeError(f"out has the dtype {out.dtype}, which is not in native byte order")
    return _borrow(out)


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    return _core.from_buffer(np.empty(shape, numpy_dtype(dtype)), dtype)


def invoke(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Any], out: Any
) -> Any:
    result = function(*settings, *map(_borrow, arrays.values()), _borrow_out(out), _empty, 0, False)
    return getattr(result, "owner", result) if out is None else out


def reduce(
    reduction: int,
    x: Any,
    axis: Any,
    keepdims: bool,
    dtype: int | None,
    out: Any,
    inner_tree: bool,
    explain: bool,
) -> Any:
    target = _borrow_out(out)
    result = _core.reduce(
        reduction, _borrow(x), axis, keepdims, dtype, target, inner_tree, explain, _empty, 0, False
    )
    return result if explain else result.owner if out is None else out
