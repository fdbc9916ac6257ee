"""Gives a direct call its rules for vmap and grad."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .._batching import Batched, as_one_call, changed
from .._core import AttentionCall, Call
from . import call_gradients, execution, layer_gradients
from .operations import Backward, JaxOperations

_GRADIENTS = call_gradients.GRADIENTS | layer_gradients.GRADIENTS


def _batchable(call: Call, arrays: Sequence[Any]) -> Any:
    def plain(*inputs: Any) -> Any:
        return execution.run_call(call, inputs)

    def run(*inputs: Any, **changes: Any) -> Any:
        return _batchable(changed(call, changes), inputs)

    def rule(size: int, varies: Sequence[Any], *inputs: Any) -> Any:
        axes = [0 if flag else None for flag in varies]
        pairs = zip(inputs, axes, strict=True)
        batch: list[Any] = [x if x is None else Batched(jnp, x, a, size) for x, a in pairs]
        results = as_one_call(call, run, *batch)
        if results is None:
            results = jax.vmap(plain, axes, axis_size=size)(*inputs)
        return results, jax.tree.map(lambda _: True, results)

    if not execution.are_traced(arrays):
        return plain(*arrays)
    function = jax.custom_batching.custom_vmap(plain)
    function.def_vmap(rule)
    return function(*arrays)


def invoke(call: Call, arrays: dict[str, Any]) -> Any:
    names, given = list(arrays), list(arrays.values())
    if not execution.are_traced(given) or type(call) not in _GRADIENTS:
        return execution.run_call(call, given)

    @jax.custom_vjp
    def function(*inputs: Any) -> Any:
        return _batchable(call, inputs)

    def forward(*primals: Any) -> Any:
        inputs = [None if p is None else jnp.asarray(p.value) for p in primals]
        # A dict's keys are part of its structure, which JAX hands on unchanged.
        wanted = {name: () for name, p in zip(names, primals, strict=True) if p and p.perturbed}
        if type(call) is AttentionCall:
            saved = layer_gradients.attention_with_statistics(call, inputs)
            return saved[0], (wanted, inputs, saved)
        result = function(*inputs)
        return result, (wanted, inputs, result if type(result) is tuple else (result,))

    def backward(saved: Any, grad: Any) -> Any:
        wanted, inputs, results = saved
        grads = [
            None if isinstance(g, SymbolicZero) or g.dtype == jax.dtypes.float0 else g
            for g in (grad if type(grad) is tuple else (grad,))
        ]
        if all(g is None for g in grads):
            return (None,) * len(names)
        named = dict(zip(names, inputs, strict=True))
        found = _GRADIENTS[type(call)](Backward(_OPERATIONS, named, results, grads, wanted), call)
        if missing := [name for name in wanted if name not in found]:
            raise TypeError(f"in JAX, {missing[0]} has no gradient; pass it through stop_gradient")
        return tuple(
            _OPERATIONS.cast(found[name], x.dtype) if name in wanted else None
            for name, x in named.items()
        )

    function.defvjp(forward, backward, symbolic_zeros=True)
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return function(*given)
    # An eager shard_map has no symbolic zeros, and jit hides them from it. The derivative of
    # `varying_alike` sums the gradient of a replicated input over the mesh.
    return jax.jit(function)(*execution.varying_alike(given))


_OPERATIONS = JaxOperations(invoke)
