"""Attention on tensors: its two operators, and its derivative. docs/attention.md defines that."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import AttentionCall, Context, attention_shape
from .._dtypes import Dims
from . import tensors
from .derivative import Derivative
from .fused import Fused, Maybe
from .gradients import dense, rounded
from .operators import is_traced
from .ordered import Ordered
from .private import any_requires_grad, count_dispatch_modes, is_inside_torch_func

_ARGUMENTS = (
    "str name, bool causal, float? scale, int? window, Tensor query, Tensor key, Tensor value,"
    " Tensor? mask, Tensor? starts, Tensor? lengths"
)


def _result_shape(query: Dims, key: Dims, value: Dims) -> Dims:
    """For a tracer, whose extents may be symbols that the core cannot take."""
    batch = torch.broadcast_shapes(query[:-3], key[:-3], value[:-3])
    return (*batch, *query[-3:-1], value[-1])


def _new_like(x: Tensor, shape: Sequence[int]) -> Tensor:
    """With positions outside heads if `x` has them so, which spares a model a copy."""
    if not 0 < x.stride(-3) < x.stride(-2):
        return x.new_empty(shape)
    return x.new_empty((*shape[:-3], shape[-2], shape[-3], shape[-1])).transpose(-3, -2)


def attention(
    context: Context | None,
    name: str,
    causal: bool,
    scale: float | None,
    window: int | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Maybe,
    starts: Maybe,
    lengths: Maybe,
    saves: bool,
) -> tuple[Tensor, Maybe]:
    """The result, and the statistics for the backward pass if it `saves` them."""
    shape = (attention_shape if context else _result_shape)(query.shape, key.shape, value.shape)
    result = _new_like(query, shape)
    statistics = query.new_empty((*shape[:-1], 2), dtype=torch.float32) if saves else None
    if context:
        call = AttentionCall(causal, scale, window)
        call.run(context, query, key, value, mask, starts, lengths, statistics, out=result)
    return result, statistics


def attention_backward(
    context: Context | None,
    name: str,
    causal: bool,
    scale: float | None,
    window: int | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Maybe,
    starts: Maybe,
    lengths: Maybe,
    result: Tensor,
    statistics: Tensor,
    grad: Tensor,
    for_mask: bool,
) -> tuple[Tensor, Tensor, Tensor, Maybe]:
    """The gradients of the operands and of the scores, before any sum over a broadcast axis."""
    of_query, of_key, of_value = (
        _new_like(x, (*result.shape[:-3], *x.shape[-3:])) for x in (query, key, value)
    )
    scores = (*result.shape[:-1], key.shape[-2])
    of_scores = query.new_empty(scores, dtype=torch.float32) if for_mask else None
    if context:
        inputs = (grad, query, key, value, mask, starts, lengths, statistics, result)
        call = AttentionCall(causal, scale, window)
        call.backward(context, *inputs, of_query, of_key, of_value, of_scores)
    return of_query, of_key, of_value, of_scores


_forward = Fused(f"({_ARGUMENTS}, bool saves) -> (Tensor, Tensor?)", attention)
_backward = Fused(
    f"({_ARGUMENTS}, Tensor result, Tensor statistics, Tensor grad, bool for_mask)"
    " -> (Tensor, Tensor, Tensor, Tensor?)",
    attention_backward,
)


def _summed_to(ordered: Ordered, gradient: Tensor, like: Tensor) -> Tensor:
    shape = (1,) * (gradient.ndim - like.ndim) + tuple(like.shape)
    if axes := tuple(a for a in range(gradient.ndim) if shape[a] != gradient.shape[a]):
        gradient = ordered.sum(gradient, axes)
    return rounded(gradient.reshape(like.shape), like.dtype)


class _EachSample(torch.autograd.Function):
    """A part of the backward pass. It refuses a second derivative, and loops under vmap."""

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        return None

    @staticmethod
    def backward(ctx: Any, *grads: Maybe) -> Any:
        raise RuntimeError("samebits' attention has no second derivative")

    @classmethod
    def vmap(cls, info: Any, axes: Sequence[Any], *arguments: Any) -> Any:
        def sample(number: int) -> Any:
            pairs = zip(arguments, axes, strict=True)
            own = (x if axis is None else x.select(axis, number) for x, axis in pairs)
            return cls.apply(*own)  # type: ignore[no-untyped-call]

        samples = zip(*map(sample, range(info.batch_size)), strict=True)
        stacked = tuple(None if each[0] is None else torch.stack(each) for each in samples)
        return stacked, tuple(None if x is None else 0 for x in stacked)


class _Again(_EachSample):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _forward(*arguments)


class _Gradients(_EachSample):
    @staticmethod
    def forward(*arguments: Any) -> Any:
        return _backward(*arguments)


def _gradients(
    settings: Sequence[Any], ordered: Ordered, wanted: Sequence[bool], *saved: Any
) -> list[Maybe]:
    """Of the operands and the mask, from the inputs, the result, the statistics and `grad`."""
    arguments = (*settings, *saved, wanted[3])
    # A Function costs more time than a small call's kernels, and most backward passes need none.
    is_plain = not torch.is_grad_enabled() and not is_inside_torch_func()
    found = _backward(*arguments) if is_plain else _Gradients.apply(*arguments)  # type: ignore[no-untyped-call]
    return [
        _summed_to(ordered, gradient, x) if is_wanted else None
        for gradient, x, is_wanted in zip(found, saved, wanted, strict=False)
    ]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, settings: Sequence[Any], ordered: Ordered, *inputs: Any) -> Any:
        result, statistics = _forward(*settings, *inputs, True)
        ctx.settings, ctx.ordered = settings, ordered
        ctx.save_for_backward(*inputs, result, statistics)
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Maybe) -> Any:
        wanted = ctx.needs_input_grad[2:]
        found = _gradients(ctx.settings, ctx.ordered, wanted, *ctx.saved_tensors, *dense(grads))
        return None, None, *found, None, None


def _settings(call: AttentionCall) -> tuple[Any, ...]:
    return ("attention", *call.settings.values())


def invoke(call: Any, ordered: Ordered, arrays: dict[str, Any], out: Maybe, records: bool) -> Any:
    """Runs a direct call on prepared tensors, or records it in a graph."""
    if call.explain or not (records or (count_dispatch_modes() and is_traced(arrays))):
        return tensors.run(call, arrays, out)
    if out is not None:
        raise ValueError("out cannot be used where a tensor requires grad")
    if records:
        return _Attention.apply(_settings(call), ordered, *arrays.values())  # type: ignore[no-untyped-call]
    return _forward(*_settings(call), *arrays.values(), False)[0]


def in_model(call: AttentionCall, ordered: Ordered, *inputs: Maybe) -> Any:
    """For the override, with the operands and the mask. The result is laid out as the query is."""
    if torch.is_grad_enabled() and any_requires_grad(*inputs):
        return _Attention.apply(_settings(call), ordered, *inputs, None, None)  # type: ignore[no-untyped-call]
    return _forward(*_settings(call), *inputs, None, None, False)[0]


def derivative(call: Any, ordered: Ordered, arrays: dict[str, Any]) -> Derivative:
    """For torch.func, which saves only inputs and results. So the statistics are made again."""
    wanted = [x is not None and x.requires_grad for x in arrays.values()]

    def formula(grads: Any, *inputs: Any) -> dict[str, Any]:
        again = _Again.apply(*_settings(call), *inputs, True)  # type: ignore[no-untyped-call]
        found = _gradients(_settings(call), ordered, wanted, *inputs, *again, grads[0])
        return dict(zip(arrays, found, strict=False))

    return tuple(arrays.values()), formula
