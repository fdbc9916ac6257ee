"""Keeps Inductor from compiling reductions of its own, which would bypass the override.

Each covered operator gets a decomposition into its opaque twin, in forward and backward graphs.
"""

import contextlib
import functools
import hashlib
import pathlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from .._torch.private import compiler, has_any_kernel, is_composite, schema_of
from . import _escapes, _folding, _norms
from ._opaque import twin_of
from ._state import SETTINGS, RefusalError
from ._table import NATIVE_NORMS, TABLE, overloads_of

# For each kind of patch, the code that had been compiled last when it was removed.
_newest_code_when_removed: dict[str, object] = {}
_is_code_exact = False


def _put(op: Any) -> Any:
    stock = compiler().decomposition_of(op) or (lambda *args: NotImplemented)
    twin = twin_of(torch.ops.aten.index_put.default)

    def put(x: Any, indices: Any, values: Any, accumulate: bool = False) -> Any:
        return twin(x, indices, values, True) if accumulate else stock(x, indices, values)

    return put


def _reducing(op: Any, reduces: Any) -> Any:
    stock = compiler().decomposition_of(op) or (lambda *args, **kwargs: NotImplemented)
    twin = twin_of(op)

    def decompose(x: Any, *args: Any, **kwargs: Any) -> Any:
        return (twin if reduces(x, *args, **kwargs) else stock)(x, *args, **kwargs)

    return decompose


def _norm(op: Any, handler: Any) -> Any:
    """The handler, or Inductor's own decomposition for a call that it refuses."""
    stock = compiler().decomposition_of(op) or (lambda *args: NotImplemented)

    def decompose(*args: Any) -> Any:
        try:
            return handler(*args)
        except RefusalError:
            return stock(*args)

    return decompose


@functools.cache
def _decompositions() -> dict[Any, Any]:
    aten = torch.ops.aten
    table = {op: _put(op) for op in (aten.index_put.default, aten._unsafe_index_put.default)}
    for row in TABLE:
        packet = getattr(aten, row.operator)
        for op in (getattr(packet, name) for name in packet.overloads()):
            if schema_of(op).is_mutable or not has_any_kernel(op):
                continue
            # Composites become other overloads before a graph is made.
            if not is_composite(op):
                table[op] = _reducing(op, row.reduces) if row.reduces else twin_of(op)
    norms = {
        aten._native_batch_norm_legit_functional.default: _norms.functional_batch_norm,
        aten._native_batch_norm_legit_no_training.default: _norms.batch_norm_in_evaluation,
    }
    for row in NATIVE_NORMS:
        norms |= dict.fromkeys(overloads_of(row.operator, row.overloads), row.handler)
    return table | {op: _norm(op, handler) for op, handler in norms.items()}


@contextlib.contextmanager
def _decomposing(table: dict[Any, Any]) -> Iterator[dict[Any, Any]]:
    """Yields the entries that `table` displaces. None stands for no decomposition."""
    displaced = {op: compiler().decomposition_of(op) for op in table}
    try:
        compiler().set_decompositions(table)
        yield displaced
    finally:
        compiler().set_decompositions(displaced)


def _tracing_own_patterns_with(stock: dict[Any, Any], trace: Any) -> Any:
    """Inductor traces its patterns once, on first use, with the decompositions of that moment.

    With ours, its pattern for a hand-written softmax would match the twins and put a reduction of
    Inductor's in their place, and would match nothing after `disable`.
    """

    def trace_pattern(search_fn: Any, *args: Any, **kwargs: Any) -> Any:
        is_own = compiler().is_inductors_own(search_fn)
        with _decomposing(stock if is_own else {}):
            return trace(search_fn, *args, **kwargs)

    return trace_pattern


@functools.cache
def _cache_tag() -> str:
    """Inductor's caches outlive an upgrade, and these files decide what a graph becomes."""
    package = pathlib.Path(__file__).parents[1]
    files = sorted([*package.glob("torch/*.py*"), *package.glob("_torch/*.py*")])
    return "+samebits-" + hashlib.sha256(b"".join(f.read_bytes() for f in files)).hexdigest()[:16]


def _tag_of_settings() -> str:
    return _cache_tag() + "-all" * SETTINGS.covers_all + "-exact" * SETTINGS.may_be_exact


@contextlib.contextmanager
def _wrapping(owner: object, name: str, wrap: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(wrap(original)))
    try:
        yield
    finally:
        setattr(owner, name, original)


@contextlib.contextmanager
def _hiding(table: dict[Any, Any]) -> Iterator[None]:
    with _decomposing(table) as stock:
        trace_pattern = functools.partial(_tracing_own_patterns_with, stock)
        with _wrapping(*compiler().pattern_tracer, trace_pattern):
            yield


def between_compilations() -> contextlib.AbstractContextManager[Any]:
    """Waits for other threads' compilations, which would else cache a half-patched graph."""
    return compiler().lock


@contextlib.contextmanager
def _recompiling(kind: str) -> Iterator[None]:
    """Drops the code that was compiled without this kind of patch, which has Inductor's kernels."""
    if compiler().newest_code() is not _newest_code_when_removed.get(kind):
        compiler().forget_compiled_code()
    try:
        yield
    finally:
        _newest_code_when_removed[kind] = compiler().newest_code()


def follow_order() -> None:
    """Drops compiled code when the order becomes exact or stops being so, since graphs differ."""
    global _is_code_exact
    if _is_code_exact != SETTINGS.may_be_exact:
        with between_compilations():
            compiler().forget_compiled_code()
        _is_code_exact = SETTINGS.may_be_exact


@contextlib.contextmanager
def keeping_reductions() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        patches.enter_context(_hiding(_decompositions()))
        patches.enter_context(compiler().tagging_caches(_tag_of_settings))
        # Otherwise a sampler's softmax would be gone before the decompositions see it.
        patches.enter_context(compiler().keeping_softmax_of_samplers())
        patches.enter_context(_wrapping(*compiler().joint_passes, _folding.folding_first()))
        graph_class = compiler().compiled_graph_class
        patches.enter_context(_wrapping(graph_class, "__init__", _escapes.recording))
        patches.enter_context(_wrapping(graph_class, "__call__", _escapes.reporting))
        patches.enter_context(_recompiling("reductions"))
        yield


@contextlib.contextmanager
def keeping_products(names: Iterable[str]) -> Iterator[None]:
    """On top of `keeping_reductions`."""
    ops = [getattr(torch.ops.aten, name).default for name in (*names, "mv")]
    with _hiding({op: twin_of(op) for op in ops}), _recompiling("products"):
        yield
