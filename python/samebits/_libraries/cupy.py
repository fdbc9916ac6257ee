"""CuPy arrays. Their strides count bytes, which DLPack cannot always express."""

from collections.abc import Callable
from typing import Any

import cupy

from .. import _core
from .._dtypes import Dims, code_of, numpy_dtype


def _borrow(x: Any) -> _core.Array:
    return _core.from_cuda_pointer(x, x.data.ptr, code_of(x.dtype), x.shape, x.strides, x.device.id)


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    return _borrow(cupy.empty(shape, numpy_dtype(dtype)))


def invoke(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Any], out: Any
) -> Any:
    borrowed = [_borrow(array) for array in arrays.values()]
    target = None if out is None else _borrow(out)
    with cupy.cuda.Device(borrowed[0].owner.device.id):
        result = function(
            *settings, *borrowed, target, _empty, cupy.cuda.get_current_stream().ptr, False
        )
    return getattr(result, "owner", result)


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
    source = _borrow(x)
    target = None if out is None else _borrow(out)
    with cupy.cuda.Device(x.device.id):
        stream = cupy.cuda.get_current_stream().ptr
        result = _core.reduce(
            reduction,
            source,
            axis,
            keepdims,
            dtype,
            target,
            inner_tree,
            explain,
            _empty,
            stream,
            False,
        )
    return result if explain else result.owner
