"""Torch tensors, which the core reads through DLPack's C exchange API."""

from collections.abc import Callable
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad

from .. import _core
from .._dtypes import CODES, Dims, code_of

if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    raise ImportError(f"samebits needs torch 2.11 or later, not {torch.__version__}")

_DTYPES = [getattr(torch, name) for name in _core.DTYPES]
_REAL_FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))
_UNSIGNED = frozenset(getattr(torch, name) for name in CODES if name.startswith("uint"))

# The allocators that torch.compile's output calls. They skip the dispatcher.
_empty_on_cpu = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]
_empty_on_current_gpu = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
_jit_trace = torch._C._get_tracing_state
_dispatch_modes = torch._C._len_torch_dispatch_stack
_PROXY_MODE = torch._C._TorchDispatchModeKey.PROXY


def empty(like: torch.Tensor, shape: Dims, strides: Dims, dtype: int) -> Any:
    device = like.get_device()
    if device < 0:
        return _empty_on_cpu(shape, strides, _DTYPES[dtype])
    if device == torch._C._cuda_getDevice():
        return _empty_on_current_gpu(shape, strides, _DTYPES[dtype])
    return like.new_empty_strided(shape, strides, dtype=_DTYPES[dtype])


def _check(tensor: torch.Tensor, name: str) -> None:
    """Refuses what DLPack would let through and get wrong."""
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} requires grad in forward mode, which samebits does not have")
    offset = tensor.storage_offset() * tensor.itemsize
    if offset and tensor.numel() and tensor.data_ptr() in (0, offset):
        raise TypeError(f"{name} is not plain strided memory: it is a view without storage")


def _check_out(out: torch.Tensor) -> None:
    _check(out, "out")
    if out.requires_grad and torch.is_grad_enabled():
        raise ValueError("out requires grad")
    if out.is_conj() or out.is_neg():
        raise ValueError("out is a lazily conjugated or negated view")


def _is_conjugated(tensor: torch.Tensor) -> bool:
    code_of(tensor.dtype)  # refuses an unsupported dtype by name
    return tensor.is_conj()


def _unwrapped(tensor: torch.Tensor, name: str) -> torch.Tensor:
    """The values of an integer subclass with no memory of its own, such as PyG's EdgeIndex."""
    if tensor.is_floating_point() or tensor.is_complex() or not _is_wrapper(tensor):
        return tensor
    try:
        return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device).copy_(tensor)
    except RuntimeError as error:
        kind = type(tensor).__name__
        raise TypeError(f"{name} is not plain strided memory: it is a {kind}") from error


def _is_wrapper(tensor: torch.Tensor) -> bool:
    own_dispatch = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return own_dispatch and not isinstance(tensor, FakeTensor)


def _refuse_tracing() -> None:
    if _jit_trace() or torch._C._get_dispatch_mode(_PROXY_MODE):
        raise TypeError("samebits' reductions cannot be traced: the trace would not record them")


def _explains(function: Callable[..., Any], settings: tuple[Any, ...]) -> bool:
    return function in (_core.reduce, _core.normalize, _core.normalize_weighted) and settings[-1]


def invoke(
    function: Callable[..., Any], settings: tuple[Any, ...], arrays: dict[str, Any], out: Any
) -> Any:
    if _jit_trace() or _dispatch_modes():
        _refuse_tracing()
    dual = forward_ad._current_level >= 0
    for name, tensor in arrays.items():
        if type(tensor) is not torch.Tensor:
            arrays[name] = _unwrapped(tensor, name)
    for name, tensor in arrays.items():
        if dual or tensor.requires_grad or tensor.storage_offset():
            _check(tensor, name)
            if (
                tensor.requires_grad
                and torch.is_grad_enabled()
                and not _explains(function, settings)
            ):
                from ..torch import _autograd

                return _autograd.call(function, settings, arrays, out)
        # DLPack knows nothing of lazy negation and conjugation.
        if tensor.is_neg() or (tensor.dtype not in _REAL_FLOATS and _is_conjugated(tensor)):
            arrays[name] = tensor.resolve_conj().resolve_neg()
    if out is None:
        return function(*settings, *arrays.values(), None, empty, None, False)
    outputs = out if type(out) is tuple else (out,)
    if out is not arrays.get("x"):
        for output in outputs:
            _check_out(output)
    result = function(*settings, *arrays.values(), out, empty, None, False)
    if type(result) is not str:
        torch._C._increment_version(outputs)
    return result


def device_name(x: Any) -> None:
    return None


def on_device(x: Any, name: None) -> Any:
    return x


def sum_dtype(x: Any) -> int | None:
    return CODES["int64"] if x.dtype in _UNSIGNED else None


def reduce(
    code: int,
    axis: Any,
    keep: bool,
    dtype: int | None,
    inner: bool,
    parameter: float,
    explain: bool,
    x: Any,
) -> Any:
    # A tiny call must cost less than torch's own.
    if (
        x.requires_grad
        or x.dtype not in _REAL_FLOATS
        or x.storage_offset()
        or x.is_neg()
        or forward_ad._current_level >= 0
        or _jit_trace()
        or _dispatch_modes()
    ):
        return invoke(
            _core.reduce,
            (code, axis, keep, dtype, inner, parameter, explain),
            {"the input": x},
            None,
        )
    return _core.reduce(
        code, axis, keep, dtype, inner, parameter, explain, x, None, empty, None, False
    )
