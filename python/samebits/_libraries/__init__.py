"""One adapter for each array library. None is imported before an array of its kind is seen."""

import importlib
import sys
from collections.abc import Callable
from typing import Any, Protocol


class Library(Protocol):
    def reduce(self, *arguments: Any) -> Any:
        """(reduction, x, axis, keepdims, dtype, out, inner_tree, explain), as in _core.reduce."""

    def invoke(self, function: Callable[..., Any], arrays: dict[str, Any], out: Any) -> Any:
        """Calls `function(*arrays, out, empty, stream, wait)` with the named arrays borrowed."""


_ARRAY_TYPES = (
    ("numpy", "ndarray"),
    ("numpy", "generic"),
    ("torch", "Tensor"),
    ("cupy", "ndarray"),
    ("jax", "Array"),
    ("jax.core", "Tracer"),
)


class _Libraries(dict[type, Library | None]):
    """The adapter for each type seen so far, or None for a type that is not an array."""

    def __missing__(self, kind: type) -> Library | None:
        for module, name in _ARRAY_TYPES:
            if module in sys.modules and issubclass(kind, getattr(sys.modules[module], name)):
                self[kind] = importlib.import_module(f"{__name__}.{module.split('.')[0]}")
                return self[kind]
        return None


LIBRARIES = _Libraries()
