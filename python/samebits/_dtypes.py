"""The dtypes of every array library, as the indices that the core takes."""

import functools
from typing import Any

import numpy as np

from ._core import DTYPES, DTypeError

Dims = tuple[int, ...]

CODES = {name: code for code, name in enumerate(DTYPES)}
# NumPy has these from ml_dtypes.
EXTENSIONS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


@functools.cache
def code_of(dtype: Any) -> int:
    if type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, str) and dtype in CODES:
        name = dtype
    else:
        name = np.dtype(dtype).name
    if name not in CODES:
        raise DTypeError(f"unsupported dtype {name}; samebits takes {', '.join(DTYPES)}")
    return CODES[name]


@functools.cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    kind: Any = DTYPES[code]
    if kind in EXTENSIONS:
        import ml_dtypes

        kind = getattr(ml_dtypes, kind)
    dtype: np.dtype[Any] = np.dtype(kind)
    return dtype
