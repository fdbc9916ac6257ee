"""Runs a direct call of a norm or a loss on tensors, as the layer that has its derivative."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._core import Call, ClassLossCall, ElementLossCall, NormCall
from . import tensors
from .derivative import Derivative
from .fused import ACCUMULATORS, Maybe
from .layers import ClassLoss, ElementLoss, Layer, Norm, apply
from .ordered import Ordered
from .private import any_requires_grad, mark_written


def _result_dtype(code: int | None, x: Tensor) -> torch.dtype:
    return x.dtype if code is None else tensors.DTYPES[code]


def _norm_for(call: NormCall, x: Tensor) -> Norm:
    layout = torch.contiguous_format if call.name == "layer_norm" else torch.preserve_format
    return Norm(call.name, call.size, call.eps, layout, call.training, call.momentum)


def _class_loss_for(call: ClassLossCall, x: Tensor) -> ClassLoss:
    axis = min(x.ndim - 1, 1) if call.axis is None else call.axis
    settings = (call.ignore_index, call.reduction, call.label_smoothing)
    return ClassLoss(call.name, axis, *settings, _result_dtype(call.dtype, x), call.check.value)


def _element_loss_for(call: ElementLossCall, x: Tensor) -> ElementLoss:
    return ElementLoss(
        call.name, call.reduction, call.threshold, _result_dtype(call.dtype, x), call.check
    )


FOR_CALLS: dict[type[Call], Callable[[Any, Tensor], Layer]] = {
    NormCall: _norm_for,
    ClassLossCall: _class_loss_for,
    ElementLossCall: _element_loss_for,
}


def invoke(call: Call, ordered: Ordered, arrays: dict[str, Any], out: Maybe, records: bool) -> Any:
    """Runs a direct call on prepared tensors."""
    running = [t for name, t in arrays.items() if name.startswith("running") and t is not None]
    if records and any_requires_grad(*running):
        raise ValueError("a running statistic requires grad, and has none; pass it detached")
    x = arrays["the input"]
    if x.layout != torch.strided:
        raise TypeError(f"the input is not plain strided memory: its layout is {x.layout}")
    if out is None:
        return apply(FOR_CALLS[type(call)](call, x), ordered, *arrays.values())
    if records:
        raise ValueError("out cannot be used where a tensor requires grad")
    result = tensors.run(call, arrays, out)
    if isinstance(call, NormCall) and call.training:
        mark_written(running)
    return result


def composed_derivative(call: Call, ordered: Ordered, arrays: dict[str, Any]) -> Derivative:
    """The tensors to save and their formula, in operations that torch.func can transform."""
    layer, names = FOR_CALLS[type(call)](call, arrays["the input"]), list(arrays)
    wanted = [name for name, t in arrays.items() if t is not None and t.requires_grad]

    def formula(grads: Any, *saved: Any) -> dict[str, Tensor]:
        named = dict(zip(names, saved, strict=True))
        accumulator = ACCUMULATORS[grads[0].dtype]

        def composed(varied: dict[str, Any]) -> Tensor:
            x, *others = (named | varied).values()
            return layer.composed(ordered, [x.to(accumulator), *others])

        result, pull_back = torch.func.vjp(composed, {name: named[name] for name in wanted})[:2]
        found: dict[str, Tensor] = pull_back(grads[0].to(result.dtype))[0]
        return found

    return tuple(arrays.values()), formula
