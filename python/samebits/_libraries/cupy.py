"""CuPy arrays. Their strides count bytes, which DLPack cannot always express."""

from collections.abc import Callable
from typing import Any

import cupy

from .. import _core
from .._dtypes import Dims, code_of, numpy_dtype
from . import each, owner


def _borrow(x: Any) -> _core.Array:
    return _core.from_cuda_pointer(x, x.data.ptr, code_of(x.dtype), x.shape, x.strides, x.device.id)


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    return _borrow(cupy.empty(shape, numpy_dtype(dtype)))


def invoke(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Any], out: Any
) -> Any:
    borrowed = [_borrow(array) for array in arrays.values()]
    target = each(_borrow, out)
    with cupy.cuda.Device(borrowed[0].owner.device.id):
        result = function(
            *settings, *borrowed, target, _empty, cupy.cuda.get_current_stream().ptr, False
        )
    return each(owner, result)


def device_name(x: Any) -> Any:
    return x.device.id


def on_device(x: Any, name: int) -> Any:
    if name >= cupy.cuda.runtime.getDeviceCount():
        return x
    with cupy.cuda.Device(name):
        return cupy.asarray(x)


def sum_dtype(x: Any) -> int | None:
    return None


def reduce(*arguments: Any) -> Any:
    return invoke(_core.reduce, arguments[:-1], {"the input": arguments[-1]}, None)
