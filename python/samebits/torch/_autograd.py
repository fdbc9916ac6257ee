"""Makes direct calls such as `samebits.sum(tensor)` differentiable."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .. import _core
from .._groups import GROUP_REDUCTIONS
from .._libraries.torch import invoke
from .._normalize import NORMALIZATIONS
from . import _gradients
from ._gradients import HALVES, NEED_RESULTS, shape_only
from ._group_gradients import LINEAR, Scattered, of_segments
from ._ordered import DIRECT, Direct

Named = dict[str, Tensor]
# From the gradients of the results and the saved tensors to the gradients of the named inputs.
Formula = Callable[..., dict[str, Any]]
# The tensors to save, and their formula. It must not hold a tensor that the caller could change.
Derivative = tuple[tuple[Tensor | None, ...], Formula]


def _axes(axis: Any) -> tuple[int, ...] | None:
    """As plain numbers, since a list or an array may change before the backward pass."""
    if axis is None:
        return None
    try:
        return (operator.index(axis),)
    except TypeError:
        return tuple(map(operator.index, axis))


def _reduce(settings: Any, arrays: Named, *results: Tensor) -> Derivative:
    code, axis, _, converted, _, parameter, _ = settings
    name, axes, x = _core.REDUCTIONS[code], _axes(axis), arrays["the input"]
    dtype = None if converted is None else getattr(torch, _core.DTYPES[converted])

    def formula(grads: Any, x: Tensor, *results: Tensor) -> Named:
        reduced = _gradients.Reduced(DIRECT, x, axes, dtype, parameter)
        return {"the input": reduced.gradient(name, grads, results)}

    x = shape_only(x) if name in LINEAR else x
    return (x, *results) if name in NEED_RESULTS else (x,), formula


def _normalize(settings: Any, arrays: Named, result: Tensor) -> Derivative:
    code, axis, _, eps, _ = settings
    name, axis, x = NORMALIZATIONS[code], operator.index(axis), arrays["the input"]

    def of_rms_norm(grads: Any, x: Tensor, weight: Tensor | None) -> dict[str, Any]:
        for_x, for_weight = _gradients.rms_norm(DIRECT, grads[0], x, weight, min(x.ndim, 1), eps)
        return {"the input": for_x, "weight": for_weight}

    def from_input(grads: Any, x: Tensor) -> Named:
        return {"the input": _gradients.from_input(DIRECT, name, grads[0], x, axis)}

    def from_output(grads: Any, y: Tensor) -> Named:
        return {"the input": _gradients.FROM_OUTPUT[name](grads[0], y, axis, DIRECT.sum)}

    if name == "rms_norm":
        return (x, arrays.get("weight")), of_rms_norm
    return ((x,), from_input) if result.dtype in HALVES else ((result,), from_output)


def _index_of(plan: Any) -> Tensor:
    """The plan's index, which may be any library's, as an ordinary int64 tensor."""
    index: Tensor | None = getattr(plan, "torch_index", None)
    if index is None:
        index = from_dlpack(plan.index).to(torch.int64)
        # During a capture the conversion is only recorded, so later calls cannot use it.
        if not (index.is_cuda and torch.cuda.is_current_stream_capturing()):
            plan.torch_index = index
    return index


def _scatter(settings: Any, arrays: Named, result: Tensor) -> Derivative:
    code, axis, elementwise, include_self, _, *plan = settings
    reduce, axis, ordered = GROUP_REDUCTIONS[code], operator.index(axis), Direct(*plan)

    def formula(grads: Any, index: Tensor, *values: Tensor) -> Named:
        scattered = Scattered(ordered, axis, index, elementwise)
        for_x, for_src = scattered.gradients(reduce, include_self, grads[0], *values)
        return {"x": for_x, "src": for_src}

    index = _index_of(*plan) if plan else arrays["the index"]
    values = (arrays["x"], arrays["src"], result)
    return (index, *(map(shape_only, values) if reduce in LINEAR else values)), formula


def _segments(settings: Any, arrays: Named, result: Tensor) -> Derivative:
    code, axis, _, _ = settings
    reduce, axis = GROUP_REDUCTIONS[code], operator.index(axis)

    def formula(grads: Any, offsets: Tensor, src: Tensor, result: Tensor) -> Named:
        return {"src": of_segments(DIRECT, reduce, grads[0], src, offsets, result, axis)}

    values = (arrays["src"], result)
    return (arrays["offsets"], *(map(shape_only, values) if reduce in LINEAR else values)), formula


_DERIVATIVES: dict[Any, Callable[..., Derivative]] = {
    _core.reduce: _reduce,
    _core.normalize: _normalize,
    _core.normalize_weighted: _normalize,
    _core.scatter: _scatter,
    _core.segments: _segments,
}


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Any, settings: Any, names: list[str], *tensors: Tensor) -> Any:
        arrays = dict(zip(names, tensors, strict=True))
        # It gets a copy, in which it replaces lazily negated and conjugated tensors.
        result = invoke(function, settings, dict(arrays), None)
        results = result if isinstance(result, tuple) else (result,)
        saved, ctx.formula = _DERIVATIVES[function](settings, arrays, *results)
        ctx.names = names
        ctx.save_for_backward(*saved)
        # Zeros for an unused result would turn an infinite derivative into NaN.
        ctx.set_materialize_grads(False)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        used = any(grad is not None for grad in grads)
        gradients = ctx.formula(_gradients.dense(grads), *ctx.saved_tensors) if used else {}
        return None, None, None, *(gradients.get(name) for name in ctx.names)


def call(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Tensor], out: Any
) -> Any:
    """As the adapter's `invoke`, where some tensor requires grad."""
    if function not in _DERIVATIVES:
        raise ValueError("the shard requires grad, and parts have none; pass shard.detach()")
    if out is None:
        return _Call.apply(function, settings, list(arrays), *arrays.values())  # type: ignore[no-untyped-call]
    updated = next((name for name, tensor in arrays.items() if tensor is out), None)
    if updated not in ("x", "the input") or function is _core.reduce:
        raise ValueError("out cannot be used where a tensor requires grad, except to work in place")
    return out.copy_(call(function, settings, {**arrays, updated: out.clone()}, None))
