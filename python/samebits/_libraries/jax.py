"""JAX arrays. JAX does not expose its streams, so a call waits for its input and its result."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._dtypes import CODES, MEANS, Dims, code_of, numpy_dtype
from . import numpy as on_cpu


def _borrow(x: Any) -> _core.Array:
    return _core.from_dlpack(x, x.block_until_ready().__dlpack__())


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    (device,) = like.owner.devices()
    # The copy is a buffer that nothing else can refer to, so it may be written.
    return _borrow(jnp.zeros(shape, numpy_dtype(dtype), device=device).copy())


def _check(x: Any, out: Any) -> None:
    if isinstance(x, jax.core.Tracer):
        raise TypeError(
            "a traced JAX value holds no data; call samebits outside jit, grad and vmap"
        )
    if out is not None:
        raise TypeError("JAX arrays are immutable, so out cannot be one")
    if len(x.devices()) > 1:
        raise ValueError("the array is sharded over several devices")
    code_of(x.dtype)  # refuses an unsupported dtype by name


def invoke(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Any], out: Any
) -> Any:
    for array in arrays.values():
        _check(array, out)
    devices = [device for array in arrays.values() for device in array.devices()]
    with jax.enable_x64(True):
        if all(device.platform == "cpu" for device in devices):
            result = on_cpu.invoke(function, settings, arrays, None)
            return jax.device_put(result, devices[0]) if isinstance(result, np.ndarray) else result
        result = function(*settings, *map(_borrow, arrays.values()), None, _empty, 0, True)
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
    _check(x, out)
    if dtype is None and x.dtype.kind in "biu" and reduction not in MEANS:
        widest = np.uint64 if x.dtype.kind == "u" else np.int64
        dtype = CODES[jax.dtypes.canonicalize_dtype(widest).name]
    (device,) = x.devices()
    # Without this, JAX would round a float64 result a second time.
    with jax.enable_x64(True):
        if device.platform == "cpu":
            host = np.asarray(x)
            result = on_cpu.reduce(
                reduction, host, axis, keepdims, dtype, None, inner_tree, explain
            )
            return result if explain else jax.device_put(result, device)
        result = _core.reduce(
            reduction, _borrow(x), axis, keepdims, dtype, None, inner_tree, explain, _empty, 0, True
        )
    return result if explain else result.owner
