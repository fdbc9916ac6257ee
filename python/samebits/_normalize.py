"""Reductions whose result scales their own input."""

from typing import Any, TypeVar

from . import _core
from ._dtypes import code_of
from ._libraries import invoke

ArrayT = TypeVar("ArrayT")
# In the order of Normalization.
NORMALIZATIONS = ("softmax", "log_softmax", "rms_norm")


def normalize(
    name: str,
    x: Any,
    axis: int = -1,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: Any = None,
    weight: Any = None,
    eps: float = 0.0,
    explaining: bool = False,
) -> Any:
    if dim is not None:
        if axis != -1:
            raise TypeError(f"{name}() got both axis and dim")
        axis = dim
    code = None if dtype is None else code_of(dtype)
    settings = (NORMALIZATIONS.index(name), axis, code, float(eps), explaining)
    if weight is None:
        return invoke(_core.normalize, settings, {"the input": x}, out)
    return invoke(_core.normalize_weighted, settings, {"the input": x, "weight": weight}, out)


def softmax(
    x: ArrayT,
    axis: int = -1,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """exp(x) over its sum along `axis`. `dtype` converts x first, and `out` may be x."""
    result: ArrayT = normalize("softmax", x, axis, dim=dim, dtype=dtype, out=out)
    return result


def log_softmax(
    x: ArrayT,
    axis: int = -1,
    *,
    dim: int | None = None,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """x less its logsumexp along `axis`. `dtype` converts x first, and `out` may be x."""
    result: ArrayT = normalize("log_softmax", x, axis, dim=dim, dtype=dtype, out=out)
    return result


def rms_norm(
    x: ArrayT,
    weight: ArrayT | None = None,
    *,
    eps: float = 1e-6,
    dtype: Any = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """x / sqrt(mean(x**2) + eps) * weight, over the last axis. `out` may be x."""
    if eps < 0:
        raise ValueError("eps must not be negative")
    result: ArrayT = normalize("rms_norm", x, -1, dtype=dtype, out=out, weight=weight, eps=eps)
    return result
