"""The kernels that `cover="all"` adds to those of the reductions."""

import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from .._torch import private
from .._torch.private import has_kernel, schema_of
from . import _attention, _layer_kernels, _pointwise, _products, _registry
from ._dense import Handler
from ._exact import DISGUISED, EXACT
from ._kernels import DEVICES, OTHER_LAYOUTS, Entry, fall_through, serving, stock_kernel, with_out
from ._pointwise import is_inexact
from ._state import require
from ._table import Row, public_name

aten = torch.ops.aten

_FUNCTIONS = (
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log1p",
    "sqrt",
    "rsqrt",
    "sin",
    "cos",
    "tanh",
    "erf",
    "sigmoid",
)
_GRADIENTS = ("tanh_backward", "sigmoid_backward", "silu_backward", "softplus_backward")
# An operator's handler, and whether a call needs it.
_POINTWISE: dict[str, tuple[Handler, Callable[..., bool] | None]] = {
    **{name: (_pointwise.function(name), None) for name in _FUNCTIONS},
    **{name: (_pointwise.gradient(name), None) for name in _GRADIENTS},
    "silu": (_pointwise.activation("silu"), None),
    "gelu": (_pointwise.gelu, None),
    "gelu_backward": (_pointwise.gelu_backward, None),
    "softplus": (_pointwise.softplus, None),
    "pow": (_pointwise.power, is_inexact),
    "addcmul": (_pointwise.scaled("multiply_add"), is_inexact),
    "addcdiv": (_pointwise.scaled("divide_add"), None),
    "lerp": (_pointwise.lerp, None),
    "div": (_pointwise.div, _pointwise.quotient_differs),
}
# A GPU's own kernels are right, and these are too common to pass through Python for nothing.
_POINTWISE_ON_CPU = {
    name: (getattr(_pointwise, name), _pointwise.differs_on_cpu) for name in ("add", "sub", "mul")
}
PRODUCTS = {
    "mm": _products.product(2, 2),
    "bmm": _products.product(3, 3),
    "dot": _products.product(1, 1),
    "vdot": _products.product(1, 1),
    "addmm": _products.with_bias(2, 2),
    "baddbmm": _products.with_bias(3, 3),
    "addmv": _products.with_bias(2, 1),
}
# Torch composes these above autograd, and so do we.
_COMPOSITES: dict[str, Handler] = {
    "linear": _products.linear,
    "scaled_dot_product_attention": _attention.scaled_dot_product_attention,
}
SERVED = frozenset((*_POINTWISE, *PRODUCTS, *_COMPOSITES, "mv", "sort", "topk"))


def _topk(
    stock: Handler, x: Tensor, k: int, dim: int = -1, largest: bool = True, ordered: bool = True
) -> Any:
    """Of equal values, the first wins."""
    require(-max(x.ndim, 1) <= dim < max(x.ndim, 1), "dim")
    require(
        0 <= k <= (x.shape[dim] if x.ndim else 1) and x.dtype is not torch.bool, "k or the dtype"
    )
    both = None
    # Without ties, torch's quicker selection has the same answer. A GPU would have to wait to know.
    if x.is_cpu and x.ndim and k < x.shape[dim]:
        both = stock(x, k + 1, dim, largest, True)
        earlier, later = (both[0].narrow(dim, first, k) for first in (0, 1))
        both = both if (earlier > later if largest else earlier < later).all() else None
    both = both or x.sort(dim=dim, descending=largest, stable=True)
    kept = (t.narrow(dim, 0, k) if x.ndim else t for t in both)
    return tuple(t.clone(memory_format=torch.contiguous_format) for t in kept)


def _has_rounded_steps(*bounds: Any, out: Tensor) -> bool:
    """For arange, whose steps are exact if they are whole numbers that the dtype holds."""
    most = 2 / torch.finfo(out.dtype).eps if is_inexact(out) else 2**24
    is_exact = all(abs(x) <= most and x == int(x) for x in bounds)
    return not is_exact and is_inexact(*bounds, out)


def _is_complex(x: Tensor, **keywords: Any) -> bool:
    return x.is_complex()


# The operators that are exact but for some calls, and the test for those.
_MOSTLY_EXACT: dict[str, Callable[..., bool]] = {
    "arange": _has_rounded_steps,
    "abs": _is_complex,
    "reciprocal": _is_complex,
    "sgn": _is_complex,
}


def family_of(op: Any) -> str:
    """Its name without its overload's, and without the mark of working in place."""
    name: str = op.name().removeprefix("aten::").split(".")[0]
    return name if name.endswith("__") else name.removesuffix("_")


def _outs_of(op: Any) -> list[str]:
    return [argument.name for argument in schema_of(op).arguments if argument.is_out]


def _writing(op: Any, handler: Handler) -> Handler:
    """A pointwise handler, for an overload that may work in place or take `out`."""
    if outs := _outs_of(op):
        return lambda *args, **kwargs: handler(*args, into=kwargs.pop(outs[0]), **kwargs)
    if schema_of(op).is_mutable:
        return lambda x, *args, **kwargs: handler(x, *args, into=x, **kwargs)
    return handler


def _copying(op: Any, handler: Handler) -> Handler:
    """The same for a handler that only returns new tensors."""

    def in_place(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = handler(x, *args, **kwargs)
        require(result.shape == x.shape, "the input's shape")
        return x.copy_(result)

    if outs := _outs_of(op):
        return with_out(Row(family_of(op), "", handler), outs)
    return in_place if schema_of(op).is_mutable else handler


# Set while torch's kernel runs a reported call, since the calls that it makes are not the user's.
_IS_REPORTED = contextvars.ContextVar("samebits_is_reported", default=False)


def _reporting(op: Any, stock: Handler) -> Handler:
    """Integer arithmetic is exact, so only a call that reads or makes floats is reported."""
    name, cause = public_name(family_of(op)), "it is not covered"
    may_vary = _MOSTLY_EXACT.get(family_of(op))

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if _IS_REPORTED.get() or (may_vary is not None and not may_vary(*args, **kwargs)):
            return stock(*args, **kwargs)
        if is_inexact(*private.tree_leaves((args, kwargs))):
            before = _IS_REPORTED.set(True)
            try:
                return fall_through(op, name, stock, cause, args, kwargs)
            finally:
                _IS_REPORTED.reset(before)
        result = stock(*args, **kwargs)
        if not is_inexact(*private.tree_leaves(result)):
            return result
        return fall_through(op, name, lambda *args, **kwargs: result, cause, args, kwargs)

    return kernel


def _kernel_for(op: Any, key: str) -> Handler | None:
    """None if torch's own kernel stays."""
    family = family_of(op)
    name, member = public_name(family), family.removeprefix("_foreach_")
    if member != family and member not in EXACT:
        # The CPU's kernel calls the operator for each tensor, which is then served or reported.
        return stock_kernel(op, "CPU") if key == "CUDA" else None
    pointwise = _POINTWISE.get(family) or (_POINTWISE_ON_CPU.get(family) if key == "CPU" else None)
    if key not in DEVICES:
        # Of sparse and quantized tensors, only sums, products and pointwise functions are watched.
        is_watched = pointwise or family in (*PRODUCTS, "add", "_coalesce") or "mm" in family
        return _reporting(op, stock_kernel(op, key)) if is_watched else None
    if pointwise:
        return serving(op, name, _writing(op, pointwise[0]), stock_kernel(op, key), pointwise[1])
    if family in PRODUCTS and "dtype" not in op.name():
        return serving(op, name, _copying(op, PRODUCTS[family]), stock_kernel(op, key), is_inexact)
    if family == "topk":
        topk = functools.partial(_topk, stock_kernel(aten.topk.default, key))
        return serving(op, name, _copying(op, topk), stock_kernel(op, key))
    if family == "sort":
        stock = stock_kernel(op, key)
        return lambda x, **kwargs: stock(x, **kwargs | {"stable": True})
    is_exact = member in EXACT or (family == "round" and "decimals" not in op.name())
    return (
        None if is_exact and family not in _MOSTLY_EXACT else _reporting(op, stock_kernel(op, key))
    )


def has_own_kernel(op: Any) -> bool:
    """If not, it only calls other operators."""
    return family_of(op) in DISGUISED or any(has_kernel(op, key) for key in DEVICES)


def _entries() -> Iterator[Entry]:
    taken = {(op, key) for op, key, _ in _registry.kernels()}
    for op in private.all_aten_overloads():
        is_disguised = family_of(op) in DISGUISED and not _outs_of(op)
        for key in (*DEVICES, *OTHER_LAYOUTS):
            has_own = has_kernel(op, key) or (is_disguised and key in DEVICES)
            if has_own and (op, key) not in taken and (kernel := _kernel_for(op, key)):
                yield op, key, kernel
    for name, handler in _COMPOSITES.items():
        op = getattr(aten, name).default
        for key in (*DEVICES, *(f"Autograd{device}" for device in DEVICES)):
            yield op, key, _layer_kernels.kernel_for(name, handler, private.composition_of(op))


@functools.cache
def kernels() -> list[Entry]:
    """Made once, while torch's kernels are in place."""
    return list(_entries())
