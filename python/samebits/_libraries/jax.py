"""JAX arrays. JAX does not expose its streams, so a call waits for its input and its result."""

from collections.abc import Callable
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._dtypes import CODES, Dims, code_of, numpy_dtype
from . import each, owner
from . import numpy as on_cpu

# It was experimental before JAX 0.8.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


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
    # Positions and counts take JAX's own integer type, unless the call names or brings another.
    narrows = jax.dtypes.canonicalize_dtype(np.int64) == np.int32 and all(
        a.dtype != np.int64 for a in arrays.values()
    )
    if function is _core.finish_part:
        _, stored, dtype, *_, spans = settings[0].fields()
        narrows = narrows and stored != CODES["int64"] and all(end < 2**31 for _, end in spans)
    else:
        dtype = settings[3] if function is _core.reduce else "not a count"
        narrows = narrows and all(array.size < 2**31 for array in arrays.values())
    narrows = narrows and dtype is None

    def finished(array: Any) -> Any:
        if not isinstance(array, np.ndarray | jax.Array):
            return array
        if narrows and array.dtype == np.int64:
            array = array.astype(np.int32)
        return jax.device_put(array, devices[0])

    # Without this, JAX would round a float64 result a second time.
    with _enable_x64(True):
        if all(device.platform == "cpu" for device in devices):
            return each(finished, on_cpu.invoke(function, settings, arrays, None))
        result = function(*settings, *map(_borrow, arrays.values()), None, _empty, 0, True)
        return each(finished, each(owner, result))


def device_name(x: Any) -> tuple[str, int]:
    device = next(iter(x.devices()))
    return device.platform, device.id


def on_device(x: Any, name: tuple[str, int]) -> Any:
    platform, number = name
    # JAX's own list holds the accelerators, or the CPUs if there are none.
    for device in jax.local_devices(backend="cpu" if platform == "cpu" else None):
        if (device.platform, device.id) == (platform, number):
            return jax.device_put(x, device)
    return x


def sum_dtype(x: Any) -> int | None:
    if x.dtype.kind not in "biu":
        return None
    return CODES[jax.dtypes.canonicalize_dtype(np.uint64 if x.dtype.kind == "u" else np.int64).name]


def reduce(*arguments: Any) -> Any:
    return invoke(_core.reduce, arguments[:-1], {"the input": arguments[-1]}, None)
