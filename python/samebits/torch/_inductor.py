"""Keeps Inductor from compiling reductions of its own, which would bypass the override.

Each covered operator gets a decomposition into its opaque twin, in forward and backward graphs.
"""

import contextlib
import functools
import hashlib
import pathlib
from collections.abc import Iterator
from typing import Any

import torch
import torch._dynamo
import torch._inductor.lowering  # on import it checks the decompositions, so it must come first
from torch._dynamo import convert_frame
from torch._inductor import config, decomposition, pattern_matcher
from torch._inductor.output_code import CompiledFxGraph

from . import _escapes
from ._opaque import twin_of
from ._table import TABLE

_undo = contextlib.ExitStack()
_newest_code_when_removed: object = None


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


@contextlib.contextmanager
def _decomposing(table: dict[Any, Any]) -> Iterator[dict[Any, Any]]:
    """Yields the entries that `table` displaces. None stands for no decomposition."""

    def write(entries: dict[Any, Any]) -> None:
        for op, function in entries.items():
            if function is None:
                decomposition.decompositions.pop(op, None)
            else:
                decomposition.decompositions[op] = function
        decomposition.fast_random_decomps.cache_clear()

    displaced = {op: decomposition.decompositions.get(op) for op in table}
    try:
        write(table)
        yield displaced
    finally:
        write(displaced)


def _tracing_own_patterns_with(stock: dict[Any, Any], trace: Any) -> Any:
    """Inductor traces its patterns once, on first use, with the decompositions of that moment.

    With ours, its pattern for a hand-written softmax would match the twins and put a reduction of
    Inductor's in their place, and would match nothing after `disable`.
    """

    def trace_pattern(search_fn: Any, *args: Any, **kwargs: Any) -> Any:
        is_own = getattr(search_fn, "__module__", "").startswith("torch._inductor.")
        with _decomposing(stock if is_own else {}):
            return trace(search_fn, *args, **kwargs)

    return trace_pattern


@functools.cache
def _cache_tag() -> str:
    """Inductor's caches outlive an upgrade, and these files decide what a graph becomes."""
    files = sorted(pathlib.Path(__file__).parent.glob("*.py*"))
    return "+samebits-" + hashlib.sha256(b"".join(f.read_bytes() for f in files)).hexdigest()[:16]


@contextlib.contextmanager
def _tagging_caches() -> Iterator[None]:
    compiler, tag = torch.compiler.config, _cache_tag()
    compiler.cache_key_tag += tag
    try:
        yield
    finally:
        compiler.cache_key_tag = compiler.cache_key_tag.replace(tag, "")


@contextlib.contextmanager
def _wrapping(owner: object, name: str, wrap: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(wrap(original)))
    try:
        yield
    finally:
        setattr(owner, name, original)


def _newest_code() -> object:
    """The last entry of the list by which Dynamo itself finds the code that it has compiled."""
    return next(reversed(convert_frame.output_codes.seen), None)


def between_compilations() -> contextlib.AbstractContextManager[Any]:
    """A graph that another thread compiled half with and half without us would be cached so."""
    return convert_frame.compile_lock


def install() -> None:
    with contextlib.ExitStack() as patches:
        stock = patches.enter_context(_decomposing(_decompositions()))
        patches.enter_context(_tagging_caches())
        # This pass drops the softmax of a sampler before the decompositions see it.
        patches.enter_context(config.patch(apply_gumbel_max_trick=False))
        for owner, name, wrap in [
            (
                pattern_matcher,
                "gen_pattern_and_search_gm",
                functools.partial(_tracing_own_patterns_with, stock),
            ),
            (CompiledFxGraph, "__init__", _escapes.recording),
            (CompiledFxGraph, "__call__", _escapes.reporting),
        ]:
            patches.enter_context(_wrapping(owner, name, wrap))
        # What was compiled meanwhile has Inductor's reductions in it.
        if _newest_code() is not _newest_code_when_removed:
            torch._dynamo.reset_code_caches()
        _undo.push(patches.pop_all())


def remove() -> None:
    global _newest_code_when_removed
    _undo.close()
    _newest_code_when_removed = _newest_code()
