"""One adapter for each array library. None is imported before an array of its kind is seen."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

# (reduction, x, axis, keepdims, dtype, out, inner_tree, explain), as in _core.reduce.
Library = Callable[[int, Any, Any, bool, int | None, Any, bool, bool], Any]

_ARRAY_TYPES = (
    ("numpy", "ndarray"),
    ("numpy", "generic"),
    ("torch", "Tensor"),
    ("cupy", "ndarray"),
    ("jax", "Array"),
)


@functools.cache
def library_of(kind: type) -> Library:
    for module, name in _ARRAY_TYPES:
        if module in sys.modules and issubclass(kind, getattr(sys.modules[module], name)):
            reduce: Library = importlib.import_module(f"{__name__}.{module}").reduce
            return reduce
    traced = ", and a traced JAX value holds no data" if "Tracer" in kind.__name__ else ""
    raise TypeError(f"expected a NumPy, torch, CuPy or JAX array, not {kind.__name__}{traced}")
