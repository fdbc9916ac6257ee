"""Forced plans and recorded routes, for tests and tuning. None of this changes a result."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from . import _core, explain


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

    Norms, losses and the gradients of row-wise operations run as sweeps. Uses do not nest.
    """
    recorded: list[str] = []
    _core.record_sweeps(True)
    try:
        yield recorded
    finally:
        recorded += _core.record_sweeps(False)
