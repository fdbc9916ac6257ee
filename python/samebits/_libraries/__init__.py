"""One adapter for each array library. None is imported before an array of its kind is seen."""

import importlib
import sys
from collections.abc import Callable
from typing import Any, Protocol


class Library(Protocol):
    def reduce(self, *arguments: Any) -> Any:
        """(reduction, x, axis, keepdims, dtype, out, inner_tree, explain), as in _core.reduce."""

    def invoke(
        self,
        function: Callable[..., Any],
        settings: tuple[Any, ...],
        arrays: dict[str, Any],
        out: Any,
    ) -> Any:
        """Calls `function(*settings, *arrays, out, empty, stream, wait)` on borrowed arrays."""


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


def invoke(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Any], out: Any = None
) -> Any:
    """Calls a function of the core through the adapter that the named arrays share."""
    kind = library = None
    for name, array in arrays.items():
        if type(array) is not kind:
            kind = type(array)
            library = library or LIBRARIES[kind]
            if library is None or LIBRARIES[kind] is not library:
                raise _foreign(name, array)
    if out is not None and type(out) is not kind and LIBRARIES[type(out)] is not library:
        raise _foreign("out", out)
    assert library is not None
    return library.invoke(function, settings, arrays, out)


def _foreign(name: str, array: Any) -> TypeError:
    return TypeError(
        f"{name} is a {type(array).__name__}, but the arrays of a call must all be "
        "NumPy's, torch's, CuPy's or JAX's"
    )
