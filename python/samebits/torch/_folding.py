"""A graph pass that folds casts and products into the opaque calls beside them, with eager's bits.

Inductor cannot fuse into an opaque call, so it would store each of them in float32 at full size.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._torch import fused
from .._torch.gradients import HALVES
from ._aligning import align_gradients
from ._casts import (
    VIEWS,
    before_widening,
    insert_call,
    narrow_at_source,
    surely_equal,
    trace_back,
    value_of,
)
from ._folded import of_products, widening_twin_of
from ._opaque import twin_of
from ._state import SETTINGS

aten = torch.ops.aten
# From a call to one that can take its place, or None.
Fold = Callable[[Node], Node | None]
# The same, for a result in a half type.
Narrowing = Callable[[Node, torch.dtype], Node | None]

_TOTALS = {
    "sum": (aten.sum.default, aten.sum.dim_IntList),
    "mean": (aten.mean.default, aten.mean.dim),
}
_SOFTMAXES = (aten._softmax.default, aten._log_softmax.default)
_WITH_DTYPE = (
    *itertools.chain(*_TOTALS.values()),
    *(op.default for op in (aten.nansum, aten.nanmean, aten.prod, aten.linalg_vector_norm)),
    aten.prod.dim_int,
)
_WITHOUT_DTYPE = (
    *_SOFTMAXES,
    *(op.default for op in (aten.logsumexp, aten.amax, aten.amin)),
    *(op.correction for op in (aten.var, aten.std, aten.var_mean, aten.std_mean)),
)
_POSITIONS = (aten.argmax.default, aten.argmin.default)
# The fused kernels that widen an input themselves, and the input's position.
_WIDENING = [
    (fused.class_loss, 1),
    (fused.class_loss_backward, 1),
    (fused.logsumexp_backward, 2),
    *((fused.element_loss, position) for position in (1, 2)),
    *((fused.element_loss_backward, position) for position in (2, 3)),
]
# Inductor stores the results of these in any case.
_STORING = {operator.getitem, *(op.default for op in (aten.mm, aten.addmm, aten.bmm))}


def _reading_half(target: Any, position: int = 0, **settings: Any) -> Fold:
    """Calls `target` on the half tensor that an argument was widened from."""

    def fold(node: Node) -> Node | None:
        args = list(node.args)
        if node.kwargs.get("dtype") not in (None, torch.float32):
            return None
        args[position] = half = before_widening(args[position])
        return half and insert_call(node, target, args, {**node.kwargs, **settings})

    return fold


def _rounding_itself(target: Any) -> Narrowing:
    """For a call that computes in float32 and rounds once, to the dtype of its input."""

    def narrowing(node: Node, dtype: torch.dtype) -> Node | None:
        if value_of(node.args[0]).dtype != dtype:
            return None
        kwargs = {name: value for name, value in node.kwargs.items() if name != "dtype"}
        return insert_call(node, target, node.args, kwargs)

    return narrowing


def _staying_half(node: Node, dtype: torch.dtype) -> Node | None:
    """For a softmax that widens its input itself, as torch's does with float16 on a GPU."""
    x, dim, _ = node.args
    return (
        insert_call(node, node.target, (x, dim, False), {}) if value_of(x).dtype == dtype else None
    )


def _writing_half(node: Node, dtype: torch.dtype) -> Node:
    """For a gradient whose dtype is its call's last argument."""
    return insert_call(node, node.target, (*node.args[:-1], dtype), {})


def _factors(product: Any) -> list[Any]:
    """The two tensors of a product that is rounded as an accumulator's is, or nothing."""
    value = value_of(product)
    if value is None or value.dtype not in (torch.float32, torch.float64) or value.ndim == 0:
        return []
    if product.target is aten.pow.Tensor_Scalar and product.args[1] == 2:
        factors = [product.args[0]] * 2
    else:
        factors = list(product.args) if product.target is aten.mul.Tensor else []
    values = map(value_of, factors)
    fit = all(v is not None and v.ndim and v.dtype in (*HALVES, value.dtype) for v in values)
    return factors if fit else []


def _spans_as_one_axis(factor: Any, product: Any, axes: list[int]) -> bool:
    """Whether the factor has all the product's elements along the axes, and they merge."""
    own = [axis - product.ndim for axis in axes]
    return (
        own[0] >= -factor.ndim
        and all(surely_equal(factor.size(a), product.size(a)) for a in own)
        and all(
            a + 1 == b and surely_equal(factor.stride(a), factor.stride(b) * factor.size(b))
            for a, b in itertools.pairwise(own)
        )
    )


def _is_cheaper_than(product: Any, factor: Node) -> bool:
    """Whether storing the factor takes less than storing the product."""
    source, _ = trace_back(factor, dict.fromkeys(VIEWS, 0))
    return bool(
        source.op != "call_function"
        or source.target in _STORING
        or getattr(source.target, "namespace", None) == "samebits"
        or value_of(factor).dtype != product.dtype
        or not surely_equal(tuple(value_of(factor).shape), tuple(product.shape))
    )


def _multiplying(target: Any) -> Fold:
    """Gives the factors of a sum's or a mean's input to `target`."""

    def fold(node: Node) -> Node | None:
        named = dict(zip(("self", "dim", "keepdim"), node.args, strict=False)) | node.kwargs
        product, factors = value_of(node.args[0]), _factors(node.args[0])
        if not factors or value_of(node).dtype != product.dtype:
            return None
        dim: Any = named.get("dim") or range(product.ndim)
        axes, is_square = sorted(axis % product.ndim for axis in dim), factors[0] is factors[1]
        x = before_widening(factors[0]) or factors[0]
        y = x if is_square else before_widening(factors[1]) or factors[1]
        if not all(
            _spans_as_one_axis(value_of(factor), product, axes)
            and (is_square or _is_cheaper_than(product, factor))
            for factor in (x, y)
        ):
            return None
        args = (x, y, axes, named.get("keepdim", False), product.dtype)
        return insert_call(node, target, args, {})

    return fold


@functools.cache
def _folds() -> list[tuple[Any, Fold]]:
    """By the call that they apply to. A fold also sees the calls that earlier ones have made."""
    return [
        *(
            (twin_of(op), _multiplying(of_products(name)))
            for name, ops in _TOTALS.items()
            for op in ops
        ),
        *((twin_of(op), _reading_half(twin_of(op), dtype=torch.float32)) for op in _WITH_DTYPE),
        *((twin_of(op), _reading_half(widening_twin_of(op))) for op in _WITHOUT_DTYPE),
        *((twin_of(op), _reading_half(twin_of(op))) for op in _POSITIONS),
        *((own.operator, _reading_half(own.operator, place)) for own, place in _WIDENING),
    ]


@functools.cache
def _narrowings() -> dict[Any, Narrowing]:
    """Norms and variances are absent: rounding them to float32 first can change the last bit."""
    totals = itertools.chain(*_TOTALS.values())
    return {
        **{twin_of(op): _rounding_itself(twin_of(op)) for op in totals},
        **{widening_twin_of(op): _rounding_itself(twin_of(op)) for op in _SOFTMAXES},
        **{twin_of(op): _staying_half for op in _SOFTMAXES},
        fused.class_loss_backward.operator: _writing_half,
        fused.logsumexp_backward.operator: _writing_half,
    }


def _narrowed(node: Node, dtype: torch.dtype) -> Node | None:
    narrowing = _narrowings().get(node.target)
    return narrowing(node, dtype) if narrowing else None


def fold(module: GraphModule) -> None:
    graph = module.graph
    for target, replacement_for in _folds():
        for node in graph.find_nodes(op="call_function", target=target):
            if replacement := replacement_for(node):
                node.replace_all_uses_with(replacement)
                graph.erase_node(node)
    for node in list(graph.nodes):
        narrow_at_source(node, _narrowed)
    graph.eliminate_dead_code()
    align_gradients(graph)
    module.recompile()


def folding_first() -> Callable[[Any], Any]:
    """A wrapper for Inductor's passes over the joint graph of the forward and backward pass.

    They come before the choice of what to save for the backward pass, which then sees the half
    tensors. And they drop casts that eager code makes, so the folds must precede them.
    """
    _folds()  # defines the operators, which a graph from a cache needs too

    def wrap(passes: Any) -> Any:
        def fold_and_run(module: GraphModule, *args: Any, **kwargs: Any) -> Any:
            # A fold would merge two roundings of an exact sum into one.
            if not SETTINGS.may_be_exact:
                fold(module)
            return passes(module, *args, **kwargs)

        return fold_and_run

    return wrap
