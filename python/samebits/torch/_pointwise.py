"""Handlers for torch's pointwise functions, and for the arithmetic in which its devices differ.

Each takes its operator's arguments, and writes to `into` if that is given.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from .._core import POINTWISE_FUNCTIONS, pointwise
from .._torch import private
from .._torch.gradients import HALVES
from .._torch.tensors import CONTEXT, REAL_FLOATS
from ._dense import Handler
from ._state import require

Maybe = Tensor | None

_CODES = {name: code for code, name in enumerate(POINTWISE_FUNCTIONS)}
# Adding it changes nothing, not even the sign of a zero.
_NOTHING = -0.0


def _operand(x: Any, dtype: torch.dtype, device: torch.device) -> Tensor | float:
    if not isinstance(x, Tensor):
        require(not isinstance(x, complex), "a complex number")
        return float(x)
    if x.device != device:
        require(x.ndim == 0 and x.is_cpu, "tensors on several devices")
        return float(x)
    return x if x.dtype is dtype else x.to(dtype)


def _new_result(tensors: list[Tensor], dtype: torch.dtype) -> Tensor:
    """Laid out as the first operand of the result's shape."""
    like = tensors[0]
    if any(x.shape != like.shape for x in tensors[1:]):
        rank = max(x.ndim for x in tensors)
        extents = zip(*((1,) * (rank - x.ndim) + x.shape for x in tensors), strict=True)
        shape = tuple(next((n for n in each if n != 1), 1) for each in extents)
        like = next((x for x in tensors if x.shape == shape), like)
        if like.shape != shape:
            return like.new_empty(shape, dtype=dtype)
    return torch.empty_like(like, dtype=dtype)


def apply(name: str, dtype: torch.dtype, into: Maybe, *arguments: Any) -> Tensor:
    """Torch's promotion has given `dtype`. Tensors are converted to it, and numbers are not."""
    require(dtype in REAL_FLOATS, f"the dtype {dtype}")
    devices = [x.device for x in arguments if isinstance(x, Tensor)]
    require(devices, "numbers alone")
    device = next((d for d in devices if d.type != "cpu"), devices[0])
    operands = [_operand(x, dtype, device) for x in arguments]
    tensors = [x for x in operands if isinstance(x, Tensor)]
    if into is not None:
        require(
            into.device == device and torch.can_cast(dtype, into.dtype), "out's device or dtype"
        )
        if into.dtype is dtype and all(x.shape == into.shape for x in tensors):
            pointwise(CONTEXT, _CODES[name], into, *operands)
            return into
    result = _new_result(tensors, dtype)
    pointwise(CONTEXT, _CODES[name], result, *operands)
    if into is None:
        return result
    require(into.shape == result.shape or all(into is not x for x in arguments), "out's shape")
    copied: Tensor = private.resize_out(into, result.shape).copy_(result)
    return copied


def _of_one(name: str, dtype: torch.dtype, into: Maybe, x: Tensor, *operands: Any) -> Tensor:
    """The same where each operand is `x` or a float. It is most calls, and costs the host less."""
    if into is not None or dtype is not x.dtype or dtype not in REAL_FLOATS:
        return apply(name, dtype, into, *operands)
    result = torch.empty_like(x)
    pointwise(CONTEXT, _CODES[name], result, *operands)
    return result


def floating(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point or dtype.is_complex else torch.get_default_dtype()


def _promoted(*tensors: Tensor) -> torch.dtype:
    """A tensor without axes counts only if it is of a higher kind."""
    groups = ([x.dtype for x in tensors if (x.ndim > 0) == has_axes] for has_axes in (True, False))
    with_axes, without = (functools.reduce(torch.promote_types, g, torch.bool) for g in groups)
    if with_axes.is_floating_point and not without.is_complex:
        return with_axes
    return torch.promote_types(with_axes, without)


def function(name: str) -> Handler:
    """One that takes integers too."""
    return lambda x, into=None: _of_one(name, floating(x.dtype), into, x, x)


def activation(name: str) -> Handler:
    return lambda x, into=None: _of_one(name, x.dtype, into, x, x)


def gradient(name: str) -> Handler:
    return lambda grad, x, *settings, into=None: apply(
        name, _promoted(grad, x), into, grad, x, *settings
    )


def _gelu_name(approximate: str) -> str:
    require(approximate in ("none", "tanh"), "an unknown approximation")
    return "gelu" if approximate == "none" else "gelu_tanh"


def gelu(x: Tensor, *, approximate: str = "none", into: Maybe = None) -> Tensor:
    return _of_one(_gelu_name(approximate), x.dtype, into, x, x)


def gelu_backward(grad: Tensor, x: Tensor, *, approximate: str = "none", into: Maybe = None) -> Any:
    return apply(_gelu_name(approximate) + "_backward", _promoted(grad, x), into, grad, x)


def softplus(x: Tensor, beta: Any = 1, threshold: Any = 20, *, into: Maybe = None) -> Tensor:
    return apply("softplus", x.dtype, into, x, beta, threshold)


def power(x: Any, y: Any, *, into: Maybe = None) -> Tensor:
    dtype = torch.result_type(x, y)
    if not isinstance(y, Tensor | complex):
        if y in (0.5, -0.5):
            return apply("sqrt" if y > 0 else "rsqrt", dtype, into, x)
        if y in (1, 2, 3):
            factors = (x, x if y > 1 else 1.0, x if y > 2 else 1.0)
            return _of_one("multiply_add", dtype, into, x, _NOTHING, *factors)
        if y == -1:
            return apply("divide_add", dtype, into, _NOTHING, 1.0, x, 1.0)
    is_exact = not isinstance(y, Tensor) and y == 0
    require(dtype is not torch.float64 or is_exact, "a float64 power, which would lose accuracy")
    return apply("pow", dtype, into, x, y)


def add(x: Any, y: Any, *, alpha: Any = 1, into: Maybe = None) -> Tensor:
    require(not isinstance(alpha, bool), "a boolean alpha")
    return apply("multiply_add", torch.result_type(x, y), into, x, y, 1.0, alpha)


def sub(x: Any, y: Any, *, alpha: Any = 1, into: Maybe = None) -> Tensor:
    is_bool = any(getattr(z, "dtype", type(z)) in (torch.bool, bool) for z in (x, y, alpha))
    require(not is_bool, "a boolean operand")
    return add(x, y, alpha=-alpha, into=into)


def mul(x: Any, y: Any, *, into: Maybe = None) -> Tensor:
    return apply("multiply_add", torch.result_type(x, y), into, _NOTHING, x, y, 1.0)


def div(x: Any, y: Any, *, rounding_mode: str | None = None, into: Maybe = None) -> Tensor:
    require(rounding_mode is None, "a rounded quotient of floats")
    return apply("divide_add", floating(torch.result_type(x, y)), into, _NOTHING, x, y, 1.0)


def scaled(name: str) -> Handler:
    """For addcmul and addcdiv."""
    return lambda x, a, b, *, value=1, into=None: apply(
        name, _promoted(x, a, b), into, x, a, b, value
    )


def lerp(start: Tensor, end: Tensor, weight: Any, *, into: Maybe = None) -> Tensor:
    weights = [weight] if isinstance(weight, Tensor) and weight.ndim > 0 else []
    require(all(x.dtype is start.dtype for x in (end, *weights)), "mixed dtypes")
    return apply("lerp", start.dtype, into, start, end, weight)


# Whether torch's own kernel may give other bits than ours. If not, it gets the call.


def is_inexact(*arguments: Any, **keywords: Any) -> bool:
    for x in arguments:  # a generator would take longer than the test
        if isinstance(x, Tensor):
            if x.is_floating_point() or x.is_complex():
                return True
        elif isinstance(x, float | complex):
            return True
    return False


def _is_number(x: Any, beside: Any) -> bool:
    """Whether a GPU's kernel gets it as an argument, in full precision."""
    return not isinstance(x, Tensor) or (x.is_cpu and isinstance(beside, Tensor) and beside.is_cuda)


def differs_on_cpu(x: Any, y: Any, alpha: Any = 1, **keywords: Any) -> bool:
    """For add, sub and mul. A GPU's kernels are our formulas: they fuse, and keep numbers wide."""
    if alpha != 1 and is_inexact(x, y):
        return True
    dtype = torch.result_type(x, y)
    is_uniform = getattr(x, "dtype", None) is getattr(y, "dtype", None)
    return dtype.is_complex or (dtype in HALVES and not is_uniform)


def quotient_differs(x: Any, y: Any, rounding_mode: str | None = None, **keywords: Any) -> bool:
    """A GPU multiplies by a number's reciprocal."""
    if rounding_mode is not None:
        return is_inexact(x, y)
    return (_is_number(y, x) and getattr(x, "is_cuda", False)) or differs_on_cpu(x, y)
