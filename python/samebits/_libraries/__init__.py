"""One adapter for each array library. None is imported before an array of its kind is seen."""

import array
import importlib
import sys
from typing import Any, Protocol

from .._core import DTYPES, Call, ReduceCall
from .._dtypes import code_of


class Library(Protocol):
    FLOAT32: Any

    def as_array(self, x: Any) -> Any:
        """`x` as the library's own array."""

    def sum_dtype(self, x: Any) -> int | None:
        """The library's own dtype for a sum or product of `x`, where that is not NumPy's."""

    def promoted_dtype(self, x: Any, y: Any) -> int:
        """The library's own dtype for `x * y`."""

    def is_traced(self, x: Any) -> bool:
        """Whether `x` stands in for an array whose values are not known yet."""

    def repeated(self, value: int, count: int, dtype: Any, like: Any) -> Any:
        """A vector that is only read, on the device of `like`. None is the dtype of counts."""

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
# NumPy's adapter also takes these, and what has one of these attributes, as pandas' objects do.
_ARRAY_LIKES = (int, float, complex, list, tuple, range, memoryview, array.array)
_ARRAY_PROTOCOLS = ("__array__", "__array_interface__")


class _Libraries(dict[type, Library | None]):
    """The adapter for each type seen so far, or None for a type that is not an array."""

    def __missing__(self, kind: type) -> Library | None:
        for module, name in _ARRAY_TYPES:
            if module in sys.modules and issubclass(kind, getattr(sys.modules[module], name)):
                self[kind] = importlib.import_module(f"{__name__}.{module.split('.')[0]}")
                return self[kind]
        if issubclass(kind, _ARRAY_LIKES) or any(hasattr(kind, name) for name in _ARRAY_PROTOCOLS):
            self[kind] = importlib.import_module(f"{__name__}.numpy")
            return self[kind]
        return None


LIBRARIES = _Libraries()


def library_of(arrays: dict[str, Any]) -> Library:
    """The adapter that the named arrays share."""
    kind = library = None
    for x in arrays.values():
        if type(x) is not kind:
            kind = type(x)
            library = library or LIBRARIES[kind]
            if library is None or LIBRARIES[kind] is not library:
                raise _out_of_place(arrays)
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
        for name, x in optional.items():
            if x is not None and LIBRARIES[type(x)] is not library:
                raise _out_of_place({**arrays, name: x})
        arrays = arrays | optional
    if out is not None and (LIBRARIES[type(out)] is not library or type(out) is tuple):
        check_out(out, *next(iter(arrays.items())), pair=False)
    return library.invoke(call, arrays, out)


def as_array(x: Any) -> Any:
    """For a caller that needs a dtype or a shape: a list and its like become a NumPy array."""
    library = LIBRARIES[type(x)]
    return x if library is None else library.as_array(x)


def common_dtype(library: Library, x: Any, y: Any) -> int:
    """The library's dtype for `x * y`, where float8 counts as float32."""
    x, y = (
        library.repeated(0, 1, library.FLOAT32, t)
        if DTYPES[code_of(t.dtype)].startswith("float8")
        else t
        for t in (x, y)
    )
    return (
        code_of(x.dtype) if code_of(x.dtype) == code_of(y.dtype) else library.promoted_dtype(x, y)
    )


def device_name(x: Any) -> Any:
    library = LIBRARIES[type(x)]
    return None if library is None else library.device_name(x)


def on_device(x: Any, name: Any) -> Any:
    library = LIBRARIES[type(x)]
    return x if library is None or name is None else library.on_device(x, name)


def check_out(out: Any, input_name: str, x: Any, pair: bool) -> None:
    if pair and not (type(out) is tuple and len(out) == 2):
        raise TypeError("out must be a tuple of two arrays")
    if not pair and type(out) is tuple:
        raise TypeError("out is a tuple, but the call has one result")
    for output in out if pair else (out,):
        check_library("out", output, input_name, x)


def check_library(name: str, other: Any, input_name: str, x: Any) -> None:
    if LIBRARIES[type(other)] is not LIBRARIES[type(x)]:
        raise _out_of_place({input_name: x, name: other})


def not_an_array(name: str, x: Any) -> TypeError:
    return TypeError(
        f"{name} must be a NumPy, torch, CuPy or JAX array, or a list or the like, "
        f"not {type(x).__name__}"
    )


def _out_of_place(arrays: dict[str, Any]) -> TypeError:
    """Blames an array that is not of the commonest library. In a tie, the first array's wins."""
    libraries = {name: LIBRARIES[type(x)] for name, x in arrays.items()}
    for name, library in libraries.items():
        if library is None:
            return not_an_array(name, arrays[name])
    usual = max(libraries, key=lambda name: list(libraries.values()).count(libraries[name]))
    odd = next(name for name in libraries if libraries[name] is not libraries[usual])
    whose = "the input's" if usual == next(iter(arrays)) else "the other arrays'"
    return TypeError(
        f"{odd} is a {type(arrays[odd]).__name__}, not an array of {whose} library: "
        f"{usual} is a {type(arrays[usual]).__name__}"
    )
