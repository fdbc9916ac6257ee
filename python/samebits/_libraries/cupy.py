"""CuPy arrays. Their strides count bytes, which DLPack cannot always express."""

from typing import Any

import cupy

from .. import _core
from .._dtypes import Dims, code_of, numpy_dtype
from ._borrowed import each, owner

FLOAT32 = cupy.float32


def _borrow(x: Any) -> _core.Array:
    return _core.from_cuda_pointer(x, x.data.ptr, code_of(x.dtype), x.shape, x.strides, x.device.id)


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    return _borrow(cupy.empty(shape, numpy_dtype(dtype)))


def invoke(call: _core.Call, arrays: dict[str, Any], out: Any) -> Any:
    borrowed = [each(_borrow, array) for array in arrays.values()]
    with cupy.cuda.Device(borrowed[0].owner.device.id):
        context = _core.Context(_empty, stream=cupy.cuda.get_current_stream().ptr)
        if out is None:
            result = call.run(context, *borrowed)
        else:
            result = call.run(context, *borrowed, out=each(_borrow, out))
    return each(owner, result)


def check_writable(name: str, x: Any) -> None:
    return None


def is_traced(x: Any) -> bool:
    return False


def repeated(value: int, count: int, dtype: Any, like: Any) -> Any:
    with like.device:
        return cupy.broadcast_to(cupy.full((), value, dtype or cupy.int64), (count,))


def device_name(x: Any) -> Any:
    return x.device.id


def on_device(x: Any, name: int) -> Any:
    if name >= cupy.cuda.runtime.getDeviceCount():
        return x
    with cupy.cuda.Device(name):
        return cupy.asarray(x)


def as_array(x: Any) -> Any:
    return x


def sum_dtype(x: Any) -> int | None:
    return None


def promoted_dtype(x: Any, y: Any) -> int:
    return code_of(cupy.promote_types(x.dtype, y.dtype))


def reduce(call: _core.ReduceCall, x: Any) -> Any:
    return invoke(call, {"the input": x}, None)
