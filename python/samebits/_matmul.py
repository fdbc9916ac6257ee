"""Matrix products. docs/products.md is their manual."""

import operator
from typing import Any, TypeVar

from . import _core
from ._core import DEFAULT_LEAF, MatmulCall
from ._dtypes import code_of
from ._dynamo import compilable
from ._libraries import invoke

ArrayT = TypeVar("ArrayT")


def checked_leaf(leaf: Any) -> int:
    if not hasattr(leaf, "__index__"):
        raise TypeError(f"leaf must be an integer, not {type(leaf).__name__}")
    length = operator.index(leaf)
    if length.bit_length() > 63:
        raise ValueError(f"leaf must be a positive multiple of 16 below 2^63, not {length}")
    return length


def run_matmul(
    a: Any,
    b: Any,
    *,
    bias: Any = None,
    out_dtype: Any = None,
    leaf: int = DEFAULT_LEAF,
    out: Any = None,
    explaining: bool = False,
) -> Any:
    dtype = None if out_dtype is None else code_of(out_dtype)
    arrays = {"a": a, "b": b} if bias is None else {"a": a, "b": b, "bias": bias}
    return invoke(MatmulCall(dtype, checked_leaf(leaf), explaining), arrays, out)


@compilable
def matmul(
    a: ArrayT,
    b: ArrayT,
    *,
    bias: ArrayT | None = None,
    out_dtype: Any = None,
    leaf: int = DEFAULT_LEAF,
    out: ArrayT | None = None,
) -> ArrayT:
    """`a @ b + bias`, with the same bits for a row in any batch and layout, and on any device.

    a, b: of one real floating-point dtype, and shaped as for `numpy.matmul`.
    bias: broadcasts to the result, and is added before that is rounded.
    out_dtype: the operands' dtype by default. It may be float32 for 16-bit operands.
    leaf: how many positions of the summed axis make one chain, a multiple of 16.
    """
    result: ArrayT = run_matmul(a, b, bias=bias, out_dtype=out_dtype, leaf=leaf, out=out)
    return result


def use_native_tensor_cores(allowed: bool) -> None:
    """Let 16-bit products run on tensor cores that do not follow the contract, in this process.

    That is fast, and a row's bits are still the same in any batch and layout. They differ from
    those of a CPU and of other kinds of GPU. Where the tensor cores follow the contract, as
    Hopper's do, this changes nothing.
    """
    if not isinstance(allowed, bool):
        raise TypeError(f"allowed must be True or False, not {type(allowed).__name__}")
    _core.use_native_tensor_cores(allowed)
