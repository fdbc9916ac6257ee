"""One adapter for each array library. None is imported before an array of its kind is seen."""

import importlib
import sys
from typing import Any, Protocol

from .._core import Call, ReduceCall


class Library(Protocol):
    def sum_dtype(self, x: Any) -> int | None:
        """The library's own dtype for a sum or product of `x`, where that is not NumPy's."""

    def promoted_dtype(self, x: Any, y: Any) -> int:
        """The library's own dtype for `x * y`."""

    def device_name(self, x: Any) -> Any:
        """Plain data that names the device of `x`, or None if a pickle of `x` already does."""

    def on_device(self, x: Any, name: Any) -> Any:
        """`x` on the device of that name, or where it is if this process has no such device."""

    def reduce(self, call: ReduceCall, x: Any) -> Any:
        """A faster `invoke` for the commonest call: a reduction with no mask and no `out`."""

    def invoke(self, call: Call, arrays: dict[str, Any], out: Any) -> Any:
        """Runs the call on the arrays, in their order. Errors name an array by its key.

        Any array but the first may be None, and so may `out`. It and the result may be pairs, and
        a result need not be an array.
        """

    def check_writable(self, name: str, x: Any) -> None:
        """Raises unless a call can update `x` in place."""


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


def library_of(arrays: dict[str, Any]) -> Library:
    """The adapter that the named arrays share."""
    kind = library = None
    for name, array in arrays.items():
        if type(array) is not kind:
            kind = type(array)
            library = library or LIBRARIES[kind]
            if library is None or LIBRARIES[kind] is not library:
                raise _foreign(name, array)
    assert library is not None
    return library


def invoke(
    call: Call, arrays: dict[str, Any], out: Any = None, optional: dict[str, Any] | None = None
) -> Any:
    """Runs a call through the adapter of the named arrays. `out` is None or one array.

    The `optional` arrays follow the others, and may be None.
    """
    library = library_of(arrays)
    if optional:
        for name, array in optional.items():
            if array is not None:
                check_library(name, array, library)
        arrays = arrays | optional
    if out is not None and LIBRARIES[type(out)] is not library:
        raise _of_another_library("out", out)
    return library.invoke(call, arrays, out)


def device_name(x: Any) -> Any:
    library = LIBRARIES[type(x)]
    return None if library is None else library.device_name(x)


def on_device(x: Any, name: Any) -> Any:
    library = LIBRARIES[type(x)]
    return x if library is None or name is None else library.on_device(x, name)


def check_out(out: Any, library: Library, pair: bool) -> None:
    if pair and not (type(out) is tuple and len(out) == 2):
        raise TypeError("out must be a tuple of two arrays")
    for array in out if pair else (out,):
        if LIBRARIES[type(array)] is not library:
            raise _of_another_library("out", array)


def check_library(name: str, array: Any, library: Library) -> None:
    if LIBRARIES[type(array)] is not library:
        raise _of_another_library(name, array)


def _of_another_library(name: str, array: Any) -> TypeError:
    return TypeError(f"{name} is a {type(array).__name__}, not an array of the input's library")


def _foreign(name: str, array: Any) -> TypeError:
    return TypeError(
        f"{name} is a {type(array).__name__}, but the arrays of a call must all be "
        "NumPy's, torch's, CuPy's or JAX's"
    )
