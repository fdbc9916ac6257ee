"""Forced plans and recorded routes, for tests and tuning.

Only `other_tensor_cores` can change a result.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _core, explain
from ._dtypes import code_of


@contextlib.contextmanager
def forced(route: str | None = None, shape: tuple[int, int, int] | None = None) -> Iterator[None]:
    """Make this thread's GPU calls read their input by `route`, in blocks of (x, y, steps).

    A call that the choice cannot serve raises ValueError. Uses do not nest.
    """
    _core.force(route, shape)
    try:
        yield
    finally:
        _core.force(None, None)


class ProductTile(NamedTuple):
    """How a GPU's block cuts up a matrix product. src/product/kernels/tile.hpp has the details."""

    rows: int
    columns: int
    worker_rows: int
    worker_columns: int
    depth: int
    stages: int
    blocks: int = 1
    copiers: int = 0
    cluster_rows: int = 1
    cluster_columns: int = 1
    lines: int = 0


def product_tiles(route: str, dtype: Any) -> list[ProductTile]:
    """The tiles that the planner chooses from."""
    return [ProductTile(*fields) for fields in _core.product_tiles(route, code_of(dtype))]


@contextlib.contextmanager
def forced_product(route: str, tile: ProductTile | None = None) -> Iterator[None]:
    """Make this thread's matrix products on a GPU take `route`, and perhaps this tile.

    A call that the choice cannot serve raises ValueError. Uses do not nest.
    """
    _core.force_product(route, tile)
    try:
        yield
    finally:
        _core.force_product(None, None)


@contextlib.contextmanager
def forced_attention(
    route: str | None = None,
    *,
    warps: int = 0,
    lines: int = 0,
    slots: int = 0,
    blocks: int = 0,
    splits: bool | None = None,
) -> Iterator[None]:
    """Make this thread's attention on a GPU take `route`, or such tiles as far as they fit.

    Zeros leave a choice to the planner, and src/attention/kernels/tile.hpp has the details.
    So many `blocks` share all tasks, and `splits` makes each chunk of keys one. Uses do not nest.
    """
    _core.force_attention(route, warps, lines, slots, blocks, splits)
    try:
        yield
    finally:
        _core.force_attention(None, 0, 0, 0, 0, None)


@contextlib.contextmanager
def other_tensor_cores() -> Iterator[None]:
    """Make all GPUs take 8 products a step, so that they no longer follow the contract."""
    _core.imitate_other_tensor_cores(True)
    try:
        yield
    finally:
        _core.imitate_other_tensor_cores(False)


@contextlib.contextmanager
def instruction_set(name: str) -> Iterator[None]:
    """Make the CPU calls of all threads use one of `samebits.info()["instruction_sets"]`."""
    before = _core.instruction_set()
    _core.use_instruction_set(name)
    try:
        yield
    finally:
        _core.use_instruction_set(before)


def routes(op: str, x: Any, *arguments: Any, **keywords: Any) -> list[str]:
    """The route of each pass that the call would run."""
    return re.findall(r"^route (\w+)", explain(op, x, *arguments, **keywords), re.MULTILINE)


@contextlib.contextmanager
def recorded_routes() -> Iterator[list[str]]:
    """Yields a list that gets the routes of this thread's sweeps when the block ends.

    Norms, losses and the gradients of row-wise operations run as sweeps. The list also says how a
    grouped call sorted its index, or did without. Uses do not nest.
    """
    recorded: list[str] = []
    _core.record_sweeps(True)
    try:
        yield recorded
    finally:
        recorded += _core.record_sweeps(False)
