"""For each kind of direct call, the tensors that its backward pass needs and its formula."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._core import (
    AverageCall,
    BagCall,
    Call,
    GroupCall,
    GroupSoftmaxCall,
    MatmulCall,
    ReduceCall,
    RowWiseCall,
    ScanCall,
    ScatterCall,
    SegmentCall,
    VecdotCall,
)
from .._derivatives import groups
from .._derivatives.reductions import WITHOUT_NAN, of_average
from . import gradients, row_gradients, tensors
from .bag_gradients import of_bags
from .derivative import Derivative
from .direct import Direct
from .gradients import NEED_RESULTS, shape_only
from .group_gradients import LINEAR, Scattered, of_segments
from .matmul_gradients import of_matmul
from .operations import TorchOperations
from .scan_gradients import of_scan
from .vecdot_gradients import of_vecdot

Named = dict[str, Tensor]


def _reduce(direct: Direct, call: ReduceCall, arrays: Named, *results: Tensor) -> Derivative:
    name, x = call.name, arrays["the input"]
    dtype = None if call.dtype is None else tensors.DTYPES[call.dtype]
    # The sums have formulas of their own, and the others are masked reductions.
    skips_nan = name in WITHOUT_NAN and name not in ("nansum", "nanmean")
    name = WITHOUT_NAN[name] if skips_nan else name

    def formula(grads: Any, x: Tensor, where: Tensor | None, *results: Tensor) -> Named:
        x = x.float() if x.itemsize == 1 else x  # torch has no arithmetic in float8
        if skips_nan:
            where = ~x.isnan() if where is None else where & ~x.isnan()
        if name == "prod" and (initial := call.settings["initial"]) is not None:
            grads = [gradients.widened(grads[0]) * grads[0].new_full((), initial).conj()]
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


def _requiring_grad(arrays: Named) -> list[str]:
    return [name for name, t in arrays.items() if t is not None and t.requires_grad]


def _average(direct: Direct, call: AverageCall, arrays: Named, result: Tensor) -> Derivative:
    ops, wanted = TorchOperations(direct.invoke), _requiring_grad(arrays)
    return tuple(arrays.values()), lambda grads, *saved: of_average(
        ops, call, wanted, grads[0], *saved
    )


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


def _is_torchs_own(call: GroupCall, arrays: Named) -> bool:
    """Whether torch has such a grouped call. Its gradient is then the same as the override's."""
    is_plain = not call.finds_positions and "gather" not in arrays
    return is_plain and call.name in (*LINEAR, "prod", "amax", "amin")


def _by_shared_formula(
    of_call: Callable[..., Named], direct: Direct, call: GroupCall, arrays: Named, *results: Tensor
) -> Derivative:
    ops, names, wanted = TorchOperations(direct.invoke), list(arrays), _requiring_grad(arrays)
    if call.name in LINEAR:
        unread = ["x"] if "weights" in wanted else ["x", "src"]
        arrays = {name: shape_only(t) if name in unread else t for name, t in arrays.items()}
        results = ()

    def formula(grads: Any, *saved: Tensor) -> Named:
        named = dict(zip(names, saved, strict=False))
        return of_call(ops, call, wanted, grads[0], saved[len(names) :], named)

    return (*arrays.values(), *results), formula


def _group_softmax(
    direct: Direct, call: GroupSoftmaxCall, arrays: Named, result: Tensor
) -> Derivative:
    def formula(grads: Any, y: Tensor, index: Tensor) -> Named:
        return {"src": groups.of_softmax(TorchOperations(direct.invoke), call, grads[0], y, index)}

    return (result, _index_of(call.plan) if call.plan else list(arrays.values())[1]), formula


def _scatter(direct: Direct, call: ScatterCall, arrays: Named, *results: Tensor) -> Derivative:
    reduce = call.name
    index = _index_of(call.plan) if call.plan else arrays["the index"]
    if not _is_torchs_own(call, arrays):
        named = arrays | {"the index": index}
        return _by_shared_formula(groups.of_scatter, direct, call, named, *results)

    def formula(grads: Any, index: Tensor, *values: Tensor) -> Named:
        scattered = Scattered(
            Direct(direct.invoke, plan=call.plan), call.axis, index, call.elementwise
        )
        for_x, for_src = scattered.gradients(reduce, call.include_self, grads[0], *values)
        return {"x": for_x, "src": for_src}

    values = (arrays["x"], arrays["src"], *results)
    return (index, *(map(shape_only, values) if reduce in LINEAR else values)), formula


def _segments(direct: Direct, call: SegmentCall, arrays: Named, *results: Tensor) -> Derivative:
    if not _is_torchs_own(call, arrays):
        return _by_shared_formula(groups.of_segments, direct, call, arrays, *results)
    reduce, axis = call.name, call.axis

    def formula(grads: Any, offsets: Tensor, src: Tensor, result: Tensor) -> Named:
        return {"src": of_segments(direct, reduce, grads[0], src, offsets, result, axis)}

    values = (arrays["src"], *results)
    return (arrays["offsets"], *(map(shape_only, values) if reduce in LINEAR else values)), formula


DERIVATIVES: dict[type[Call], Callable[..., Derivative]] = {
    ReduceCall: _reduce,
    VecdotCall: _vecdot,
    AverageCall: _average,
    GroupSoftmaxCall: _group_softmax,
    MatmulCall: _matmul,
    ScanCall: _scan,
    RowWiseCall: _row_wise,
    ScatterCall: _scatter,
    SegmentCall: _segments,
    BagCall: lambda direct, *others: of_bags(*others),
}
