"""Runs direct calls such as `samebits.sum(tensor)` under autograd, a tracer or torch.func."""

from typing import Any

import torch
from torch import Tensor

from .._core import AttentionCall, Call, GroupSoftmaxCall, RowWiseCall, ScanCall, ScatterCall
from . import attention, direct_layers, operators, tensors, transforms
from .call_derivatives import DERIVATIVES, Named
from .derivative import Derivative, input_gradients, save_formula
from .direct import Direct
from .private import any_requires_grad, count_dispatch_modes, is_inside_torch_func

# The input that `out` may be, for the calls that can work in place.
_UPDATED: dict[type[Call], str] = {
    RowWiseCall: "the input",
    ScanCall: "the input",
    ScatterCall: "x",
    GroupSoftmaxCall: "src",
}


class _Call(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Call, names: list[str], run: Any, *inputs: Tensor) -> Any:
        arrays = dict(zip(names, inputs, strict=True))
        result = run(call, arrays, None)
        results = result if isinstance(result, tuple) else (result,)
        save_formula(ctx, names, DERIVATIVES[type(call)](DIRECT, call, arrays, *results))
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return None, None, None, *input_gradients(ctx, grads)


def _record(call: Call, arrays: Named, out: Any, run: Any) -> Any:
    if type(call) not in DERIVATIVES:
        raise ValueError("the shard requires grad, and parts have none; pass shard.detach()")
    if out is None:
        return _Call.apply(call, list(arrays), run, *arrays.values())  # type: ignore[no-untyped-call]
    updated = _UPDATED.get(type(call))
    if updated is None or arrays[updated] is not out:
        raise ValueError("out cannot be used where a tensor requires grad, except to work in place")
    return out.copy_(_record(call, {**arrays, updated: out.clone()}, None, run))


def _derivative(call: Call, arrays: dict[str, Any], *results: Tensor) -> Derivative:
    if type(call) is AttentionCall:
        return attention.derivative(call, DIRECT, arrays)
    if type(call) in direct_layers.FOR_CALLS:
        return direct_layers.composed_derivative(call, DIRECT, arrays)
    return DERIVATIVES[type(call)](DIRECT, call, arrays, *results)


def _run(call: Call, arrays: dict[str, Any], out: Any, requires_grad: bool, run: Any) -> Any:
    records = requires_grad and torch.is_grad_enabled()
    if type(call) in direct_layers.FOR_CALLS:
        return direct_layers.invoke(call, DIRECT, arrays, out, records)
    if type(call) is AttentionCall:
        return attention.invoke(call, DIRECT, arrays, out, records)
    if records and not call.explain:
        return _record(call, arrays, out, run)
    return run(call, arrays, out)


def _trace(call: Call, arrays: dict[str, Any]) -> Any:
    """Records the call and its derivative as operators that a compiler cannot look into."""
    return _run(call, arrays, None, any_requires_grad(*arrays.values()), operators.run)


def invoke(call: Call, arrays: dict[str, Any], out: Any) -> Any:
    """Runs a call on tensors, and records its derivative if one of them requires grad."""
    if is_inside_torch_func() and transforms.sees(arrays):
        operators.check_traceable(call, out, "torch.func")
        operators.check_updates_nothing(call, arrays, "torch.func")
        own = transforms.Transformed(call, list(arrays), invoke, _derivative)
        return transforms.apply(own, arrays)
    if count_dispatch_modes() and operators.is_traced(arrays):
        operators.check_traceable(call, out, "a traced graph")
        if not torch.compiler.is_exporting():
            return _trace(call, arrays)
        operators.check_updates_nothing(call, arrays, "an exported graph")
        return operators.export(call, arrays)
    return _run(call, arrays, out, tensors.prepare(arrays), tensors.run)


def _run_exported(call: Call, arrays: dict[str, Any]) -> Any:
    return _trace(call, arrays) if operators.is_traced(arrays) else invoke(call, arrays, None)


DIRECT = Direct(invoke)
operators.implement_exported(_run_exported)
