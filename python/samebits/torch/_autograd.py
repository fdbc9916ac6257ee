"""Makes direct calls such as `samebits.sum(tensor)` differentiable."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._groups import GROUP_REDUCTIONS
from .._libraries.torch import invoke
from .._normalize import NORMALIZATIONS
from . import _gradients
from ._group_gradients import Scattered

# The gradient of each result of a reduction, where that is not named as the reduction is.
_GRADIENTS = {
    "amax": ["extreme"],
    "amin": ["extreme"],
    "aminmax": ["extreme", "extreme"],
    "var_mean": ["var", "mean"],
    "std_mean": ["std", "mean"],
}


def _reduce(ctx: Any, grads: Any, x: Tensor, *results: Tensor) -> dict[str, Tensor]:
    code, axis, _, _, _, parameter, _ = ctx.settings
    name = _core.REDUCTIONS[code]
    reduced = _gradients.Reduced(x, axis, parameter=parameter)
    if name.endswith("with_index"):
        return {"the input": reduced.gradient("at_position", grads[0], results[1])}
    first, *others = map(reduced.gradient, _GRADIENTS.get(name, [name]), grads, results)
    return {"the input": sum(others, first)}


def _normalize(ctx: Any, grads: Any, x: Tensor, *rest: Tensor) -> dict[str, Tensor | None]:
    code, axis, _, eps, _ = ctx.settings
    if NORMALIZATIONS[code] != "rms_norm":
        return {"the input": getattr(_gradients, NORMALIZATIONS[code])(grads[0], rest[-1], axis)}
    weight = rest[0] if len(rest) > 1 else None
    for_x, for_weight = _gradients.rms_norm(grads[0], x, weight, min(x.ndim, 1), eps)
    return {"the input": for_x, "weight": for_weight}


def _scatter(
    ctx: Any, grads: Any, index: Tensor, x: Tensor, src: Tensor, result: Tensor
) -> dict[str, Tensor]:
    code, axis, elementwise, include_self, _, *plan = ctx.settings
    scattered = Scattered(axis, index, elementwise, plan[0] if plan else None)
    for_x, for_src = scattered.gradients(
        GROUP_REDUCTIONS[code], include_self, grads[0], x, src, result
    )
    return {"x": for_x, "src": for_src}


def _segments(
    ctx: Any, grads: Any, src: Tensor, offsets: Tensor, result: Tensor
) -> dict[str, Tensor]:
    code, axis, _, _ = ctx.settings
    # What lies before or after all segments goes to a slot of its own.
    positions = torch.arange(src.shape[axis], device=src.device)
    index = torch.searchsorted(offsets.to(torch.int64).contiguous(), positions, right=True)
    edge = result.new_zeros([1 if a == axis % src.ndim else n for a, n in enumerate(src.shape)])
    grad, result = (torch.cat([edge, t, edge], axis) for t in (grads[0], result))
    scattered = Scattered(axis, index, False, None)
    return {"src": scattered.gradients(GROUP_REDUCTIONS[code], False, grad, result, src, result)[1]}


_BACKWARDS: dict[Any, Callable[..., Any]] = {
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
        ctx.function, ctx.settings, ctx.names = function, settings, names
        if function is _core.scatter and "the index" not in arrays:
            tensors = (settings[-1].index, *tensors)
        result = invoke(function, settings, arrays, None)
        results = result if isinstance(result, tuple) else (result,)
        if function in (_core.scatter, _core.segments) and GROUP_REDUCTIONS[settings[0]] in (
            "sum",
            "mean",
        ):
            # Their gradients need shapes alone, so the tensors may be freed or overwritten.
            tensors, results = (
                tuple(_shape_only(t) if t.dtype == result.dtype else t for t in ts)
                for ts in (tensors, results)
            )
        elif function is _core.reduce and _core.REDUCTIONS[settings[0]] in ("sum", "mean"):
            tensors, results = (tuple(map(_shape_only, ts)) for ts in (tensors, results))
        ctx.save_for_backward(*tensors, *results)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        gradients = _BACKWARDS[ctx.function](ctx, grads, *ctx.saved_tensors)
        return None, None, None, *(gradients.get(name) for name in ctx.names)


def _shape_only(tensor: Tensor) -> Tensor:
    return tensor.new_empty(()).expand_as(tensor)


def call(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Tensor], out: Any
) -> Any:
    """As the adapter's `invoke`, where some tensor requires grad."""
    if function not in _BACKWARDS:
        raise ValueError("the shard requires grad, and parts have none; pass shard.detach()")
    if out is None:
        return _Call.apply(function, settings, list(arrays), *arrays.values())  # type: ignore[no-untyped-call]
    updated = next((name for name, tensor in arrays.items() if tensor is out), None)
    if updated not in ("x", "the input") or function is _core.reduce:
        raise ValueError("out cannot be used where a tensor requires grad, except to work in place")
    return out.copy_(call(function, settings, {**arrays, updated: out.clone()}, None))
