"""The gradients that are composed of direct calls and JAX's own element-wise operations."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._derivatives import groups
from .._derivatives.operations import axes_of, kept_shape
from .._derivatives.reductions import Inputs, Reduced, of_average
from .._dtypes import code_of, numpy_dtype
from .._orders import EXACT, TREE
from .layer_gradients import of_logsumexp
from .operations import Backward, JaxOperations

Named = dict[str, Any]

# The formula for each of two results.
_PAIRS = {"aminmax": ("amin", "amax"), "var_mean": ("var", "mean"), "std_mean": ("std", "mean")}


def _reduce(b: Backward, call: _core.ReduceCall) -> Named:
    ops, x, where = b.ops, b.arrays["the input"], b.arrays.get("where")
    if x.size == 0:
        return {"the input": jnp.zeros_like(x)}
    axes, settings = axes_of(call.axes, x.ndim), call.settings
    kept = kept_shape(x.shape, axes)
    read = x if call.dtype is None else ops.cast(x, numpy_dtype(call.dtype))
    grads: Any = [None if g is None else ops.widened(g.reshape(kept)) for g in b.grads]
    if call.name == "logsumexp":
        return {"the input": of_logsumexp(grads[0], read, where, axes, x.dtype, settings["order"])}
    if call.name.endswith("with_index"):
        count = math.prod(x.shape[a] for a in axes)
        own = jnp.arange(count).reshape([n if a in axes else 1 for a, n in enumerate(x.shape)])
        return {"the input": jnp.where(own == b.results[1].reshape(kept), grads[0], 0)}

    def fold(name: str, arrays: Any, parameter: float) -> Any:
        order = EXACT if name == "sum" and settings["order"] == EXACT else TREE
        return ops.reduce(name, arrays[0], axes, parameter=parameter, order=order)

    counted = jnp.broadcast_to(True if where is None else where, x.shape)
    reduced = Reduced(ops, [Inputs(ops.widened(read), counted, jnp.asarray)], fold, call.parameter)
    terms = []
    for name, grad, result in zip(
        _PAIRS.get(call.name, [call.name]), grads, b.results, strict=True
    ):
        if grad is None:
            continue
        if name.endswith("prod") and settings["initial"] is not None:
            grad = grad * ops.widened(jnp.asarray(settings["initial"], result.dtype))
        if name == "mean" and where is None:  # whose count needs no pass over the input
            name, grad = "sum", ops.divide(grad, float(x.size // grad.size))
        terms += reduced.gradients(name, grad, ops.widened(result.reshape(kept)))
    return {"the input": sum(terms[1:], terms[0])}


def _vecdot(b: Backward, call: _core.VecdotCall) -> Named:
    ops, where, dtype = b.ops, b.arrays.get("where"), b.results[0].dtype
    rank = max(b.arrays["x"].ndim, b.arrays["y"].ndim)
    moved = {name: jnp.moveaxis(b.arrays[name], call.axis, -1) for name in "xy"}
    products = jnp.broadcast_shapes(moved["x"].shape, moved["y"].shape)
    grad = ops.widened(b.grads[0]).reshape(*products[:-1], 1)
    found = {}
    for name, other in ("xy", "yx"):
        if name in b.wanted:
            factor = ops.widened(ops.cast(moved[other], dtype))
            terms = jnp.conj(grad * factor) if name == "x" else grad * jnp.conj(factor)
            if where is not None:
                mask = jnp.moveaxis(where[(None,) * (rank - where.ndim)], call.axis, -1)
                terms = jnp.where(mask, terms, 0)
            terms = jnp.broadcast_to(terms, products)
            total = ops.summed_to(terms, moved[name].shape, call.settings["order"])
            found[name] = jnp.moveaxis(total, -1, call.axis)
    return found


def _average(b: Backward, call: _core.AverageCall) -> Named:
    return of_average(b.ops, call, b.wanted, b.grads[0], b.arrays["x"], b.arrays["weights"])


def _summed_product(ops: JaxOperations, left: Any, right: Any, like: Any) -> Any:
    """`left @ right`, where the batch axes along which `like` was broadcast join k outside."""
    rank = max(left.ndim, right.ndim) - 2
    left, right = (x[(None,) * (rank + 2 - x.ndim)] for x in (left, right))
    batch = (1,) * (rank + 2 - like.ndim) + like.shape[:-2]
    summed = [a for a in range(rank) if batch[a] == 1]
    kept = [a for a in range(rank) if batch[a] != 1]
    k = math.prod(left.shape[a] for a in summed) * left.shape[-1]

    def joined(x: Any) -> Any:
        extents = [x.shape[a] for a in kept]
        return x.transpose(*kept, *summed, rank, rank + 1).reshape(*extents, k, x.shape[-1])

    arrays = {"a": joined(left.mT).mT, "b": joined(right)}
    return ops.invoke(_core.MatmulCall(None, _core.DEFAULT_LEAF), arrays)


def _matmul(b: Backward, call: _core.MatmulCall) -> Named:
    ops, left, right, bias = b.ops, b.arrays["a"], b.arrays["b"], b.arrays.get("bias")
    grad = ops.cast(b.grads[0], left.dtype)
    if right.ndim == 1:
        grad, right = grad[..., None], right[:, None]
    if left.ndim == 1:
        grad, left = grad[..., None, :], left[None]
    found = {}
    if "a" in b.wanted:
        found["a"] = _summed_product(ops, grad, right.mT, left)
    if "b" in b.wanted:
        found["b"] = _summed_product(ops, left.mT, grad, right)
    if bias is not None and "bias" in b.wanted:
        wider = jnp.promote_types(b.grads[0].dtype, bias.dtype)
        found["bias"] = ops.summed_to(ops.cast(b.grads[0], wider), bias.shape)
    return {name: gradient.reshape(b.arrays[name].shape) for name, gradient in found.items()}


def _recurrence(factors: Any, terms: Any, reverse: bool = False) -> Any:
    """`s[i] = factors[i] * s[i - 1] + terms[i]`, or in reverse with `factors[i + 1] * s[i + 1]`."""

    def join(first: Any, second: Any) -> Any:
        return first[0] * second[0], first[1] * second[0] + second[1]

    factors = jnp.roll(factors, -1, -1) if reverse else factors
    return jax.lax.associative_scan(join, (factors, terms), reverse, terms.ndim - 1)[1]


def _scan(b: Backward, call: _core.ScanCall) -> Named:
    ops, x, grad = b.ops, b.arrays["the input"], b.grads[0]

    def scan(name: str, values: Any, axis: int = -1, **settings: Any) -> Any:
        own = _core.ScanCall(_core.SCANS.index(name), axis, **settings)
        return ops.invoke(own, {"the input": values})

    def shifted(values: Any, first: float) -> Any:
        return jnp.roll(values, 1, -1).at[..., 0].set(first)

    if x.size == 0:
        return {"the input": jnp.zeros_like(x)}
    if call.name == "cumsum":
        wider, reverse = jnp.promote_types(grad.dtype, x.dtype), not call.settings["reverse"]
        return {"the input": scan("cumsum", grad, call.axis, dtype=code_of(wider), reverse=reverse)}
    grad, values = (
        jnp.moveaxis(jnp.atleast_1d(ops.widened(t)), call.axis, -1)
        for t in (grad, ops.cast(x, grad.dtype))
    )
    if call.name == "cumprod":
        gradient = shifted(scan("cumprod", values), 1) * _recurrence(values, grad, reverse=True)
    elif call.name == "logcumsumexp":
        peaks = scan("cummax", jax.lax.stop_gradient(values))
        weights, decays = (
            jnp.exp(jnp.where(t == jnp.inf, 0, t - jnp.where(peaks == -jnp.inf, 0, peaks)))
            for t in (values, shifted(peaks, -jnp.inf))
        )
        totals = _recurrence(decays, weights)
        gradient = weights * _recurrence(decays, grad / jnp.where(totals == 0, 1, totals), True)
    else:
        holds = (values == scan(call.name, values)) | jnp.isnan(values)
        latest = scan("cummax", jnp.where(holds, jnp.arange(values.shape[-1]), 0))
        slots = groups.Groups(ops, -1, latest, elementwise=True)
        gradient = slots.fold("sum", [jnp.zeros_like(grad), grad])
    return {"the input": jnp.moveaxis(gradient, -1, call.axis).reshape(x.shape)}


def _index_of(plan: Any) -> Any:
    """It may be any library's."""
    is_native = isinstance(plan.index, jax.Array | np.ndarray)
    return jnp.asarray(plan.index) if is_native else jnp.from_dlpack(plan.index)


def _scatter(b: Backward, call: _core.ScatterCall) -> Named:
    arrays = b.arrays | ({"the index": _index_of(call.plan)} if call.plan else {})
    return groups.of_scatter(b.ops, call, b.wanted, b.grads[0], b.results, arrays)


def _segments(b: Backward, call: _core.SegmentCall) -> Named:
    return groups.of_segments(b.ops, call, b.wanted, b.grads[0], b.results, b.arrays)


def _group_softmax(b: Backward, call: _core.GroupSoftmaxCall) -> Named:
    index = _index_of(call.plan) if call.plan else list(b.arrays.values())[1]
    return {"src": groups.of_softmax(b.ops, call, b.grads[0], b.results[0], index)}


GRADIENTS: dict[type[_core.Call], Callable[[Backward, Any], Named]] = {
    _core.ReduceCall: _reduce,
    _core.VecdotCall: _vecdot,
    _core.AverageCall: _average,
    _core.MatmulCall: _matmul,
    _core.ScanCall: _scan,
    _core.ScatterCall: _scatter,
    _core.SegmentCall: _segments,
    _core.GroupSoftmaxCall: _group_softmax,
}
