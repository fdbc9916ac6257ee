"""Attention. docs/attention.md is its manual."""

import numbers
import operator
from typing import Any, TypeVar

from ._core import AttentionCall
from ._dynamo import compilable
from ._libraries import invoke

ArrayT = TypeVar("ArrayT")


def _checked_window(window: Any) -> int | None:
    if window is None:
        return None
    if isinstance(window, bool) or not hasattr(window, "__index__"):
        raise TypeError(f"window must be an integer or None, not {type(window).__name__}")
    length = operator.index(window)
    if length < 1:
        raise ValueError(f"window must be at least 1, not {length}")
    return min(length, 2**62)


def run_attention(
    query: Any,
    key: Any,
    value: Any,
    *,
    mask: Any = None,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    starts: Any = None,
    lengths: Any = None,
    out: Any = None,
    explaining: bool = False,
) -> Any:
    if not isinstance(causal, bool):
        raise TypeError(f"causal must be True or False, not {type(causal).__name__}")
    if scale is not None and not isinstance(scale, numbers.Real):
        raise TypeError(f"scale must be a real number or None, not {type(scale).__name__}")
    factor = None if scale is None else float(scale)
    call = AttentionCall(causal, factor, _checked_window(window), explaining)
    operands = {"query": query, "key": key, "value": value}
    return invoke(call, operands, out, {"mask": mask, "starts": starts, "lengths": lengths})


@compilable
def attention(
    query: ArrayT,
    key: ArrayT,
    value: ArrayT,
    *,
    mask: ArrayT | None = None,
    causal: bool = False,
    scale: float | None = None,
    window: int | None = None,
    starts: ArrayT | None = None,
    lengths: ArrayT | None = None,
    out: ArrayT | None = None,
) -> ArrayT:
    """`softmax(scale * query @ key.mT + mask) @ value`, with the same bits for a query in any call.

    query: (..., heads, queries, head size), of float16, bfloat16 or float32.
    key, value: (..., key heads, keys, size). Neighbouring heads share a key head.
    mask: broadcasts to (..., heads, queries, keys). False hides a key, and a float is added.
    causal: the last query stands at its sequence's last key, and no query sees a later one.
    scale: by default, one over the root of the head size.
    window: a query sees only the keys that are fewer than this many positions from its own.
    starts, lengths: integers for each sequence, which has the keys from start to start + length.
    """
    result: ArrayT = run_attention(
        query,
        key,
        value,
        mask=mask,
        causal=causal,
        scale=scale,
        window=window,
        starts=starts,
        lengths=lengths,
        out=out,
    )
    return result
