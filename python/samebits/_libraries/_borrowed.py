"""Helpers for the adapters that lend their arrays to the core as `_core.Array`."""

from collections.abc import Callable
from typing import Any


def each(function: Callable[[Any], Any], arrays: Any) -> Any:
    """`function` of an array, or of both of a pair. None stays None."""
    if type(arrays) is tuple:
        return tuple(map(function, arrays))
    return None if arrays is None else function(arrays)


def owner(borrowed: Any) -> Any:
    """The library's array behind a `_core.Array`. Anything else is returned as it is."""
    return getattr(borrowed, "owner", borrowed)
