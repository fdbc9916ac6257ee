"""Keeps Inductor from compiling reductions of its own, which would bypass the override.

Each covered operator gets a decomposition into its opaque twin, in forward and backward graphs.
"""

import functools
from typing import Any

import torch
import torch._dynamo
import torch._inductor.lowering  # on import it checks the decompositions, so it must come first
from torch._inductor import decomposition

from ._opaque import twin_of
from ._table import TABLE

_CACHE_TAG = "+samebits"
_replaced: dict[Any, Any] = {}
_graphs_when_removed = 0


def _graphs_compiled() -> int:
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


def _put(op: Any) -> Any:
    stock = decomposition.decompositions.get(op, lambda *args: NotImplemented)
    twin = twin_of(torch.ops.aten.index_put.default)

    def put(x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
        return twin(x, indices, values, True) if accumulate else stock(x, indices, values)

    return put


@functools.cache
def _decompositions() -> dict[Any, Any]:
    aten = torch.ops.aten
    table = {op: _put(op) for op in (aten.index_put.default, aten._unsafe_index_put.default)}
    for row in TABLE:
        packet = getattr(aten, row.operator)
        for op in (getattr(packet, name) for name in packet.overloads()):
            if op._schema.is_mutable or not torch._C._dispatch_has_kernel(op.name()):
                continue
            # Composites become other overloads before a graph is made.
            if not op.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
                table[op] = twin_of(op)
    return table


def install() -> None:
    ours = _decompositions()
    _replaced.update({op: decomposition.decompositions.get(op) for op in ours})
    decomposition.decompositions.update(ours)
    decomposition.fast_random_decomps.cache_clear()
    torch.compiler.config.cache_key_tag += _CACHE_TAG
    # What was compiled meanwhile has Inductor's reductions in it.
    if _graphs_compiled() != _graphs_when_removed:
        torch._dynamo.reset_code_caches()


def remove() -> None:
    global _graphs_when_removed
    for op, stock in _replaced.items():
        if stock is None:
            del decomposition.decompositions[op]
        else:
            decomposition.decompositions[op] = stock
    decomposition.fast_random_decomps.cache_clear()
    torch.compiler.config.cache_key_tag = torch.compiler.config.cache_key_tag.replace(
        _CACHE_TAG, ""
    )
    _graphs_when_removed = _graphs_compiled()
