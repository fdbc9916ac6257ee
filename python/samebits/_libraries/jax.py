"""JAX's arrays and tracers. `samebits._jax` runs calls on them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._dtypes import CODES, code_of
from .._jax import execution

FLOAT32 = np.float32


def check_writable(name: str, x: Any) -> None:
    raise TypeError(f"JAX arrays are immutable, so {name} cannot be one")


def invoke(call: _core.Call, arrays: dict[str, Any], out: Any) -> Any:
    given = list(arrays.values())
    if out is not None:
        check_writable("out", out)
    if not execution.are_traced(given):
        return execution.run_call(call, given)
    if call.explain or isinstance(call, _core.PlanCall):
        what = "explain" if call.explain else "a ScatterPlan"
        raise TypeError(f"{what} needs data, and a traced JAX value holds none")
    if jax.__version_info__ < execution.OLDEST_FOR_TRACING:
        oldest = ".".join(map(str, execution.OLDEST_FOR_TRACING))
        raise TypeError(f"a traced JAX value needs JAX {oldest} or later, not {jax.__version__}")
    from .._jax import transforms

    return transforms.invoke(call, arrays)


def is_traced(x: Any) -> bool:
    return execution.are_traced([x])


def repeated(value: int, count: int, dtype: Any, like: Any) -> Any:
    return jnp.full_like(like, value, dtype or int, shape=(count,))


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
