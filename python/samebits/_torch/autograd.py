"""Makes direct calls such as `samebits.sum(tensor)` differentiable."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from .._core import (
    DEFAULT_LEAF,
    GROUP_REDUCTIONS,
    REDUCTIONS,
    ROW_WISE_OPERATIONS,
    SCANS,
    BagCall,
    Call,
    IndexCheck,
    MatmulCall,
    ReduceCall,
    RowWiseCall,
    ScanCall,
    ScatterCall,
    SegmentCall,
    VecdotCall,
)
from .._dtypes import code_of
from . import direct_layers, gradients, operators, row_gradients, tensors, transforms
from .bag_gradients import of_bags
from .derivative import Derivative, input_gradients, save_formula
from .gradients import NEED_RESULTS, shape_only
from .group_gradients import LINEAR, Scattered, of_segments
from .matmul_gradients import of_matmul
from .ordered import Axes
from .private import any_requires_grad, count_dispatch_modes, is_inside_torch_func
from .scan_gradients import of_scan
from .vecdot_gradients import of_vecdot

Named = dict[str, Tensor]


class Direct:
    """An `Ordered` made of direct calls, which need no override.

    They are differentiable themselves, which gives second derivatives. `where` masks every dense
    reduction, and `plan` replaces the index of every scatter.
    """

    def __init__(self, *, where: Tensor | None = None, plan: Any = None) -> None:
        self.where, self.plan = where, plan

    def _reduce(self, name: str, x: Tensor, axes: Axes, **settings: Any) -> Any:
        call = ReduceCall(REDUCTIONS.index(name), axes, keepdims=True, **settings)
        mask = {} if self.where is None else {"where": self.where}
        return invoke(call, {"the input": x, **mask}, None)

    def sum(self, x: Tensor, axes: Axes, dtype: Any = None) -> Any:
        return self._reduce("sum", x, axes, dtype=None if dtype is None else code_of(dtype))

    def prod(self, x: Tensor, axes: Axes) -> Any:
        return self._reduce("prod", x, axes)

    def amax(self, x: Tensor, axes: Axes) -> Any:
        return self._reduce("amax", x, axes)

    def norm(self, x: Tensor, axes: Axes, order: float, dtype: Any = None) -> Any:
        code = None if dtype is None else code_of(dtype)
        return self._reduce("vector_norm", x, axes, dtype=code, parameter=order)

    def std_mean(self, x: Tensor, axes: Axes, correction: float) -> Any:
        return self._reduce("std_mean", x, axes, parameter=correction)

    def row_wise(self, name: str, x: Tensor, axis: int) -> Any:
        return invoke(RowWiseCall(ROW_WISE_OPERATIONS.index(name), axis), {"the input": x}, None)

    def matmul(self, a: Tensor, b: Tensor) -> Any:
        return invoke(MatmulCall(None, DEFAULT_LEAF), {"a": a, "b": b}, None)

    def scan(
        self, name: str, x: Tensor, axis: int, dtype: Any = None, reverse: bool = False
    ) -> Any:
        code = None if dtype is None else code_of(dtype)
        return invoke(ScanCall(SCANS.index(name), axis, code, reverse), {"the input": x}, None)

    def scatter(
        self, x: Tensor, axis: int, index: Tensor, src: Tensor, reduce: str, elementwise: bool
    ) -> Any:
        check = IndexCheck.DEFERRED  # the forward call has checked the index
        call = ScatterCall(GROUP_REDUCTIONS.index(reduce), axis, check, elementwise, plan=self.plan)
        arrays = {"x": x, "src": src}
        return invoke(call, arrays if self.plan else {**arrays, "the index": index}, None)


DIRECT = Direct()


def _reduce(call: ReduceCall, arrays: Named, *results: Tensor) -> Derivative:
    name, x = call.name, arrays["the input"]
    dtype = None if call.dtype is None else tensors.DTYPES[call.dtype]

    def formula(grads: Any, x: Tensor, where: Tensor | None, *results: Tensor) -> Named:
        reduced = gradients.Reduced(Direct(where=where), x, call.axes, dtype, call.parameter, where)
        return {"the input": reduced.gradient(name, grads, results)}

    inputs = (shape_only(x) if name in LINEAR else x, arrays.get("where"))
    return (*inputs, *results) if name in NEED_RESULTS else inputs, formula


def _vecdot(call: VecdotCall, arrays: Named, result: Tensor) -> Derivative:
    def formula(grads: Any, x: Tensor, y: Tensor, where: Tensor | None) -> dict[str, Any]:
        for_x, for_y = of_vecdot(DIRECT, grads[0], x, y, call.axis, where)
        return {"x": for_x, "y": for_y}

    return (arrays["x"], arrays["y"], arrays.get("where")), formula


def _matmul(call: MatmulCall, arrays: Named, result: Tensor) -> Derivative:
    return of_matmul(DIRECT, arrays["a"], arrays["b"], arrays.get("bias"))


def _scan(call: ScanCall, arrays: Named, result: Tensor) -> Derivative:
    def formula(grads: Any, x: Tensor) -> Named:
        reverse = call.settings["reverse"]
        return {"the input": of_scan(DIRECT, call.name, grads[0], x, call.axis, reverse)}

    x = arrays["the input"]
    return (shape_only(x) if call.name == "cumsum" else x,), formula


def _row_wise(call: RowWiseCall, arrays: Named, result: Tensor) -> Derivative:
    name, axis, dtype = call.name, call.axis, arrays["the input"].dtype

    def of_rms_norm(grads: Any, x: Tensor, weight: Tensor | None) -> dict[str, Any]:
        for_x, for_weight = row_gradients.rms_norm(
            DIRECT, grads[0], x, weight, min(x.ndim, 1), call.eps
        )
        return {"the input": for_x, "weight": for_weight}

    def of_softmax(grads: Any, y: Tensor) -> dict[str, Any]:
        return {"the input": row_gradients.softmax(DIRECT, name, grads[0], y, axis, dtype)[0]}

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


def _scatter(call: ScatterCall, arrays: Named, result: Tensor) -> Derivative:
    reduce = call.name

    def formula(grads: Any, index: Tensor, *values: Tensor) -> Named:
        scattered = Scattered(Direct(plan=call.plan), call.axis, index, call.elementwise)
        for_x, for_src = scattered.gradients(reduce, call.include_self, grads[0], *values)
        return {"x": for_x, "src": for_src}

    index = _index_of(call.plan) if call.plan else arrays["the index"]
    values = (arrays["x"], arrays["src"], result)
    return (index, *(map(shape_only, values) if reduce in LINEAR else values)), formula


def _segments(call: SegmentCall, arrays: Named, result: Tensor) -> Derivative:
    reduce, axis = call.name, call.axis

    def formula(grads: Any, offsets: Tensor, src: Tensor, result: Tensor) -> Named:
        return {"src": of_segments(DIRECT, reduce, grads[0], src, offsets, result, axis)}

    values = (arrays["src"], result)
    return (arrays["offsets"], *(map(shape_only, values) if reduce in LINEAR else values)), formula


_DERIVATIVES: dict[type[Call], Callable[..., Derivative]] = {
    ReduceCall: _reduce,
    VecdotCall: _vecdot,
    MatmulCall: _matmul,
    ScanCall: _scan,
    RowWiseCall: _row_wise,
    ScatterCall: _scatter,
    SegmentCall: _segments,
    BagCall: of_bags,
}
# The input that `out` may be, for the calls that can work in place.
_UPDATED: dict[type[Call], str] = {
    RowWiseCall: "the input",
    ScanCall: "the input",
    ScatterCall: "x",
}


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, names: list[str], run: Any, *inputs: Tensor) -> Any:
        arrays = dict(zip(names, inputs, strict=True))
        result = run(call, arrays, None)
        results = result if isinstance(result, tuple) else (result,)
        save_formula(ctx, names, _DERIVATIVES[type(call)](call, arrays, *results))
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, None, None, *input_gradients(ctx, grads)


def _record(call: Call, arrays: Named, out: Any, run: Any = tensors.run) -> Any:
    if type(call) not in _DERIVATIVES:
        raise ValueError("the shard requires grad, and parts have none; pass shard.detach()")
    if out is None:
        return _Call.apply(call, list(arrays), run, *arrays.values())  # type: ignore[no-untyped-call]
    updated = _UPDATED.get(type(call))
    if updated is None or arrays[updated] is not out:
        raise ValueError("out cannot be used where a tensor requires grad, except to work in place")
    return out.copy_(_record(call, {**arrays, updated: out.clone()}, None))


def _derivative(call: Call, arrays: dict[str, Any], *results: Tensor) -> Derivative:
    if type(call) in direct_layers.FOR_CALLS:
        return direct_layers.composed_derivative(call, DIRECT, arrays)
    return _DERIVATIVES[type(call)](call, arrays, *results)


def _trace(call: Call, arrays: dict[str, Any]) -> Any:
    """Records the call and its derivative as operators that a compiler cannot look into."""
    records = torch.is_grad_enabled() and any_requires_grad(*arrays.values())
    if type(call) in direct_layers.FOR_CALLS:
        return direct_layers.invoke(call, DIRECT, arrays, None, records)
    return _record(call, arrays, None, operators.run) if records else operators.run(call, arrays)


def invoke(call: Call, arrays: dict[str, Any], out: Any) -> Any:
    """Runs a call on tensors, and records its derivative if one of them requires grad."""
    if is_inside_torch_func() and transforms.sees(arrays):
        operators.check_traceable(call, out, "torch.func")
        if operators.updates_statistics(call, arrays):
            raise ValueError("running statistics cannot be updated in torch.func")
        own = transforms.Transformed(call, list(arrays), invoke, _derivative)
        return transforms.apply(own, arrays)
    if count_dispatch_modes() and operators.is_traced(arrays):
        operators.check_traceable(call, out, "a traced graph")
        if not torch.compiler.is_exporting():
            return _trace(call, arrays)
        if operators.updates_statistics(call, arrays):
            raise ValueError("running statistics cannot be updated in an exported graph")
        return operators.export(call, arrays)
    records = tensors.prepare(arrays) and torch.is_grad_enabled()
    if type(call) in direct_layers.FOR_CALLS:
        return direct_layers.invoke(call, DIRECT, arrays, out, records)
    if records and not call.explain:
        return _record(call, arrays, out)
    return tensors.run(call, arrays, out)


def _run_exported(call: Call, arrays: dict[str, Any]) -> Any:
    return _trace(call, arrays) if operators.is_traced(arrays) else invoke(call, arrays, None)


operators.implement_exported(_run_exported)
