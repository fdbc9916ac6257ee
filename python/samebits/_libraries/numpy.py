"""NumPy arrays and scalars."""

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


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    return _core.from_buffer(np.empty(shape, numpy_dtype(dtype)), dtype)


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
    target = None
    if out is not None:
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        if not out.dtype.isnative:
            raise TypeError(f"out has the dtype {out.dtype}, which is not in native byte order")
        target = _borrow(out)
    result = _core.reduce(
        reduction, _borrow(x), axis, keepdims, dtype, target, inner_tree, explain, _empty, 0, False
    )
    return result if explain else result.owner if out is None else out
