"""Handlers for the dense aten reductions. Each takes its operator's arguments."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import REDUCTIONS, ROW_WISE_OPERATIONS, SCANS, ReduceCall, RowWiseCall, ScanCall
from .._dtypes import code_of
from .._orders import EXACT, TREE
from .._torch.fused import softmax_backward
from .._torch.tensors import CONTEXT, MOST_AXES, REAL_FLOATS
from ._state import SETTINGS, require

Handler = Callable[..., Any]
Dim = int | Sequence[int] | None

_CODES = {name: code for code, name in enumerate(REDUCTIONS)}
_RMS_NORM = ROW_WISE_OPERATIONS.index("rms_norm")
_INT64 = code_of(torch.int64)
# Direct calls read these as float32, which is not the result type that torch promises.
_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)


def _reduce(
    name: str,
    x: Tensor,
    dim: Dim,
    keepdim: bool,
    dtype: torch.dtype | None = None,
    parameter: float = 0,
    order: int = TREE,
) -> Any:
    require(x.dtype not in _FLOAT8, "float8")
    converted = None if dtype is None else code_of(dtype)
    return ReduceCall(_CODES[name], dim, keepdim, converted, order, parameter).run(CONTEXT, x)


def _all_if_empty(dim: Dim) -> Dim:
    return None if dim == [] else dim


def _is_fractional(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def accumulating(name: str) -> Handler:
    code, averages = _CODES[name], name.endswith("mean")

    # This is the commonest call, so it saves the time of calling the helpers above.
    def handler(
        x: Tensor, dim: Dim = None, keepdim: bool = False, *, dtype: torch.dtype | None = None
    ) -> Any:
        converted = None if dtype is None else code_of(dtype)
        if x.dtype not in REAL_FLOATS:
            require(x.dtype not in _FLOAT8, "float8")
            if dtype is None and not x.dtype.is_complex:
                require(not averages, "a mean of integers")
                converted = _INT64
        dim = None if dim == [] else dim
        order = SETTINGS.order
        if order == EXACT and name == "prod":
            order = TREE
        return ReduceCall(code, dim, keepdim, converted, order).run(CONTEXT, x)

    return handler


def plain(name: str) -> Handler:
    def handler(x: Tensor, dim: Dim = None, keepdim: bool = False) -> Any:
        require(x.dtype != torch.bool or not name.startswith("arg"), "positions in bool")
        return _reduce(name, x, _all_if_empty(dim), keepdim)

    return handler


def logical(name: str) -> Handler:
    def handler(x: Tensor, dim: Dim = None, keepdim: bool = False) -> Any:
        result = _reduce(name, x, dim, keepdim)
        return result.to(torch.uint8) if x.dtype == torch.uint8 else result

    return handler


def moments(name: str) -> Handler:
    def handler(
        x: Tensor,
        dim: Dim = None,
        *,
        correction: float | None = None,
        keepdim: bool = False,
        dtype: torch.dtype | None = None,
    ) -> Any:
        require(_is_fractional(x.dtype), "moments of integers")
        require(not isinstance(correction, complex), "a complex correction")
        correction = 1.0 if correction is None else float(correction)
        result = _reduce(name, x, _all_if_empty(dim), keepdim, dtype, correction)
        outputs = (result[0] if name.endswith("mean") else result).numel()
        if x.numel() <= correction * outputs:
            warnings.warn(f"{name}(): degrees of freedom is <= 0", stacklevel=3)
        return result

    return handler


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Any:
    wide = dtype or x.dtype
    require(_is_fractional(x.dtype), "a norm of integers")
    require(not isinstance(ord, complex), "a complex order")
    require(
        wide.is_complex == x.is_complex() and torch.promote_types(x.dtype, wide) == wide,
        "a dtype that does not widen the input",
    )
    if x.is_complex() and math.isinf(ord):
        # Torch's backward looks for the result among its own magnitudes.
        x, dtype = x.abs(), wide.to_real()
    return _reduce("vector_norm", x, _all_if_empty(dim), keepdim, dtype, float(ord))


def norm(x: Tensor, p: float | None, dim: Dim, keepdim: bool = False, **dtype: Any) -> Any:
    return vector_norm(x, 2 if p is None else p, dim, keepdim, **dtype)


def each_norm(tensors: list[Tensor], ord: float = 2, dtype: torch.dtype | None = None) -> Any:
    require(tensors, "no tensors")
    return [vector_norm(x, ord, dtype=dtype) for x in tensors]


def logsumexp(
    x: Tensor, dim: Dim, keepdim: bool = False, *, dtype: torch.dtype | None = None
) -> Any:
    require(dim != [] or x.ndim == 0, "an empty list of dimensions")
    if dtype is None and not _is_fractional(x.dtype):
        dtype = torch.get_default_dtype()
    return _reduce("logsumexp", x, dim, keepdim, dtype, order=SETTINGS.tree_or_exact)


def scan(name: str) -> Handler:
    code = SCANS.index(name)

    def handler(x: Tensor, dim: int, *, dtype: torch.dtype | None = None, into: Any = None) -> Any:
        require(into is None or dtype in (None, x.dtype), "a dtype unlike the tensor's")
        require(name != "logcumsumexp" or x.is_floating_point(), "the dtype")
        return ScanCall(code, dim, None if dtype is None else code_of(dtype)).run(
            CONTEXT, x, out=into
        )

    return handler


def row_wise(name: str) -> Handler:
    code = ROW_WISE_OPERATIONS.index(name)

    def handler(x: Tensor, dim: int, half_to_float: bool) -> Any:
        dtype = code_of(torch.float32) if half_to_float else None
        return RowWiseCall(code, dim, dtype, 0.0, SETTINGS.tree_or_exact).run(CONTEXT, x)

    return handler


def row_wise_backward(name: str) -> Handler:
    def handler(grad: Tensor, y: Tensor, dim: int, input_dtype: torch.dtype) -> Any:
        if y.ndim > MOST_AXES:
            grad, y = grad.contiguous(), y.contiguous()  # so that their axes merge
        return softmax_backward.direct(name, grad, y, dim, input_dtype, SETTINGS.tree_or_exact)

    return handler


def default_eps(x: Tensor) -> float:
    return torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps


def rms_norm(
    x: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Any:
    shape, axes = tuple(normalized_shape), len(normalized_shape)
    require(axes > 0 and x.shape[-axes:] == shape, "normalized_shape is not the input's")
    require(weight is None or weight.shape == shape, "normalized_shape is not the weight's")
    call = RowWiseCall(_RMS_NORM, -1, eps=default_eps(x) if eps is None else eps)
    result = torch.empty_like(x, memory_format=torch.contiguous_format)
    if axes == 1:
        return call.run(CONTEXT, x, weight, out=result)
    rows = x.reshape(*x.shape[:-axes], math.prod(shape))
    weight = None if weight is None else weight.reshape(-1)
    call.run(CONTEXT, rows, weight, out=result.view(rows.shape))
    return result
