"""For each kind of direct call, the tensors that its backward pass needs and its formula."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._core import (
    BagCall,
    Call,
    MatmulCall,
    ReduceCall,
    RowWiseCall,
    ScanCall,
    ScatterCall,
    SegmentCall,
    VecdotCall,
)
from . import gradients, row_gradients, tensors
from .bag_gradients import of_bags
from .derivative import Derivative
from .direct import Direct
from .gradients import NEED_RESULTS, shape_only
from .group_gradients import LINEAR, Scattered, of_segments
from .matmul_gradients import of_matmul
from .scan_gradients import of_scan
from .vecdot_gradients import of_vecdot

Named = dict[str, Tensor]


def _reduce(direct: Direct, call: ReduceCall, arrays: Named, *results: Tensor) -> Derivative:
    name, x = call.name, arrays["the input"]
    dtype = None if call.dtype is None else tensors.DTYPES[call.dtype]

    def formula(grads: Any, x: Tensor, where: Tensor | None, *results: Tensor) -> Named:
        ordered = Direct(direct.invoke, where=where, order=call.settings["order"])
        reduced = gradients.Reduced(ordered, x, call.axes, dtype, call.parameter, where)
        return {"the input": reduced.gradient(name, grads, results)}

    inputs = (shape_only(x) if name in LINEAR else x, arrays.get("where"))
    return (*inputs, *results) if name in NEED_RESULTS else inputs, formula


def _vecdot(direct: Direct, call: VecdotCall, arrays: Named, result: Tensor) -> Derivative:
    def formula(grads: Any, x: Tensor, y: Tensor, where: Tensor | None) -> dict[str, Any]:
        ordered = Direct(direct.invoke, order=call.settings["order"])
        for_x, for_y = of_vecdot(ordered, grads[0], x, y, call.axis, where)
        return {"x": for_x, "y": for_y}

    return (arrays["x"], arrays["y"], arrays.get("where")), formula


def _matmul(direct: Direct, call: MatmulCall, arrays: Named, result: Tensor) -> Derivative:
    return of_matmul(direct, arrays["a"], arrays["b"], arrays.get("bias"))


def _scan(direct: Direct, call: ScanCall, arrays: Named, result: Tensor) -> Derivative:
    def formula(grads: Any, x: Tensor) -> Named:
        reverse = call.settings["reverse"]
        return {"the input": of_scan(direct, call.name, grads[0], x, call.axis, reverse)}

    x = arrays["the input"]
    return (shape_only(x) if call.name == "cumsum" else x,), formula


def _row_wise(direct: Direct, call: RowWiseCall, arrays: Named, result: Tensor) -> Derivative:
    name, axis, dtype = call.name, call.axis, arrays["the input"].dtype

    def of_rms_norm(grads: Any, x: Tensor, weight: Tensor | None) -> dict[str, Any]:
        for_x, for_weight = row_gradients.rms_norm(
            direct, grads[0], x, weight, min(x.ndim, 1), call.eps
        )
        return {"the input": for_x, "weight": for_weight}

    def of_softmax(grads: Any, y: Tensor) -> dict[str, Any]:
        ordered = Direct(direct.invoke, order=call.settings["order"])
        return {"the input": row_gradients.softmax(ordered, name, grads[0], y, axis, dtype)[0]}

    if name == "rms_norm":
        return (arrays["the input"], arrays.get("weight")), of_rms_norm
    return (result,), of_softmax


def _index_of(plan: Any) -> Tensor:
    """The plan's index, which may be any library's, as an ordinary int64 tensor."""
    index: Tensor | None = getattr(plan, "torch_index", None)
    if index is None:
        index = from_dlpack(plan.index).to(torch.int64)
        # During a capture the conversion is only recorded, so later calls cannot use it.
        if not (index.is_cuda and torch.cuda.is_current_stream_capturing()):
            plan.torch_index = index
    return index


def _scatter(direct: Direct, call: ScatterCall, arrays: Named, result: Tensor) -> Derivative:
    reduce = call.name

    def formula(grads: Any, index: Tensor, *values: Tensor) -> Named:
        scattered = Scattered(
            Direct(direct.invoke, plan=call.plan), call.axis, index, call.elementwise
        )
        for_x, for_src = scattered.gradients(reduce, call.include_self, grads[0], *values)
        return {"x": for_x, "src": for_src}

    index = _index_of(call.plan) if call.plan else arrays["the index"]
    values = (arrays["x"], arrays["src"], result)
    return (index, *(map(shape_only, values) if reduce in LINEAR else values)), formula


def _segments(direct: Direct, call: SegmentCall, arrays: Named, result: Tensor) -> Derivative:
    reduce, axis = call.name, call.axis

    def formula(grads: Any, offsets: Tensor, src: Tensor, result: Tensor) -> Named:
        return {"src": of_segments(direct, reduce, grads[0], src, offsets, result, axis)}

    values = (arrays["src"], result)
    return (arrays["offsets"], *(map(shape_only, values) if reduce in LINEAR else values)), formula


DERIVATIVES: dict[type[Call], Callable[..., Derivative]] = {
    ReduceCall: _reduce,
    VecdotCall: _vecdot,
    MatmulCall: _matmul,
    ScanCall: _scan,
    RowWiseCall: _row_wise,
    ScatterCall: _scatter,
    SegmentCall: _segments,
    BagCall: lambda direct, *others: of_bags(*others),
}
