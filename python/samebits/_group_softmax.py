"""The softmax of each group of slices, as attention on a graph needs it."""

import operator
from typing import Any, TypeVar

from ._core import GroupSoftmaxCall
from ._dynamo import compilable
from ._groups import ScatterPlan
from ._libraries import invoke

ArrayT = TypeVar("ArrayT")


@compilable
def index_softmax(
    src: ArrayT,
    index: Any,
    size: int | None = None,
    *,
    axis: int = 0,
    log: bool = False,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """The softmax along `axis` over the slices of `src` that `index` sends to the same slot.

    index: 1-D, into `size` slots. It may be a plan, which knows its size.
    log: give log_softmax. `out` may be src, and `check` is as in `scatter_reduce`.
    """
    if isinstance(index, ScatterPlan):
        if size not in (None, index.size):
            raise ValueError(f"the plan is for {index.size} slots, but size is {size}")
        plan, size, arrays = index._plan, index.size, {"src": src}
    elif size is None:
        raise TypeError("index_softmax() needs size, the number of slots, unless it gets a plan")
    elif operator.index(size).bit_length() > 63:
        raise ValueError(f"size {size} is past the limit of 2^32 - 1 slots")
    else:
        plan, arrays = None, {"src": src, "the index": index}
    call = GroupSoftmaxCall(axis, operator.index(size), bool(log), bool(check), plan)
    result: ArrayT = invoke(call, arrays, out)
    return result


@compilable
def segment_softmax(
    src: ArrayT,
    offsets: Any,
    *,
    axis: int = 0,
    log: bool = False,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """As `index_softmax`, over the segments of `segment_reduce`. A slice outside all gives 0."""
    call = GroupSoftmaxCall(axis, None, bool(log), bool(check))
    result: ArrayT = invoke(call, {"src": src, "offsets": offsets}, out)
    return result
