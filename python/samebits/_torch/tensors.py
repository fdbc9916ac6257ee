"""Runs calls of the core on tensors, which it reads through DLPack's C exchange API."""

from typing import Any

import torch
from torch.autograd import forward_ad

from .. import _core
from .._dtypes import Dims, code_of
from .private import (
    FakeTensor,
    FunctionalTensor,
    current_gpu,
    empty_on_cpu,
    empty_on_current_gpu,
    is_in_forward_mode,
    is_jit_tracing,
    mark_written,
)

# By the index that the core takes.
DTYPES = [getattr(torch, name) for name in _core.DTYPES]
# The core takes a tensor of so many axes, whether or not they merge.
MOST_AXES = 16
REAL_FLOATS = frozenset((torch.float16, torch.bfloat16, torch.float32, torch.float64))


def new_tensor(like: torch.Tensor, shape: Dims, strides: Dims, dtype: int) -> Any:
    device = like.get_device()
    if device < 0:
        return empty_on_cpu(shape, strides, DTYPES[dtype])
    if device == current_gpu():
        return empty_on_current_gpu(shape, strides, DTYPES[dtype])
    return like.new_empty_strided(shape, strides, dtype=DTYPES[dtype])


CONTEXT = _core.Context(new_tensor)


def _check(tensor: torch.Tensor, name: str) -> None:
    """Refuses what DLPack would let through and get wrong."""
    if is_in_forward_mode() and forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} requires grad in forward mode, which samebits does not have")
    offset = tensor.storage_offset() * tensor.itemsize
    if offset and tensor.numel() and tensor.data_ptr() in (0, offset):
        raise TypeError(f"{name} is not plain strided memory: it is a view without storage")


def _check_out(out: torch.Tensor) -> None:
    if out.storage_offset() or is_in_forward_mode():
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


def has_own_dispatch(tensor: torch.Tensor) -> bool:
    """Whether it is of a subclass, such as DTensor, that implements torch's operators itself."""
    kind = type(tensor)
    traced = issubclass(kind, (FakeTensor, FunctionalTensor))
    return kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ and not traced


def prepare(arrays: dict[str, Any]) -> bool:
    """Checks the inputs and unwraps subclasses in place. Returns whether any requires grad."""
    if is_jit_tracing():
        raise TypeError("samebits' calls cannot be traced by torch.jit, which would miss them")
    may_have_tangent, requires_grad = is_in_forward_mode(), False
    for name, tensor in arrays.items():
        if type(tensor) is not torch.Tensor:
            if tensor is None:
                continue
            tensor = arrays[name] = _unwrapped(tensor, name)
        if may_have_tangent or tensor.storage_offset():
            _check(tensor, name)
        if tensor.requires_grad:
            requires_grad = True
    return requires_grad


def run(call: _core.Call, arrays: dict[str, Any], out: Any) -> Any:
    """Runs the call on prepared inputs, and records no gradient."""
    for name, tensor in arrays.items():
        # DLPack knows nothing of lazy negation and conjugation.
        if tensor is not None and (
            tensor.is_neg() or (tensor.dtype not in REAL_FLOATS and _is_conjugated(tensor))
        ):
            arrays = {**arrays, name: tensor.resolve_conj().resolve_neg()}
    if out is None:
        return call.run(CONTEXT, *arrays.values())
    if out is arrays.get("x") and type(call) is _core.ScatterCall and "gather" not in arrays:
        # A scatter in place, whose output was checked as x. Small ones are bound by the host, and
        # naming the arrays is much cheaper than unpacking them beside a keyword.
        call.run(CONTEXT, out, arrays["src"], arrays.get("the index"), out=out)
        mark_written((out,))
        return out
    outputs = out if type(out) is tuple else (out,)
    for output in outputs:
        _check_out(output)
    result = call.run(CONTEXT, *arrays.values(), out=out)
    if not call.explain:
        mark_written(outputs)
    return result
