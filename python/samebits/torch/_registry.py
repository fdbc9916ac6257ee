"""Puts the table's handlers into torch's dispatcher, and takes them out again."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._torch import private
from .._torch.private import has_kernel, schema_of, tree_leaves, tree_map_only
from . import _autograd_kernels, _composites, _layer_kernels, _norms
from ._dense import Handler
from ._derivatives import RULES
from ._state import FELL_THROUGH, SERVED, SETTINGS, FallthroughError, is_refusal, require
from ._table import (
    BINDING,
    NATIVE_NORMS,
    TABLE,
    UNSERVED,
    WHOLE_LAYERS,
    Row,
    overloads_of,
    public_name,
)

_DEVICES = ("CPU", "CUDA")
_OTHER_LAYOUTS = [
    layout + device
    for layout in ("Sparse", "SparseCsr", "Quantized", "NestedTensor")
    for device in _DEVICES
]
_libraries: list[torch.library.Library] = []


def _stock_kernel(op: Any, key: str) -> Handler:
    kernel = torch.library.get_kernel(op, key)
    return functools.partial(kernel.call_boxed, private.key_set(key))


def _fall_through(op: Any, name: str, stock: Handler, cause: object, args: Any, kwargs: Any) -> Any:
    """Gives a call to torch's kernel and counts it, or raises if strict.

    Torch's kernel runs in either case, so that bad input raises torch's own error. Neither bad
    input nor a call on an empty tensor is counted.
    """
    tensors = [leaf for leaf in tree_leaves(args) if isinstance(leaf, Tensor)]
    if any(tensor.numel() == 0 for tensor in tensors):
        return stock(*args, **kwargs)
    if SETTINGS.strict and name in BINDING:
        if schema_of(op).is_mutable:
            # Nothing may be written. A tensor that is passed twice gets one copy, since torch
            # refuses some such calls.
            args, kwargs = tree_map_only(Tensor, functools.cache(torch.clone), (args, kwargs))
        stock(*args, **kwargs)
        raise FallthroughError(f"samebits does not serve this call of {name}: {cause}")
    result = stock(*args, **kwargs)
    FELL_THROUGH[name] += 1
    return result


def _with_out(row: Row, names: list[str]) -> Handler:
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


def _handler_for(row: Row, op: Any) -> Handler:
    if outs := [argument.name for argument in schema_of(op).arguments if argument.is_out]:
        return _with_out(row, outs)
    if row.operator.endswith("_") and row.reduces is None:
        return lambda x, *args, **kwargs: row.handler(x, *args, into=x, **kwargs)
    return row.handler


def _kernel(
    op: Any, name: str, handler: Handler, stock: Handler, reduces: Callable[..., bool] | None = None
) -> Handler:
    def kernel(*args: Any, **kwargs: Any) -> Any:
        if reduces is not None and not reduces(*args):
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
        return _fall_through(op, name, stock, cause, args, kwargs)

    return kernel


def _counter(op: Any, name: str, key: str, cause: str) -> Handler:
    """A kernel whose every call falls through."""
    stock = _stock_kernel(op, key)
    return lambda *args, **kwargs: _fall_through(op, name, stock, cause, args, kwargs)


def _layer_entries() -> list[tuple[Any, str, Handler]]:
    """The kernels of whole layers below autograd, which inference mode and torch.func reach."""
    cudnn = torch.ops.aten.cudnn_batch_norm.default
    entries = [(cudnn, key, _norms.cudnn_batch_norm) for key in ("CUDA", "AutogradCUDA")]
    for layer in WHOLE_LAYERS:
        (op,), name = overloads_of(layer.operator, "default"), public_name(layer.operator)
        handler = torch.no_grad()(layer.handler)
        for key in layer.devices:
            stock = _stock_kernel(op, key)
            if private.is_composite(op):
                entries.append((op, key, _layer_kernels.kernel_for(name, handler, stock)))
            else:
                entries.append((op, key, _kernel(op, name, handler, stock)))
    return entries


@functools.cache
def kernels() -> list[tuple[Any, str, Handler]]:
    """(overload, dispatch key, kernel). Made once, while torch's kernels are in place."""
    entries = []
    for row in (*TABLE, *NATIVE_NORMS):
        name = public_name(row.operator)
        for op in overloads_of(row.operator, row.overloads):
            for key in _DEVICES:
                entries.append(
                    (
                        op,
                        key,
                        _kernel(
                            op, name, _handler_for(row, op), _stock_kernel(op, key), row.reduces
                        ),
                    )
                )
                if op in _composites.DIFFERENTIATED:
                    unserved = functools.partial(_fall_through, op, name, op.decompose)
                    entries.append(
                        (op, f"Autograd{key}", _composites.autograd_kernel(op, unserved))
                    )
            for key in _OTHER_LAYOUTS:
                if has_kernel(op, key) and row.reduces is None:
                    entries.append((op, key, _counter(op, name, key, f"a {key} tensor")))
    entries += [
        (torch.ops.aten.nanmean.out, f"Autograd{key}", _composites.nanmean_into) for key in _DEVICES
    ]
    for operator, overloads in UNSERVED:
        for op in overloads_of(operator, overloads):
            for key in [*_DEVICES, *_OTHER_LAYOUTS]:
                if has_kernel(op, key):
                    entries.append(
                        (op, key, _counter(op, public_name(operator), key, "it is not covered"))
                    )
    return entries + _layer_entries()


@functools.cache
def kernels_with_keyset() -> list[tuple[Any, str, Handler]]:
    """The same for the operators whose derivative is replaced. These take the dispatch keys."""
    served = {(op, key): kernel for op, key, kernel in kernels()}
    entries = [
        (op, f"Autograd{key}", _autograd_kernels.kernel_for(op, key, served.get((op, key))))
        for op in RULES
        for key in _DEVICES
    ]
    for layer in WHOLE_LAYERS:
        (op,), name = overloads_of(layer.operator, "default"), public_name(layer.operator)
        for key in (f"Autograd{device}" for device in layer.devices):
            stock = torch.library.get_kernel(op, key).call_boxed
            entries.append((op, key, _layer_kernels.kernel_for(name, layer.handler, stock, 1)))
    return entries


def _forget_dispatch_choices() -> None:
    for op, _, _ in (*kernels(), *kernels_with_keyset()):
        private.forget_kernels(op)


def install() -> None:
    """Registers every kernel, or none if one fails."""
    plain, with_keyset = kernels(), kernels_with_keyset()
    library = torch.library.Library("aten", "IMPL")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for op, key, kernel in plain:
                library.impl(op, kernel, key, allow_override=True)
            for op, key, kernel in with_keyset:
                library.impl(op, kernel, key, with_keyset=True, allow_override=True)
    except BaseException:
        private.unregister(library)
        raise
    finally:
        _forget_dispatch_choices()
    _libraries.append(library)


def remove() -> None:
    private.unregister(_libraries.pop())
    _forget_dispatch_choices()


def is_installed() -> bool:
    return bool(_libraries)
