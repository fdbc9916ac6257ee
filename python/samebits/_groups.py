"""Scatter, index and segment reductions."""

import functools
import operator
from typing import Any, Literal, TypeVar

import numpy as np

from . import _core
from ._core import GROUP_REDUCTIONS, IndexCheck, PlanCall, ScatterCall, SegmentCall
from ._dtypes import CODES, code_of, numpy_dtype
from ._dynamo import compilable, in_graph, is_in_dynamo
from ._libraries import as_array, device_name, invoke, on_device
from ._orders import TREE, Order, order_code
from ._reduction_calls import parameter_for
from ._reductions import amax

ArrayT = TypeVar("ArrayT")
Reduce = Literal[
    "sum",
    "prod",
    "mean",
    "amax",
    "amin",
    "nansum",
    "nanprod",
    "nanmean",
    "nanmax",
    "nanmin",
    "var",
    "std",
    "nanvar",
    "nanstd",
    "vector_norm",
    "logsumexp",
    "any",
    "all",
    "count_nonzero",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "argmax",
    "argmin",
    "max_with_index",
    "min_with_index",
]
# The reductions with positions, and the extremum that each finds.
_POSITIONAL = {
    "argmax": "amax",
    "argmin": "amin",
    "max_with_index": "amax",
    "min_with_index": "amin",
}
_PLAIN = {name: code for code, name in enumerate(GROUP_REDUCTIONS[:5])}
_WAIT, _DEFERRED = IndexCheck.WAIT, IndexCheck.DEFERRED


def reduction_code(reduce: str) -> int:
    try:
        return GROUP_REDUCTIONS.index(reduce)
    except ValueError:
        names = ", ".join((*GROUP_REDUCTIONS, *_POSITIONAL))
        raise ValueError(f"reduce must be one of {names}, not {reduce!r}") from None


def _settings(
    reduce: str, correction: float | None, ord: float | None, out: Any
) -> tuple[int, float, bool]:
    """The reduction's code, its parameter, and whether it finds positions."""
    code = reduction_code(_POSITIONAL.get(reduce, reduce) if isinstance(reduce, str) else reduce)
    if reduce in _POSITIONAL and out is not None:
        raise TypeError(f"a grouped {reduce} takes no out")
    return code, parameter_for(reduce, correction, ord), reduce in _POSITIONAL


class ScatterPlan:
    """A 1-D index into `size` slots, checked and grouped once. It stands wherever that index does.

    The plan lives on the index's device, and later changes to the index do not reach it.
    """

    def __init__(self, index: Any, size: int) -> None:
        self.size = operator.index(size)
        if self.size.bit_length() > 63:
            raise ValueError(f"size {size} is past the limit of 2^32 - 1 slots")
        self._plan = invoke(PlanCall(self.size), {"the index": index})
        # Gradients and pickles need the index. A reduction over no axis copies it in any library.
        self._index = self._plan.index = amax(index, ())

    @functools.cached_property
    def _plan(self) -> Any:
        """An unpickled plan is rebuilt at first use, since torch.load may fill its index late."""
        return ScatterPlan(self._index, self.size)._plan

    def __getstate__(self) -> dict[str, Any]:
        return {"index": self._index, "size": self.size, "device": device_name(self._index)}

    def __setstate__(self, stored: dict[str, Any]) -> None:
        self._index, self.size = on_device(stored["index"], stored["device"]), stored["size"]

    def __copy__(self) -> "ScatterPlan":
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        return copy

    def __deepcopy__(self, memo: dict[int, Any]) -> "ScatterPlan":
        return self.__copy__()  # its memory never changes, so copies can share it


ScatterPlan.__module__ = "samebits"  # the name in a pickle


@compilable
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
    order: Order = "tree",
    correction: float | None = None,
    ord: float | None = None,
) -> ArrayT | Any:
    """`x` with each element of `src` reduced into the place that `index` names along `axis`.

    The index is shaped as in torch. `out=x` works in place. With `check=False` a GPU call does not
    wait for the index to be checked: see `check_indices`. A sum or mean may have
    `order="exact"`, which ignores the order of the sources.

    `reduce` names a dense reduction, and `correction` and `ord` are its own. "argmax" and "argmin"
    give the winning source's position along the axis, or -1. "max_with_index" and
    "min_with_index" give the extrema and those positions.
    """
    if isinstance(index, ScatterPlan):
        if np.ndim(x) != 1 or np.ndim(src) != 1:  # type: ignore[arg-type]
            raise ValueError("a plan is a 1-D index, so x and src must be 1-D; see index_reduce")
        used = as_array(src)[: len(index._index)]
        keywords: Any = {"out": out, "order": order, "correction": correction, "ord": ord}
        return index_reduce(x, axis, index, used, reduce, include_self=include_self, **keywords)
    code, parameter, positions = _settings(reduce, correction, ord, out)
    checking, elementwise, ordered = _WAIT if check else _DEFERRED, True, order_code(order)
    call = ScatterCall(
        code, axis, checking, elementwise, bool(include_self), None, ordered, parameter, positions
    )
    result = invoke(call, {"x": x, "src": src, "the index": index}, out)
    return result[1] if reduce.startswith("arg") else result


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
    order: Order = "tree",
    correction: float | None = None,
    ord: float | None = None,
    gather: ArrayT | None = None,
    weights: ArrayT | None = None,
) -> ArrayT | Any:
    """As `scatter_reduce`, for whole slices of `src` along `axis`, by a 1-D index or a plan.

    Entry i of the index stands for the slice `gather[i]` of src, times `weights[i]`. No slice is
    stored for it. Weights are for sums and means.
    """
    # This is `compilable` without its second frame, which the time of a small call would show.
    if is_in_dynamo():
        keywords: Any = {"include_self": include_self, "check": check, "out": out, "order": order}
        keywords |= {"correction": correction, "ord": ord, "gather": gather, "weights": weights}
        return in_graph("index_reduce", x, axis, index, src, reduce, **keywords)
    if isinstance(index, ScatterPlan):
        plan, arrays = index._plan, {"x": x, "src": src}
    else:
        plan, arrays = None, {"x": x, "src": src, "the index": index}
    if type(reduce) is str and reduce in _PLAIN and correction is None and ord is None:
        code, parameter, positions = _PLAIN[reduce], 0.0, False
    else:
        code, parameter, positions = _settings(reduce, correction, ord, out)
    checking, elementwise = _WAIT if check else _DEFERRED, False
    ordered = TREE if order == "tree" else order_code(order)
    call = ScatterCall(
        code, axis, checking, elementwise, bool(include_self), plan, ordered, parameter, positions
    )
    optional = None
    if gather is not None or weights is not None:
        optional = {"the index": arrays.get("the index"), "gather": gather, "weights": weights}
    result = invoke(call, arrays, out, optional)
    return result[1] if positions and reduce.startswith("arg") else result


def element_bytes(fill: complex, like: Any) -> bytes:
    """`fill` as one element of the dtype `like`."""
    value: Any = np.asarray(fill).item()
    if code_of(like) == CODES["bfloat16"]:
        # The upper half of a float32, rounded to nearest even. NumPy itself has no bfloat16.
        bits = int(np.array(value, np.float32).view(np.uint32))
        rounded = bits if value != value else bits + 0x7FFF + (bits >> 16 & 1)
        return np.uint16(rounded >> 16).tobytes()
    dtype = numpy_dtype(code_of(like))
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not (low <= value <= high and value == int(value)):
            raise ValueError(f"fill={fill} is not a value of the dtype {dtype}")
    return np.array(value, dtype).tobytes()


@compilable
def segment_reduce(
    src: ArrayT,
    offsets: Any,
    reduce: Reduce,
    *,
    axis: int = 0,
    fill: complex | None = None,
    check: bool = True,
    out: ArrayT | None = None,
    order: Order = "tree",
    correction: float | None = None,
    ord: float | None = None,
    gather: ArrayT | None = None,
    weights: ArrayT | None = None,
) -> ArrayT | Any:
    """Reduce each run of slices from `offsets[i]` up to `offsets[i + 1]` along `axis`.

    An empty segment gives `fill`, or else 1 for a product and 0 for the others. With `gather`, the
    offsets cut that index. The other arguments are those of `index_reduce`.
    """
    element = None
    if fill is not None and hasattr(values := as_array(src), "dtype"):
        src, element = values, element_bytes(fill, values.dtype)
    code, parameter, positions = _settings(reduce, correction, ord, out)
    checking = _WAIT if check else _DEFERRED
    call = SegmentCall(code, axis, checking, element, order_code(order), parameter, positions)
    optional = (
        None if gather is None and weights is None else {"gather": gather, "weights": weights}
    )
    result = invoke(call, {"src": src, "offsets": offsets}, out, optional)
    return result[1] if reduce.startswith("arg") else result


def check_indices(device: int = 0) -> None:
    """Wait for the GPU, and raise the first bad index that an unchecked call has met on it.

    Calls with `check=False` and calls in a CUDA graph are unchecked. One that meets a bad index
    reduces nothing.
    """
    _core.check_indices(device)
