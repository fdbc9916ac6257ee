"""Handlers for aten's norms. Each takes its operator's arguments, and gives stock's layouts.

The `native` ones stand below autograd, so torch's own derivatives call the backward handlers. They
work on traced tensors too, and so are Inductor's decompositions as well. The others record our
derivative, where torch's would round the saved statistics to a half type or sum in its own way.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._torch import fused, layers
from .._torch.fused import ACCUMULATORS, Maybe
from .._torch.private import FakeTensor, any_requires_grad, suggest_memory_format
from .._torch.tensors import MOST_AXES, REAL_FLOATS
from ._ordered import ATEN
from ._state import require

_ROW_MAJOR, _AS_INPUT = torch.contiguous_format, torch.preserve_format


def _call(function: fused.Fused, name: str, tensor: Tensor, *args: Any) -> Any:
    return (function if isinstance(tensor, FakeTensor) else function.direct)(name, tensor, *args)


def _check(
    x: Tensor, eps: float, shape: Sequence[int], *parameters: Maybe, mixes: bool = False
) -> torch.dtype:
    """Refuses what torch or the core would, and returns the dtype of the parameters.

    A half input may have float32 parameters on a CPU, and on a GPU too where the norm `mixes`.
    """
    # Group norm makes two axes of one.
    require(x.dtype in REAL_FLOATS and x.ndim < MOST_AXES and eps >= 0, "the input or eps")
    dtype = None
    for parameter in parameters:
        if parameter is not None:
            dtype = dtype or parameter.dtype
            require(parameter.dtype == dtype and parameter.shape == shape, "a parameter")
    if dtype is None or dtype == x.dtype:
        return x.dtype
    require(dtype == ACCUMULATORS[x.dtype] and (mixes or x.is_cpu), "the parameters' dtype")
    return dtype


def _wanted(mask: Sequence[bool], x: Tensor, of_parameters: torch.dtype) -> list[Any]:
    dtypes = x.dtype, of_parameters, of_parameters
    return [dtype if wanted else None for wanted, dtype in zip(mask, dtypes, strict=True)]


def _native_backward(
    name: str,
    grad: Tensor,
    x: Tensor,
    weight: Maybe,
    mean: Tensor,
    rstd: Tensor,
    size: int,
    wanted: list[Any],
) -> Any:
    """Torch passes no eps, so statistics that were rounded cannot be computed again."""
    require(grad.dtype == x.dtype, "the gradient's dtype")
    if mean.dtype != (accumulator := ACCUMULATORS[x.dtype]):
        mean, rstd = mean.to(accumulator), rstd.to(accumulator)
    layout = _ROW_MAJOR if name == "layer_norm" else _AS_INPUT
    return _call(
        fused.norm_backward,
        name,
        grad,
        x,
        weight,
        None,
        None,
        mean,
        rstd,
        size,
        0.0,
        True,
        layout,
        *wanted,
    )


def _check_layer(x: Tensor, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: float) -> Any:
    shape = tuple(shape)
    require(shape and x.shape[-len(shape) :] == shape, "normalized_shape is not the input's")
    return _check(x, eps, shape, weight, bias)


def layer_norm(
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe = None,
    bias: Maybe = None,
    eps: float = 1e-5,
    *_: Any,
) -> Any:
    _check_layer(x, shape, weight, bias, eps)
    layer = layers.Norm("layer_norm", len(shape), eps, _ROW_MAJOR)
    return layers.apply(layer, ATEN, x, weight, bias, None, None)


def native_layer_norm(
    x: Tensor, shape: Sequence[int], weight: Maybe, bias: Maybe, eps: float
) -> Any:
    dtype = _check_layer(x, shape, weight, bias, eps)
    settings = (len(shape), eps, True, 0.0, _ROW_MAJOR)
    result, mean, rstd, _ = _call(fused.norm, "layer_norm", x, weight, bias, None, None, *settings)
    return (result, mean.to(dtype), rstd.to(dtype)) if x.is_cpu else (result, mean, rstd)


def native_layer_norm_backward(
    grad: Tensor,
    x: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Maybe,
    bias: Maybe,
    mask: Sequence[bool],
) -> Any:
    dtype = _check_layer(x, shape, weight, bias, 0)
    mask = mask[0], mask[1] and weight is not None, mask[2] and bias is not None
    return _native_backward(
        "layer_norm", grad, x, weight, mean, rstd, len(shape), _wanted(mask, x, dtype)
    )


def _check_groups(x: Tensor, groups: int, weight: Maybe, bias: Maybe, eps: float) -> Any:
    require(x.ndim > 1 and groups > 0 and x.shape[1] % groups == 0, "the groups")
    return _check(x, eps, x.shape[1:2], weight, bias)


def group_norm(
    x: Tensor, groups: int, weight: Maybe = None, bias: Maybe = None, eps: float = 1e-5, *_: Any
) -> Any:
    _check_groups(x, groups, weight, bias, eps)
    x = x.contiguous(memory_format=suggest_memory_format(x) if x.is_cpu else _ROW_MAJOR)
    layer = layers.Norm("group_norm", groups, eps, _AS_INPUT)
    return layers.apply(layer, ATEN, x, weight, bias, None, None)


def native_group_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    samples: int,
    channels: int,
    positions: int,
    groups: int,
    eps: float,
) -> Any:
    require(
        x.shape[:2] == (samples, channels) and x.numel() == samples * channels * positions,
        "the sizes",
    )
    dtype = _check_groups(x, groups, weight, bias, eps)
    settings = (groups, eps, True, 0.0, _AS_INPUT)
    result, mean, rstd, _ = _call(fused.norm, "group_norm", x, weight, bias, None, None, *settings)
    return result, mean.to(dtype), rstd.to(dtype)


def native_group_norm_backward(
    grad: Tensor,
    x: Tensor,
    mean: Tensor,
    rstd: Tensor,
    weight: Maybe,
    samples: int,
    channels: int,
    positions: int,
    groups: int,
    mask: Sequence[bool],
) -> Any:
    require(x.shape[:2] == (samples, channels), "the sizes")
    _check_groups(x, groups, weight, None, 0)
    return _native_backward(
        "group_norm", grad, x, weight, mean, rstd, groups, _wanted(mask, x, mean.dtype)
    )


def _check_running(
    x: Tensor, weight: Maybe, bias: Maybe, mean: Maybe, variance: Maybe, training: bool, eps: float
) -> torch.dtype:
    require(x.ndim > 1 and (mean is None) == (variance is None), "the input or the statistics")
    require(training or mean is not None, "no running statistics")
    channels = x.shape[1:2]
    if x.is_cpu:
        return _check(x, eps, channels, weight, bias, mean, variance)
    _check(x, eps, channels, mean, variance, mixes=True)
    return _check(x, eps, channels, weight, bias, mixes=True)


def instance_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Maybe,
    variance: Maybe,
    training: bool,
    momentum: float,
    eps: float,
    *_: Any,
) -> Any:
    _check_running(x, weight, bias, mean, variance, training, eps)
    require(x.numel() > x.shape[0] * x.shape[1], "rows of one element or none")
    require(mean is None or not any_requires_grad(mean, variance), "learned statistics")
    layer = layers.Norm("instance_norm", 0, eps, _ROW_MAJOR, training, momentum)
    return layers.apply(layer, ATEN, x, weight, bias, mean, variance)


def _batch_layout(x: Tensor) -> torch.memory_format:
    return suggest_memory_format(x) if x.is_cpu else _AS_INPUT


def _batch_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Maybe,
    variance: Maybe,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    dtype = _check_running(x, weight, bias, mean, variance, training, eps)
    require(x.numel() > (x.shape[1] if training and mean is not None else 0), "too few elements")
    settings = (0, eps, training, momentum, _batch_layout(x))
    results = _call(fused.norm, "batch_norm", x, weight, bias, mean, variance, *settings)
    if not x.is_cpu:
        return results
    saved = (own.to(dtype) if training else own.new_empty(0, dtype=dtype) for own in results[1:3])
    return results[0], *saved, results[3]


def native_batch_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Maybe,
    variance: Maybe,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    # A tracer has made every update of running statistics a `functional_batch_norm` by now.
    require(not (isinstance(x, FakeTensor) and training and mean is not None), "a traced update")
    return _batch_norm(x, weight, bias, mean, variance, training, momentum, eps)[:3]


def batch_norm_without_statistics(x: Tensor, weight: Maybe, bias: Maybe, *settings: Any) -> Any:
    return native_batch_norm(x, weight, bias, None, None, *settings)


def batch_norm_in_evaluation(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
) -> Any:
    return native_batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


def functional_batch_norm(
    x: Tensor,
    weight: Maybe,
    bias: Maybe,
    mean: Tensor,
    variance: Tensor,
    training: bool,
    momentum: float,
    eps: float,
) -> Any:
    """For a tracer. It returns the running statistics last, and leaves the given ones alone."""
    *results, updated = _batch_norm(x, weight, bias, mean, variance, training, momentum, eps)
    return *results, *(updated if training else (mean.clone(), variance.clone()))


def native_batch_norm_backward(
    grad: Tensor,
    x: Tensor,
    weight: Maybe,
    running_mean: Maybe,
    running_var: Maybe,
    mean: Maybe,
    rstd: Maybe,
    training: bool,
    eps: float,
    mask: Sequence[bool],
) -> Any:
    if training:
        running_mean = running_var = None
    dtype = _check_running(x, weight, None, running_mean, running_var, training, eps)
    require(grad.dtype == x.dtype, "the gradient's dtype")
    # Statistics that were rounded to a half type are computed again.
    if not training or mean is None or mean.dtype != ACCUMULATORS[x.dtype]:
        mean = rstd = None
    statistics = (running_mean, running_var, mean, rstd)
    settings = (0, eps, training, _batch_layout(x), *_wanted(mask, x, dtype))
    return _call(fused.norm_backward, "batch_norm", grad, x, weight, *statistics, *settings)


def cudnn_batch_norm(x: Tensor, *args: Any) -> Any:
    """cuDNN's operator has a derivative of its own, and one more result."""
    return *torch.native_batch_norm(x, *args), x.new_empty(0, dtype=torch.uint8)
