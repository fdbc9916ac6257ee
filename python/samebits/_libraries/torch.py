"""Torch tensors. `samebits._torch` checks them and records their gradients."""

from typing import Any

import torch

from .. import _core
from .._dtypes import CODES, code_of
from .._torch import autograd, operators
from .._torch.private import (
    count_dispatch_modes,
    is_in_forward_mode,
    is_inside_torch_func,
    is_jit_tracing,
)
from .._torch.tensors import CONTEXT, REAL_FLOATS

_UNSIGNED = frozenset(getattr(torch, name) for name in CODES if name.startswith("uint"))
FLOAT32 = torch.float32

invoke = autograd.invoke


def reduce(call: _core.ReduceCall, x: Any) -> Any:
    # A tiny call must cost less than torch's own, so an ordinary tensor skips `invoke`.
    if (
        count_dispatch_modes()
        or is_inside_torch_func()
        or x.requires_grad
        or x.dtype not in REAL_FLOATS
        or x.storage_offset()
        or x.is_neg()
        or is_in_forward_mode()
        or is_jit_tracing()
    ):
        return invoke(call, {"the input": x}, None)
    return call.run(CONTEXT, x)


def check_writable(name: str, x: Any) -> None:
    if x.is_neg():
        raise ValueError(f"{name} is a lazily negated view")


def is_traced(x: Any) -> bool:
    return bool(count_dispatch_modes()) and operators.is_traced({"x": x})


def repeated(value: int, count: int, dtype: Any, like: Any) -> Any:
    return torch.full((), value, dtype=dtype or torch.int64, device=like.device).expand(count)


def device_name(x: Any) -> None:
    return None


def on_device(x: Any, name: None) -> Any:
    return x


def as_array(x: Any) -> Any:
    return x


def sum_dtype(x: Any) -> int | None:
    return CODES["int64"] if x.dtype in _UNSIGNED else None


def promoted_dtype(x: Any, y: Any) -> int:
    try:
        return code_of(torch.promote_types(x.dtype, y.dtype))
    except RuntimeError as error:
        raise TypeError(f"torch does not promote {x.dtype} and {y.dtype}; pass dtype") from error
