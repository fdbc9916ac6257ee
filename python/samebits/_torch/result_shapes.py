"""The shape of a call's result, from extents that may be a compiler's symbols."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import (
    AverageCall,
    Call,
    GroupSoftmaxCall,
    MatmulCall,
    ReduceCall,
    RowWiseCall,
    ScanCall,
    ScatterCall,
    SegmentCall,
    VecdotCall,
)

Shape = Sequence[int]


def _of_reduction(call: ReduceCall | AverageCall, x: Tensor, *_: Any) -> Shape:
    reduced = range(x.ndim) if call.axes is None else {a % max(x.ndim, 1) for a in call.axes}
    if call.settings["keepdims"]:
        return [1 if a in reduced else n for a, n in enumerate(x.shape)]
    return [n for a, n in enumerate(x.shape) if a not in reduced]


def _check_summed_axes(left: int, right: int) -> None:
    if left != right:
        raise ValueError(f"the summed axes must be equally long, but have {left} and {right}")


def _of_vecdot(call: VecdotCall, x: Tensor, y: Tensor, *_: Any) -> Shape:
    _check_summed_axes(x.shape[call.axis], y.shape[call.axis])
    others = ([n for a, n in enumerate(t.shape) if a != call.axis % t.ndim] for t in (x, y))
    shape = list(torch.broadcast_shapes(*others))
    if call.settings["keepdims"]:
        shape.insert(call.axis % (len(shape) + 1), 1)
    return shape


def _of_matmul(call: MatmulCall, a: Tensor, b: Tensor, *_: Any) -> Shape:
    _check_summed_axes(a.shape[-1], b.shape[max(b.ndim - 2, 0)])
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return [*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns]


def _of_segments(call: SegmentCall, src: Tensor, offsets: Tensor, *_: Any) -> Shape:
    shape = list(src.shape)
    shape[call.axis] = offsets.shape[-1] - 1
    return shape


def _of_the_input(call: Call, x: Tensor, *_: Any) -> Shape:
    return x.shape


_SHAPES: dict[type[Call], Callable[..., Shape]] = {
    ReduceCall: _of_reduction,
    AverageCall: _of_reduction,
    GroupSoftmaxCall: _of_the_input,
    VecdotCall: _of_vecdot,
    MatmulCall: _of_matmul,
    SegmentCall: _of_segments,
    RowWiseCall: _of_the_input,
    ScanCall: _of_the_input,
    ScatterCall: _of_the_input,
}


def shape_of(call: Call, *inputs: Tensor) -> Shape:
    return _SHAPES[type(call)](call, *inputs)
