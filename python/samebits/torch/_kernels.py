"""The kinds of kernel that the override registers, and their registration."""

import collections
import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._torch import private
from .._torch.private import schema_of, tree_leaves, tree_map_only
from ._dense import Handler
from ._pointwise import floating
from ._state import FELL_THROUGH, SERVED, SETTINGS, FallthroughError, is_refusal, require
from ._table import BINDING, Row

DEVICES = ("CPU", "CUDA")
OTHER_LAYOUTS = [
    layout + device
    for layout in ("Sparse", "SparseCsr", "Quantized", "NestedTensor")
    for device in DEVICES
]
# An overload, a dispatch key and a kernel.
Entry = tuple[Any, str, Handler]
_WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


# These convert integers to floats first, so a number need not fit the integers beside it.
_GIVING_FLOATS = ("aten::div", "aten::special_", "aten::xlogy")


def _as_tensor(number: Any, beside: Any, gives_floats: bool) -> Tensor:
    """A tensor without axes that is promoted as the number is."""
    dtype = torch.result_type(number, beside)
    dtype = floating(dtype) if gives_floats else dtype
    is_unsigned = type(number) is int and number >= 2**63
    wide = torch.tensor(
        number, dtype=torch.uint64 if is_unsigned else _WIDEST[type(number)], device="cpu"
    )
    return wide if getattr(beside, "ndim", 0) > 0 and beside.dtype is dtype else wide.to(dtype)


def stock_kernel(op: Any, key: str) -> Handler:
    kernel = functools.partial(torch.library.get_kernel(op, key).call_boxed, private.key_set(key))
    kinds = [str(argument.type) for argument in schema_of(op).arguments if not argument.kwarg_only]
    if kinds[:2] != ["Tensor", "Tensor"]:
        return kernel
    may_give_floats = op.name().startswith(_GIVING_FLOATS)

    # As in `x + 1`, the dispatcher may hand us a number for a tensor, but will not take it back.
    def with_tensors(x: Any, y: Any, *args: Any, **kwargs: Any) -> Any:
        gives_floats = may_give_floats and kwargs.get("rounding_mode") is None
        first = _as_tensor(x, y, gives_floats) if type(x) in _WIDEST else x
        second = _as_tensor(y, x, gives_floats) if type(y) in _WIDEST else y
        return kernel(first, second, *args, **kwargs)

    return with_tensors


def fall_through(op: Any, name: str, stock: Handler, cause: object, args: Any, kwargs: Any) -> Any:
    """Gives a call to torch's kernel and counts it, or raises if strict.

    Torch's kernel runs in either case, so that bad input raises torch's own error. Neither bad
    input nor a call on an empty tensor is counted.
    """
    tensors = [leaf for leaf in tree_leaves(args) if isinstance(leaf, Tensor)]
    if any(tensor.numel() == 0 for tensor in tensors):
        return stock(*args, **kwargs)
    if SETTINGS.strict and (name in BINDING or SETTINGS.covers_all):
        if schema_of(op).is_mutable:
            # Nothing may be written. A tensor that is passed twice gets one copy, since torch
            # refuses some such calls.
            args, kwargs = tree_map_only(Tensor, functools.cache(torch.clone), (args, kwargs))
        # The error should name the user's call, and not one that its kernel makes.
        with contextlib.suppress(FallthroughError):
            stock(*args, **kwargs)
        raise FallthroughError(f"samebits does not serve this call of {name}: {cause}")
    result = stock(*args, **kwargs)
    FELL_THROUGH[name] += 1
    return result


def with_out(row: Row, names: list[str]) -> Handler:
    """The row's handler, with its results copied into the `out` arguments of these names."""

    def handler(x: Tensor, *args: Any, **kwargs: Any) -> Any:
        outs = [kwargs.pop(name) for name in names]
        if row.out_converts and kwargs.get("dtype") is None:
            # A complex variance is real, and takes no conversion.
            kwargs["dtype"] = None if x.is_complex() and not outs[0].is_complex() else outs[0].dtype
        require(
            len(outs) == 1 or not outs[0].is_set_to(outs[1]) or outs[0].numel() == 0,
            "outputs that overlap",
        )
        results = row.handler(x, *args, **kwargs)
        pairs = list(zip(outs, results if len(outs) > 1 else [results], strict=True))
        for out, result in pairs:
            is_mask = (result.dtype, out.dtype) in (
                (torch.bool, torch.uint8),
                (torch.uint8, torch.bool),
            ) and row.operator in ("any", "all")
            require(
                out.device == result.device and (out.dtype == result.dtype or is_mask),
                "out's device or dtype",
            )
        for out, result in pairs:
            private.resize_out(out, result.shape).copy_(result)
        return tuple(outs) if len(outs) > 1 else outs[0]

    return handler


def serving(
    op: Any, name: str, handler: Handler, stock: Handler, applies: Callable[..., bool] | None = None
) -> Handler:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if applies is not None and not applies(*args, **kwargs):
            return stock(*args, **kwargs)
        try:
            result = handler(*args, **kwargs)
        except Exception as error:
            if not is_refusal(error):
                raise
            cause = str(error)
        else:
            SERVED[name] += 1
            return result
        return fall_through(op, name, stock, cause, args, kwargs)

    return kernel


# Removing a kernel frees it, though another thread may have entered it and be waiting for the GIL.
# So we hold on to removed kernels for far longer than such a wait can last.
_GRACE_SECONDS = 5
_retired: collections.deque[tuple[float, list[Any]]] = collections.deque()


class Registration:
    """Puts every kernel into torch's dispatcher, or none if one fails."""

    def __init__(self, plain: Sequence[Entry], with_keyset: Sequence[Entry] = ()) -> None:
        self.entries = (*plain, *with_keyset)
        self.library = torch.library.Library("aten", "IMPL")
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
                for op, key, kernel in plain:
                    self.library.impl(op, kernel, key, allow_override=True)
                for op, key, kernel in with_keyset:
                    self.library.impl(op, kernel, key, with_keyset=True, allow_override=True)
        except BaseException:
            private.unregister(self.library)
            raise
        finally:
            self.forget_dispatch_choices()

    def forget_dispatch_choices(self) -> None:
        for op, _, _ in self.entries:
            private.forget_kernels(op)

    def close(self) -> None:
        now = time.monotonic()
        while _retired and now - _retired[0][0] > _GRACE_SECONDS:
            _retired.popleft()
        _retired.append((now, [torch.library.get_kernel(op, key) for op, key, _ in self.entries]))
        private.unregister(self.library)
        self.forget_dispatch_choices()
