"""What gradient formulas are written in for JAX."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._core import Call
from .._derivatives.operations import Operations


class JaxOperations(Operations):
    xp = jnp

    def __init__(self, invoke: Callable[[Call, dict[str, Any]], Any]) -> None:
        self._invoke = invoke

    def invoke(self, call: Call, arrays: dict[str, Any]) -> Any:
        return self._invoke(call, arrays)

    def cast(self, x: Any, dtype: Any) -> Any:
        drops_a_part = jnp.iscomplexobj(x) and not jnp.issubdtype(dtype, jnp.complexfloating)
        return x if x.dtype == dtype else (x.real if drops_a_part else x).astype(dtype)

    def divide(self, x: Any, count: Any) -> Any:
        divisor = jnp.broadcast_to(jnp.asarray(count).astype(x.real.dtype), x.shape)
        # XLA's float32 division is approximate on a GPU. A float64 quotient rounds to the true one.
        with jax.enable_x64(True):
            dividend = x
            if x.dtype == jnp.float32:
                dividend, divisor = x.astype(jnp.float64), divisor.astype(jnp.float64)
            # XLA would multiply by the reciprocal of a constant or broadcast divisor.
            divisor = jax.lax.optimization_barrier(divisor)  # type: ignore[no-untyped-call]
            return (dividend / divisor).astype(x.dtype)

    def take(self, x: Any, axis: int, index: Any, elementwise: bool = False) -> Any:
        if not elementwise:
            return jnp.take(x, index, axis)
        lines = tuple(slice(None if a == axis else n) for a, n in enumerate(index.shape))
        return jnp.take_along_axis(x[lines], index, axis)

    def padded(self, x: Any, widths: Sequence[tuple[int, int]]) -> Any:
        return jnp.pad(x, widths)

    def positions(self, count: int, like: Any) -> Any:
        return jnp.arange(count)

    def filled(self, shape: Sequence[int], value: int, like: Any) -> Any:
        return jnp.full(tuple(shape), value, like.dtype)


@dataclasses.dataclass
class Backward:
    """What a call's gradients are computed from. The gradient of an unused result is None."""

    ops: JaxOperations
    arrays: dict[str, Any]
    results: Sequence[Any]
    grads: Sequence[Any]
    wanted: Collection[str]
