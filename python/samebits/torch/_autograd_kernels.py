"""Kernels that stand in for torch's autograd kernels, and record our derivatives instead."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._torch import private
from .._torch.gradients import HALVES, dense
from .._torch.private import any_requires_grad, below_autograd_and_views, is_in_forward_mode
from .._torch.tensors import has_own_dispatch
from ._dense import Handler
from ._derivatives import OUT_OF_PLACE, RULES, Derivative

_DTYPES = frozenset((*HALVES, torch.float32, torch.float64, torch.complex64, torch.complex128))


class SamebitsReduction(private.SingleLevelFunction):
    """Attaches a derivative to results that are already computed.

    The class's name shows in their `grad_fn`. It is a single-level Function because torch.func
    runs an autograd kernel once for each nested transform, and an ordinary Function would try to
    handle all of them at once.
    """

    @staticmethod
    def forward(ctx: Any, derivative: Derivative, results: list[Tensor], *inputs: Tensor) -> Any:
        ctx.formula, ctx.inputs = derivative.formula, len(inputs)
        ctx.save_for_backward(*derivative.saved, *(results if derivative.needs_results else ()))
        # Zeros for an unused result would turn an infinite derivative into NaN.
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        if all(grad is None for grad in grads):
            return (None,) * (2 + ctx.inputs)
        return None, None, *ctx.formula(dense(grads), *ctx.saved_tensors)


def _suits_our_formulas(args: Sequence[Any]) -> bool:
    """Whether the values are dense, ordinary and without a tangent. An index may be anything."""
    tensors = args[0] if isinstance(args[0], list) else args
    values = [t for t in tensors if isinstance(t, Tensor)]
    return all(
        t.dtype in _DTYPES
        and t.layout == torch.strided
        and not (t.is_nested or has_own_dispatch(t))
        and (not is_in_forward_mode() or forward_ad.unpack_dual(t).tangent is None)
        for t in values
        if t is values[0] or t.is_floating_point() or t.is_complex()
    )


def kernel_for(op: Any, device: str, served: Handler | None) -> Handler:
    """`served` is the override's kernel for the device, if this overload has one."""
    rule, out_of_place = RULES[op], OUT_OF_PLACE.get(op)
    stock = torch.library.get_kernel(op, f"Autograd{device}").call_boxed
    plain_keys = private.key_set(device, f"Autograd{device}").raw_repr()
    shortcut = None if out_of_place else served

    def kernel(keyset: Any, *args: Any, **kwargs: Any) -> Any:
        if not (torch.is_grad_enabled() and any_requires_grad(*args)):
            # Going on through the dispatcher would enter Python a second time, so a call on
            # ordinary tensors goes straight to the override's kernel.
            if shortcut and keyset.raw_repr() == plain_keys and not is_in_forward_mode():
                with below_autograd_and_views():
                    return shortcut(*args, **kwargs)
            return stock(keyset, *args, **kwargs)
        derivative = rule(*args, **kwargs) if _suits_our_formulas(args) else None
        if derivative is None:
            return stock(keyset, *args, **kwargs)
        if out_of_place:
            return args[0].copy_(out_of_place(args[0].clone(), *args[1:], **kwargs))
        with below_autograd_and_views():
            result = op.redispatch(keyset & private.KEYS_BELOW_AUTOGRAD, *args, **kwargs)
        results = [result] if isinstance(result, Tensor) else list(result)
        with private.allow_single_level_functions():
            recorded = SamebitsReduction.apply(derivative, results, *derivative.inputs)  # type: ignore[attr-defined]
        return recorded[0] if isinstance(result, Tensor) else type(result)(recorded)

    return kernel
