"""NumPy arrays and scalars."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from .._dtypes import Dims, code_of, numpy_dtype
from . import each, owner

# All but bfloat16, which NumPy may not have.
_DTYPES = tuple(None if name == "bfloat16" else np.dtype(name) for name in _core.DTYPES)
_NATIVE = {dtype: code for code, dtype in enumerate(_DTYPES) if dtype is not None}


def _borrow(x: Any) -> _core.Array:
    if type(x) is not np.ndarray:
        if isinstance(x, np.ma.MaskedArray):
            raise TypeError("a masked array's mask would be ignored; pass x.filled(...) instead")
        x = np.asarray(x)
    code = code_of(x.dtype)
    if not x.dtype.isnative:
        _core.check_range(_core.from_buffer(x, code))  # before the copy reads it
        x = x.astype(numpy_dtype(code))
    return _core.from_buffer(x, code)


def _borrow_out(out: Any) -> _core.Array:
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
    result = function(
        *settings, *map(_borrow, arrays.values()), each(_borrow_out, out), _empty, 0, False
    )
    return each(owner, result) if out is None or type(result) is str else out


def device_name(x: Any) -> None:
    return None


def on_device(x: Any, name: None) -> Any:
    return x


def sum_dtype(x: Any) -> int | None:
    return None


def reduce(
    code: int,
    axis: Any,
    keep: bool,
    dtype: int | None,
    inner: bool,
    parameter: float,
    explain: bool,
    x: Any,
) -> Any:
    if type(x) is not np.ndarray or dtype is not None or (stored := _NATIVE.get(x.dtype)) is None:
        return invoke(
            _core.reduce,
            (code, axis, keep, dtype, inner, parameter, explain),
            {"the input": x},
            None,
        )
    return _core.reduce_buffer(
        code, axis, keep, dtype, inner, parameter, explain, x, stored, np.empty, _DTYPES
    )
