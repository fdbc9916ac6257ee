"""NumPy arrays, and whatever else `numpy.asarray` reads."""

from typing import Any

import numpy as np

from .. import _core
from .._dtypes import EXTENSIONS, Dims, code_of, numpy_dtype
from ._borrowed import each, owner

# All but those of ml_dtypes, which may be absent.
_DTYPES = tuple(None if name in EXTENSIONS else np.dtype(name) for name in _core.DTYPES)
_NATIVE = {dtype: code for code, dtype in enumerate(_DTYPES) if dtype is not None}
FLOAT32 = np.float32


def as_array(x: Any) -> Any:
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("a masked array's mask would be ignored; pass x.filled(...) instead")
    return np.asarray(x)


def _borrow(x: Any) -> _core.Array:
    if type(x) is not np.ndarray:
        x = as_array(x)
    code = code_of(x.dtype)
    if not x.dtype.isnative:
        _core.check_range(_core.from_buffer(x, code))  # before the copy reads it
        x = x.astype(numpy_dtype(code))
    return _core.from_buffer(x, code)


def check_writable(name: str, x: Any) -> None:
    if not isinstance(x, np.ndarray | np.generic):
        raise TypeError(f"{name} is a {type(x).__name__}, but only an array can be written")
    if not x.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if not x.dtype.isnative:
        raise TypeError(f"{name} has the dtype {x.dtype}, which is not in native byte order")


def _borrow_out(out: Any) -> _core.Array:
    check_writable("out", out)
    return _borrow(out)


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    return _core.from_buffer(np.empty(shape, numpy_dtype(dtype)), dtype)


_CONTEXT = _core.Context(_empty, stream=0)
_ALLOCATOR = _core.NumpyAllocator(np.empty, _DTYPES)


def invoke(call: _core.Call, arrays: dict[str, Any], out: Any) -> Any:
    borrowed = [None if array is None else _borrow(array) for array in arrays.values()]
    if out is None:
        return each(owner, call.run(_CONTEXT, *borrowed))
    result = call.run(_CONTEXT, *borrowed, out=each(_borrow_out, out))
    return result if call.explain else out


def is_traced(x: Any) -> bool:
    return False


def repeated(value: int, count: int, dtype: Any, like: Any) -> Any:
    return np.broadcast_to(np.array(value, dtype or np.int64), count)


def device_name(x: Any) -> None:
    return None


def on_device(x: Any, name: None) -> Any:
    return x


def sum_dtype(x: Any) -> int | None:
    return None


def promoted_dtype(x: Any, y: Any) -> int:
    return code_of(np.promote_types(x.dtype, y.dtype))


def reduce(call: _core.ReduceCall, x: Any) -> Any:
    if (
        type(x) is np.ndarray
        and call.dtype is None
        and (stored := _NATIVE.get(x.dtype)) is not None
    ):
        return call.run_on_numpy(_ALLOCATOR, x, stored)
    return invoke(call, {"the input": x}, None)
