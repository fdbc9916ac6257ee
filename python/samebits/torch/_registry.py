"""The kernels of the table's handlers."""

import functools
from typing import Any

import torch

from .._torch import private
from .._torch.private import has_kernel, schema_of
from . import _autograd_kernels, _composites, _layer_kernels, _norms
from ._dense import Handler
from ._derivatives import RULES
from ._kernels import DEVICES, OTHER_LAYOUTS, Entry, fall_through, serving, stock_kernel, with_out
from ._table import (
    NATIVE_NORMS,
    TABLE,
    UNSERVED,
    WHOLE_LAYERS,
    Row,
    overloads_of,
    public_name,
)


def _handler_for(row: Row, op: Any) -> Handler:
    if outs := [argument.name for argument in schema_of(op).arguments if argument.is_out]:
        return with_out(row, outs)
    if row.operator.endswith("_") and "put" not in row.operator:
        return lambda x, *args, **kwargs: row.handler(x, *args, into=x, **kwargs)
    return row.handler


def _counter(op: Any, name: str, key: str, cause: str) -> Handler:
    """A kernel whose every call falls through."""
    stock = stock_kernel(op, key)
    return lambda *args, **kwargs: fall_through(op, name, stock, cause, args, kwargs)


def _layer_entries() -> list[Entry]:
    """The kernels of whole layers below autograd, which inference mode and torch.func reach."""
    cudnn = torch.ops.aten.cudnn_batch_norm.default
    entries = [(cudnn, key, _norms.cudnn_batch_norm) for key in ("CUDA", "AutogradCUDA")]
    for layer in WHOLE_LAYERS:
        (op,), name = overloads_of(layer.operator, "default"), public_name(layer.operator)
        handler = torch.no_grad()(layer.handler)
        for key in layer.devices:
            stock = stock_kernel(op, key)
            if private.is_composite(op):
                entries.append((op, key, _layer_kernels.kernel_for(name, handler, stock)))
            else:
                entries.append((op, key, serving(op, name, handler, stock)))
    return entries


@functools.cache
def kernels() -> list[Entry]:
    """Made once, while torch's kernels are in place."""
    entries = []
    for row in (*TABLE, *NATIVE_NORMS):
        name = public_name(row.operator)
        for op in overloads_of(row.operator, row.overloads):
            for key in DEVICES:
                entries.append(
                    (
                        op,
                        key,
                        serving(
                            op, name, _handler_for(row, op), stock_kernel(op, key), row.reduces
                        ),
                    )
                )
                if op in _composites.DIFFERENTIATED:
                    unserved = functools.partial(fall_through, op, name, op.decompose)
                    entries.append(
                        (op, f"Autograd{key}", _composites.autograd_kernel(op, unserved))
                    )
            for key in OTHER_LAYOUTS:
                if has_kernel(op, key) and row.reduces is None:
                    entries.append((op, key, _counter(op, name, key, f"a {key} tensor")))
    entries += [
        (torch.ops.aten.nanmean.out, f"Autograd{key}", _composites.nanmean_into) for key in DEVICES
    ]
    for operator, overloads in UNSERVED:
        for op in overloads_of(operator, overloads):
            for key in [*DEVICES, *OTHER_LAYOUTS]:
                if has_kernel(op, key):
                    entries.append(
                        (op, key, _counter(op, public_name(operator), key, "it is not covered"))
                    )
    return entries + _layer_entries()


@functools.cache
def kernels_with_keyset() -> list[Entry]:
    """The same for the operators whose derivative is replaced. These take the dispatch keys."""
    served = {(op, key): kernel for op, key, kernel in kernels()}
    entries = [
        (op, f"Autograd{key}", _autograd_kernels.kernel_for(op, key, served.get((op, key))))
        for op in RULES
        for key in DEVICES
    ]
    for layer in WHOLE_LAYERS:
        (op,), name = overloads_of(layer.operator, "default"), public_name(layer.operator)
        for key in (f"Autograd{device}" for device in layer.devices):
            stock = torch.library.get_kernel(op, key).call_boxed
            entries.append((op, key, _layer_kernels.kernel_for(name, layer.handler, stock, 1)))
    return entries
