"""Embedding bags."""

import operator
from typing import Any, Literal, TypeVar

from ._core import BAG_MODES, BagCall, IndexCheck
from ._libraries import invoke

ArrayT = TypeVar("ArrayT")


def embedding_bag(
    input: Any,
    weight: ArrayT,
    offsets: Any = None,
    *,
    mode: Literal["sum", "mean", "max"] = "mean",
    per_sample_weights: ArrayT | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    check: bool = True,
    out: ArrayT | None = None,
) -> ArrayT:
    """Reduce each bag of rows of the table `weight`, without storing the rows.

    `input` names the rows. It is 2-D with a bag in each row, or 1-D with `offsets` to tell where
    each bag starts. `check` is as in `scatter_reduce`, and the other arguments are torch's.
    """
    if mode not in BAG_MODES:
        raise ValueError(f"mode must be one of {', '.join(BAG_MODES)}, not {mode!r}")
    padding = None if padding_idx is None else operator.index(padding_idx)
    if padding is not None and padding.bit_length() > 63:
        raise IndexError(f"the padding index {padding} is out of range")
    call = BagCall(
        BAG_MODES.index(mode),
        IndexCheck.WAIT if check else IndexCheck.DEFERRED,
        offsets is not None,
        bool(include_last_offset),
        padding,
        bool(scale_grad_by_freq),
    )
    optional = {"offsets": offsets, "the weights": per_sample_weights}
    given = {name: array for name, array in optional.items() if array is not None}
    result: ArrayT = invoke(call, {"the table": weight, "the index": input, **given}, out)
    return result
