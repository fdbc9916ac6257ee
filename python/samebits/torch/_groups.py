"""Handlers for the aten scatter family. The keyword `into` is None for a new result, or `x`."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import REDUCTIONS, IndexCheck, ReduceCall, ScatterCall, SegmentCall
from .._dtypes import code_of
from .._groups import element_bytes, reduction_code
from .._orders import TREE
from .._torch.private import assert_on_device
from .._torch.tensors import CONTEXT
from . import _strided
from ._state import SETTINGS, RefusalError, require

# A bad index on a GPU fails an assertion there, as in torch, so that no call waits.
_CHECK = IndexCheck.DEVICE_ASSERT
_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
_ALIASES = {"max": "amax", "min": "amin"}
# The core takes every integer dtype, and torch only these.
_INDEX_DTYPES = (torch.int32, torch.int64)
_BIN_DTYPES = (*_INDEX_DTYPES, torch.int16, torch.int8, torch.uint8)
_AMINMAX = REDUCTIONS.index("aminmax")


def _order(reduce: str) -> int:
    return SETTINGS.tree_or_exact if reduce in ("sum", "mean") else TREE


def _scatter(
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    into: Tensor | None,
    *,
    elementwise: bool = False,
    include_self: bool = True,
) -> Any:
    require(reduce in _REDUCTIONS, "the reduction's name")
    require(index.dtype in _INDEX_DTYPES, "the index's dtype")
    call = ScatterCall(
        reduction_code(reduce), dim, _CHECK, elementwise, include_self, None, _order(reduce)
    )
    return call.run(CONTEXT, x, src, index, out=into)


def scatter_add(
    x: Tensor, dim: int, index: Tensor, src: Tensor, *, into: Tensor | None = None
) -> Any:
    return _scatter(x, dim, index, src, "sum", into, elementwise=True)


def scatter_reduce(
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    into: Tensor | None = None,
) -> Any:
    reduce = _ALIASES.get(reduce, reduce)
    return _scatter(x, dim, index, src, reduce, into, elementwise=True, include_self=include_self)


def index_add(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: complex = 1,
    into: Tensor | None = None,
) -> Any:
    if alpha != 1:
        source = source * (bool(alpha) if source.dtype == torch.bool else alpha)
    return _scatter(x, dim, index, source, "sum", into)


def index_reduce(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    into: Tensor | None = None,
) -> Any:
    require(reduce != "sum", "index_reduce has no sum")
    reduce = _ALIASES.get(reduce, reduce)
    return _scatter(x, dim, index, source, reduce, into, include_self=include_self)


def bincount(index: Tensor, weights: Tensor, minlength: int = 0) -> Any:
    require(index.ndim == 1 and index.shape == weights.shape and len(index) > 0, "the shapes")
    require(index.dtype in _BIN_DTYPES and index.device == weights.device, "the index")
    require(minlength >= 0 and not weights.is_complex(), "the arguments")
    least, most = torch.stack(ReduceCall(_AMINMAX, None).run(CONTEXT, index)).tolist()
    require(least >= 0, "a negative index")
    sources = weights if weights.dtype == torch.float32 else weights.double()
    bins = sources.new_zeros(max(most + 1, minlength))
    call = ScatterCall(reduction_code("sum"), 0, _CHECK, order=_order("sum"))
    return call.run(CONTEXT, bins, sources, index, out=bins)


def embedding_backward(
    grad: Tensor, indices: Tensor, num_weights: int, padding_idx: int, scale_grad_by_freq: bool
) -> Any:
    require(grad.ndim > 0 and num_weights >= 0, "the gradient's or the table's shape")
    require(grad.numel() == indices.numel() * grad.shape[-1], "a gradient unlike the indices")
    rows = grad.reshape(indices.numel(), grad.shape[-1])
    result = grad.new_zeros(num_weights, grad.shape[-1])
    reduce = "mean" if scale_grad_by_freq else "sum"
    _scatter(result, 0, indices.reshape(-1), rows, reduce, result, include_self=False)
    if 0 <= padding_idx < num_weights:
        result[padding_idx].zero_()
    return result


def _integer_indices(x: Tensor, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """The index of each indexed axis. A mask covers as many axes as it has."""
    by_axis: dict[int, Tensor] = {}
    axis = 0
    for index in indices:
        if index is not None and index.dtype in (torch.bool, torch.uint8):
            require(
                index.ndim > 0 and index.shape == x.shape[axis : axis + index.ndim],
                "the mask's shape",
            )
            by_axis.update(enumerate(index.to(x.device).nonzero().unbind(1), axis))
            axis += index.ndim
            continue
        if index is not None:
            require(index.dtype in _INDEX_DTYPES, "the index's dtype")
            require(index.is_cpu or index.device == x.device, "the index's device")
            by_axis[axis] = index.to(x.device, torch.int64)
        axis += 1
    require(by_axis and axis <= x.ndim, "the count of indices")
    return by_axis


def _flat_index(indices: list[Tensor], sizes: list[int]) -> Tensor:
    """Row-major over the indexed axes. An entry that is out of range along one stays so."""
    flat, *others = (
        torch.where(index < 0, index + size, index)
        for index, size in zip(indices, sizes, strict=True)
    )
    flat = flat.clamp(-1, sizes[0]) if others else flat
    for index, size in zip(others, sizes[1:], strict=True):
        flat = torch.where((index < 0) | (index >= size), -1, flat * size + index)
    return flat


def _broadcast(indices: Sequence[Tensor]) -> bool:
    columns = itertools.zip_longest(*(reversed(index.shape) for index in indices), fillvalue=1)
    return all(len(set(extents) - {1}) <= 1 for extents in columns)


def _add_rows(rows: Tensor, index: Tensor, sources: Tensor) -> None:
    _scatter(rows, 0, index, sources, "sum", rows)


def _accumulate(target: Tensor, axes: int, flat: Tensor, sources: Tensor) -> None:
    require(sources.dtype == target.dtype, "the values' dtype")
    code_of(target.dtype)  # refuses an unsupported dtype
    _strided.update_rows(target, axes, flat, sources, _add_rows)


def index_put(
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = True,
    unsafe: bool = False,
) -> Any:
    by_axis = _integer_indices(x, indices)
    axes = list(by_axis)
    front = list(range(len(axes)))
    target = x.movedim(axes, front)
    sizes, rest = list(target.shape[: len(axes)]), target.shape[len(axes) :]
    # The indices' axes stand where the indexed ones did if those are neighbours, and else first.
    place = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    require(values.device == x.device or (values.ndim == 0 and values.is_cpu), "the values' device")
    require(_broadcast(list(by_axis.values())), "indices that do not broadcast")
    require(not any(_strided.surely_overlap(x, t) for t in (values, *indices)), "shared memory")
    flat = _flat_index(list(by_axis.values()), sizes)
    shape = (*rest[:place], *flat.shape, *rest[place:])
    require(_strided.expands_to(values.shape, shape), "values that do not broadcast")
    values = values.to(x.device).expand(shape)
    values = values.movedim(list(range(place, place + flat.ndim)), list(range(flat.ndim)))
    _accumulate(target, len(axes), flat.reshape(-1), values.reshape(flat.numel(), *rest))
    return x


def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = True) -> Any:
    require(index.dtype == torch.int64, "the index's dtype")
    require(index.device == source.device == x.device, "the index's or the source's device")
    require(index.numel() == source.numel(), "an index unlike the source")
    require(not any(_strided.surely_overlap(x, t) for t in (source, index)), "shared memory")
    _accumulate(x, x.ndim, _flat_index([index.reshape(-1)], [x.numel()]), source.reshape(-1))
    return x


_EMPTY_SEGMENT = {"sum": 0.0, "prod": 1.0, "mean": math.nan, "amax": -math.inf, "amin": math.inf}


def _segments(data: Tensor, offsets: Tensor, axis: int, reduce: str) -> Tensor:
    if axis == 0:
        fill = element_bytes(_EMPTY_SEGMENT[reduce], data.dtype)
        call = SegmentCall(reduction_code(reduce), 0, _CHECK, fill, _order(reduce))
        result: Tensor = call.run(CONTEXT, data, offsets)
        return result
    # Each line has offsets of its own. The lines are laid end to end and reduced in one call, and
    # the extra segment from the end of one line to the start of the next is dropped afterwards.
    lines, length = math.prod(data.shape[:axis]), data.shape[axis]
    starts = torch.arange(lines, device=data.device)[:, None] * length
    bounds = (offsets.reshape(lines, offsets.shape[-1]) + starts).reshape(-1)
    bounds = torch.cat([bounds, bounds.new_full((1,), lines * length)])
    result = _segments(data.flatten(0, axis), bounds, 0, reduce)
    result = result.view(*offsets.shape, *data.shape[axis + 1 :])
    return result.narrow(axis, 0, offsets.shape[-1] - 1).contiguous()


def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Any:
    reduce = _ALIASES.get(reduce, reduce)
    require(
        reduce in _EMPTY_SEGMENT and data.is_floating_point() and indices is None, "the arguments"
    )
    require(not isinstance(initial, complex), "a complex initial value")
    given = lengths if offsets is None else offsets
    if given is None or not -data.ndim <= axis < data.ndim:
        raise RefusalError("no segments, or no such axis")
    axis %= data.ndim
    require(given.ndim == axis + 1 and given.shape[:-1] == data.shape[:axis], "the segments' shape")
    require(given.dtype in _INDEX_DTYPES, "the segments' dtype")
    require(offsets is None or offsets.shape[-1] > 0, "no offsets")
    if offsets is None:
        offsets = torch.nn.functional.pad(given.cumsum(-1), (1, 0))
        if not unsafe:
            whole = (offsets[..., -1] == data.shape[axis]).all()
            assert_on_device(
                whole,
                "segment_reduce(): each row of lengths must sum to data's size along the axis",
            )
    if initial is None:
        return _segments(data, offsets, axis, reduce)

    # The initial value joins last, in the accumulator.
    wide = data.to(torch.promote_types(data.dtype, torch.float32))
    result = _segments(wide, offsets, axis, "sum" if reduce == "mean" else reduce)
    if reduce in ("amax", "amin"):
        result = result.clamp_min(initial) if reduce == "amax" else result.clamp_max(initial)
    else:
        result = result * initial if reduce == "prod" else result + initial
    if reduce == "mean":
        counts = offsets.diff().clamp_min(1)
        result = result / counts.view(*counts.shape, *[1] * (data.ndim - axis - 1))
    return result.to(data.dtype)
