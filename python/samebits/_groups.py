"""Scatter, index and segment reductions."""

import operator
from typing import Any, Literal, TypeVar, get_args

import numpy as np

from . import _core
from ._dtypes import code_of, numpy_dtype
from ._libraries import invoke

ArrayT = TypeVar("ArrayT")
# In the order of GroupReduction.
Reduce = Literal["sum", "prod", "mean", "amax", "amin"]
GROUP_REDUCTIONS = get_args(Reduce)


def reduction_code(reduce: str) -> int:
    if reduce not in GROUP_REDUCTIONS:
        raise ValueError(f"reduce must be one of {', '.join(GROUP_REDUCTIONS)}, not {reduce!r}")
    return GROUP_REDUCTIONS.index(reduce)


class ScatterPlan:
    """A 1-D index into `size` slots, checked and grouped once. It stands wherever that index does.

    The plan lives on the index's device, and later changes to the index do not reach it.
    """

    def __init__(self, index: Any, size: int) -> None:
        self.size = operator.index(size)
        if self.size.bit_length() > 63:
            raise ValueError(f"size {size} is past the limit of 2^32 - 1 slots")
        self._plan = invoke(_core.plan, (self.size,), {"the index": index})
        self._entries = len(index)
        if type(index).__module__.startswith("torch"):
            self._plan.index = index.clone()  # for gradients


def scatter_reduce(
    x: ArrayT,
    axis: int,
    index: Any,
    src: ArrayT,
    reduce: Reduce,
    *,
    include_self: bool = True,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """`x` with each element of `src` reduced into the place that `index` names along `axis`.

    The index is shaped as in torch. `out=x` works in place. With `check=False` a GPU call does not
    wait for the index to be checked: see `check_indices`.
    """
    if isinstance(index, ScatterPlan):
        if np.ndim(x) != 1 or np.ndim(src) != 1:  # type: ignore[arg-type]
            raise ValueError("a plan is a 1-D index, so x and src must be 1-D; see index_reduce")
        used = src[: index._entries]  # type: ignore[index]
        return index_reduce(x, axis, index, used, reduce, include_self=include_self, out=out)
    settings = (reduction_code(reduce), axis, True, bool(include_self), 1 if check else 0)
    result: ArrayT = invoke(_core.scatter, settings, {"the index": index, "x": x, "src": src}, out)
    return result


def index_reduce(
    x: ArrayT,
    axis: int,
    index: Any,
    src: ArrayT,
    reduce: Reduce,
    *,
    include_self: bool = True,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """As `scatter_reduce`, for whole slices of `src` along `axis`, by a 1-D index or a plan."""
    settings = (reduction_code(reduce), axis, False, bool(include_self), 1 if check else 0)
    result: ArrayT
    if isinstance(index, ScatterPlan):
        result = invoke(_core.scatter, (*settings, index._plan), {"x": x, "src": src}, out)
    else:
        result = invoke(_core.scatter, settings, {"the index": index, "x": x, "src": src}, out)
    return result


def element_bytes(fill: complex, like: Any) -> bytes:
    dtype = numpy_dtype(code_of(like))
    value = np.asarray(fill).item()
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not (low <= value <= high and value == int(value)):
            raise ValueError(f"fill={fill} is not a value of the dtype {dtype}")
    return np.array(value, dtype).tobytes()


def segment_reduce(
    src: ArrayT,
    offsets: Any,
    reduce: Reduce,
    *,
    axis: int = 0,
    fill: complex | None = None,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """Reduce each run of slices from `offsets[i]` up to `offsets[i + 1]` along `axis`.

    An empty segment gives `fill`, or else 1 for prod and 0 for the others.
    """
    element = element_bytes(fill, src.dtype) if fill is not None and hasattr(src, "dtype") else None
    settings = (reduction_code(reduce), axis, element, 1 if check else 0)
    result: ArrayT = invoke(_core.segments, settings, {"src": src, "offsets": offsets}, out)
    return result


def check_indices(device: int = 0) -> None:
    """Wait for the GPU, and raise the first bad index that an unchecked call has met on it.

    Calls with `check=False` and calls in a CUDA graph are unchecked. One that meets a bad index
    reduces nothing.
    """
    _core.check_indices(device)
