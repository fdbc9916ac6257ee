"""JAX arrays. JAX does not expose its streams, so a call waits for its input and its result."""

from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._dtypes import CODES, Dims, code_of, numpy_dtype
from . import numpy as on_cpu
from ._borrowed import each, owner

# It was experimental before JAX 0.8.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64


def _borrow(x: Any) -> _core.Array:
    return _core.from_dlpack(x, x.block_until_ready().__dlpack__())


def _empty(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    (device,) = like.owner.devices()
    # JAX may share an array of zeros. Nothing else refers to its copy, so the core may write there.
    return _borrow(jnp.zeros(shape, numpy_dtype(dtype), device=device).copy())


# JAX's streams are hidden, so calls use CUDA's default stream and wait for it.
_CONTEXT = _core.Context(_empty, stream=0, wait=True)


def check_writable(name: str, x: Any) -> None:
    raise TypeError(f"JAX arrays are immutable, so {name} cannot be one")


def _check(x: Any, out: Any) -> None:
    if isinstance(x, jax.core.Tracer):
        raise TypeError(
            "a traced JAX value holds no data; call samebits outside jit, grad and vmap"
        )
    if out is not None:
        check_writable("out", out)
    if len(x.devices()) > 1:
        raise ValueError("the array is sharded over several devices")
    code_of(x.dtype)  # refuses an unsupported dtype by name


def _counts_in_32_bits(call: _core.Call, arrays: dict[str, Any]) -> bool:
    """Whether an int64 result holds positions or counts that take JAX's default type, int32.

    It stays int64 if the caller asked for a dtype, passed int64 values, or needs the range.
    """
    if jax.dtypes.canonicalize_dtype(np.int64) != np.int32:
        return False
    if isinstance(call, _core.FinishCall):
        part = call.part
        in_range = all(end < 2**31 for _, end in part.spans)
        return part.dtype is None and part.input != CODES["int64"] and in_range
    if isinstance(call, _core.ReduceCall):
        return call.dtype is None and all(
            array.dtype != np.int64 and array.size < 2**31 for array in arrays.values()
        )
    return False


def invoke(call: _core.Call, arrays: dict[str, Any], out: Any) -> Any:
    given = [array for array in arrays.values() if array is not None]
    for array in given:
        _check(array, out)
    devices = [device for array in given for device in array.devices()]
    narrows = _counts_in_32_bits(call, arrays)

    def finished(array: Any) -> Any:
        if not isinstance(array, np.ndarray | jax.Array):
            return array
        if narrows and array.dtype == np.int64:
            array = array.astype(np.int32)
        return jax.device_put(array, devices[0])

    # Without this, JAX would round a float64 result a second time.
    with _enable_x64(True):
        if all(device.platform == "cpu" for device in devices):
            return each(finished, on_cpu.invoke(call, arrays, None))
        result = call.run(_CONTEXT, *(each(_borrow, array) for array in arrays.values()))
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


def as_array(x: Any) -> Any:
    return x


def sum_dtype(x: Any) -> int | None:
    if x.dtype.kind not in "biu":
        return None
    return CODES[jax.dtypes.canonicalize_dtype(np.uint64 if x.dtype.kind == "u" else np.int64).name]


def promoted_dtype(x: Any, y: Any) -> int:
    return code_of(jnp.result_type(x, y))


def reduce(call: _core.ReduceCall, x: Any) -> Any:
    return invoke(call, {"the input": x}, None)
