"""Opaque operators that each stand for a twin and the cast or product before it."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import VecdotCall
from .._dtypes import code_of
from .._torch.private import below_autograd, schema_of
from .._torch.tensors import CONTEXT
from ._dense import Handler
from ._opaque import contiguous, twin_of
from ._state import SERVED, SETTINGS, is_refusal
from ._table import TABLE, public_name

aten = torch.ops.aten
_LIBRARY = torch.library.Library("samebits", "FRAGMENT")


def _define(name: str, signature: str, counted_as: str, folded: Handler, unfolded: Handler) -> Any:
    """`unfolded` is what the graph did before. It runs if the override is off or refuses."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with below_autograd():
            if SETTINGS.is_on:
                try:
                    result = contiguous(folded(*args, **kwargs))
                except Exception as error:
                    if not is_refusal(error):
                        raise
                else:
                    SERVED[counted_as] += 1
                    return result
            return unfolded(*args, **kwargs)

    _LIBRARY.define(name + signature, tags=[torch.Tag.flexible_layout])
    _LIBRARY.impl(name, call, "CompositeExplicitAutograd")
    torch.library.register_fake(f"samebits::{name}", unfolded, lib=_LIBRARY)
    return getattr(torch.ops.samebits, name).default


def _with_our_nan(result: Tensor) -> Tensor:
    """A GPU's casts and divisions give a NaN of their own."""
    return result.nan_to_num_(torch.nan, torch.inf, -torch.inf)


@functools.cache
def widening_twin_of(op: Any) -> Any:
    """`op(x.float(), ...)`, for an operator to which torch gives no `dtype` argument."""
    operator, schema = op.overloadpacket.__name__, str(schema_of(op))
    handler = next(row.handler for row in TABLE if row.operator == operator)

    def folded(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        if operator.endswith("softmax"):
            return handler(x, args[0], half_to_float=True)
        if operator in ("amax", "amin"):
            return _with_our_nan(handler(x, *args, **kwargs).float())
        return handler(x, *args, **kwargs, dtype=torch.float32)

    def unfolded(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        return twin_of(op)(x.float(), *args, **kwargs)

    name = public_name(operator)
    return _define(f"widening_{name}", schema[schema.index("(") :], name, folded, unfolded)


@functools.cache
def of_products(name: str) -> Any:
    """The "sum" or "mean" of `x.to(dtype) * y.to(dtype)` over rising, neighbouring axes."""

    def folded(x: Tensor, y: Tensor, dim: Sequence[int], keepdim: bool, dtype: Any) -> Any:
        first, last = dim[0], dim[-1]
        x, y = (factor.flatten(first, last) for factor in torch.broadcast_tensors(x, y))
        total = VecdotCall(first, False, code_of(dtype), SETTINGS.order).run(CONTEXT, x, y)
        if name == "mean":
            # A GPU would multiply by the reciprocal of a Python number.
            total = _with_our_nan(total.div_(total.new_full((), x.shape[first])))
        kept = [1] * len(dim) if keepdim else []
        return total.reshape([*x.shape[:first], *kept, *x.shape[first + 1 :]])

    def unfolded(x: Tensor, y: Tensor, dim: Sequence[int], keepdim: bool, dtype: Any) -> Any:
        op = aten.mean.dim if name == "mean" else aten.sum.dim_IntList
        return twin_of(op)(x.to(dtype) * y.to(dtype), dim, keepdim)

    signature = "(Tensor x, Tensor y, int[] dim, bool keepdim, ScalarType dtype) -> Tensor"
    return _define(f"{name}_of_products", signature, name, folded, unfolded)
