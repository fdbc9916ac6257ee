"""The norms and losses with their derivatives, for direct calls and for the override."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from .._core import LOSS_REDUCTIONS
from . import composed, fused
from .fused import ACCUMULATORS, Maybe
from .gradients import dense, shape_only
from .higher_order import Gradients, fused_or_composed
from .ordered import Ordered
from .private import any_requires_grad, mark_written

Needs = Sequence[bool]


class Layer(Protocol):
    """The settings of a call. Its inputs are tensors or None, and the first is `x`."""

    def forward(self, inputs: Sequence[Any]) -> Sequence[Tensor]:
        """The result, and then any statistics."""

    def to_save(self, inputs: Sequence[Any], statistics: Sequence[Tensor]) -> Sequence[Maybe]:
        """What `backward` gets. It begins with one entry for each input."""

    def backward(
        self, ordered: Ordered, grad: Tensor, needs: Needs, saved: Sequence[Any]
    ) -> Gradients:
        """One for each input. It is None if it is not needed or has no fused kernel."""

    def composed(self, ordered: Ordered, inputs: Sequence[Any]) -> Tensor:
        """The result by differentiable operations, from an `x` in the accumulator."""


def _dtype_if(needed: bool, tensor: Any) -> torch.dtype | None:
    return tensor.dtype if needed else None


@dataclasses.dataclass(slots=True)
class Norm:
    """Takes x, the weight, the bias, the running mean and the running variance."""

    name: str
    size: int
    eps: float
    layout: torch.memory_format
    training: bool = True
    momentum: float = 0.0

    def forward(self, inputs: Sequence[Any]) -> Sequence[Tensor]:
        running = inputs[3:]
        settings = (self.size, self.eps, self.training, self.momentum, self.layout)
        result, mean, rstd, updated = fused.norm(self.name, *inputs, *settings)
        if updated is not None:
            for old, new in zip(running, updated, strict=True):
                old.copy_(new)
        elif self.training and running[0] is not None:
            mark_written(running)
        return result, mean, rstd

    def to_save(self, inputs: Sequence[Any], statistics: Sequence[Tensor]) -> Sequence[Maybe]:
        x, weight, bias, *running = inputs
        bias = None if bias is None else shape_only(bias)
        if self.training:
            return x, weight, bias, None, None, *statistics
        # A call in training may update them before the backward pass.
        return x, weight, bias, *(own.clone() for own in running), None, None

    def backward(
        self, ordered: Ordered, grad: Tensor, needs: Needs, saved: Sequence[Any]
    ) -> Gradients:
        x, weight, _, *statistics = saved
        settings = (self.size, self.eps, self.training, self.layout)
        dtypes = map(_dtype_if, needs[:3], saved)
        gradients = fused.norm_backward(self.name, grad, x, weight, *statistics, *settings, *dtypes)
        return *gradients, None, None

    def composed(self, ordered: Ordered, inputs: Sequence[Any]) -> Tensor:
        x, weight, bias, mean, variance = inputs
        return composed.norm(
            ordered, self.name, x, weight, bias, mean, variance, self.size, self.eps
        )


@dataclasses.dataclass(slots=True)
class ClassLoss:
    """Takes x, the target and the weight."""

    name: str
    axis: int
    ignore_index: int
    reduction: int
    smoothing: float
    dtype: torch.dtype
    check: int

    def forward(self, inputs: Sequence[Any]) -> Sequence[Tensor]:
        settings = (self.axis, self.ignore_index, self.reduction, self.smoothing)
        loss, statistics = fused.class_loss(self.name, *inputs, *settings, self.dtype, self.check)
        return loss, statistics

    def to_save(self, inputs: Sequence[Any], statistics: Sequence[Tensor]) -> Sequence[Maybe]:
        return *inputs, *statistics

    def backward(
        self, ordered: Ordered, grad: Tensor, needs: Needs, saved: Sequence[Any]
    ) -> Gradients:
        x, *others = saved
        settings = (self.axis, self.ignore_index, self.reduction, self.smoothing, x.dtype)
        of_x = (
            fused.class_loss_backward(self.name, x, grad, *others, *settings) if needs[0] else None
        )
        return of_x, None, None

    def composed(self, ordered: Ordered, inputs: Sequence[Any]) -> Tensor:
        x, target, weight = inputs
        axis, reduction = self.axis % x.ndim, LOSS_REDUCTIONS[self.reduction]
        return composed.class_loss(
            ordered,
            self.name,
            x,
            target,
            weight,
            axis,
            self.ignore_index,
            reduction,
            self.smoothing,
        )


@dataclasses.dataclass(slots=True)
class ElementLoss:
    """Takes x, the target, the weight and the weight of positives."""

    name: str
    reduction: int
    threshold: float
    dtype: torch.dtype
    check: bool
    # For l1_loss, whose inputs stock torch lets a program change before the backward pass.
    saves_error: bool = False

    def forward(self, inputs: Sequence[Any]) -> Sequence[Tensor]:
        settings = (self.reduction, self.threshold, self.dtype, self.check)
        return [fused.element_loss(self.name, *inputs, *settings)]

    def to_save(self, inputs: Sequence[Any], statistics: Sequence[Tensor]) -> Sequence[Maybe]:
        if not self.saves_error:
            return inputs
        x, target, *weights = inputs
        with torch.enable_grad():  # which leads a second derivative back to the inputs
            error = x - target
        return error, target.new_zeros(()).expand_as(target), *weights

    def backward(
        self, ordered: Ordered, grad: Tensor, needs: Needs, saved: Sequence[Any]
    ) -> Gradients:
        x, target = saved[:2]
        is_broadcast = needs[1] and target.shape != x.shape
        dtype = ACCUMULATORS[self.dtype] if is_broadcast else _dtype_if(needs[1], target)
        settings = (self.reduction, self.threshold, _dtype_if(needs[0], x), dtype)
        of_x, of_target = fused.element_loss_backward(self.name, grad, *saved, *settings)
        if is_broadcast:
            shape = [1] * (x.ndim - target.ndim) + list(target.shape)
            axes = tuple(axis for axis, extent in enumerate(shape) if extent == 1)
            of_target = ordered.sum(of_target, axes).reshape(target.shape)
        return of_x, of_target, None, None

    def composed(self, ordered: Ordered, inputs: Sequence[Any]) -> Tensor:
        x, target, weight, pos_weight = inputs
        reduction = LOSS_REDUCTIONS[self.reduction]
        return composed.element_loss(
            ordered, self.name, x, target, weight, pos_weight, reduction, self.threshold
        )


def _alias(saved: Tensor) -> Tensor:
    """Keeps the inputs apart, even where one was computed from another."""
    return saved.view_as(saved) if saved.requires_grad else saved.detach().requires_grad_()


def _savable(tensor: Maybe) -> Maybe:
    """Autograd does not save a tensor that was made in inference mode."""
    return tensor.clone() if tensor is not None and tensor.is_inference() else tensor


def _composed_gradients(
    layer: Layer, ordered: Ordered, grad: Tensor, needs: Needs, inputs: Sequence[Any]
) -> Gradients:
    keeps_graph = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.enable_grad():
        aliases = [_alias(t) if needed else t for needed, t in zip(needs, inputs, strict=True)]
        result = layer.composed(ordered, [aliases[0].to(ACCUMULATORS[grad.dtype]), *aliases[1:]])
        wanted = list(itertools.compress(aliases, needs))
        found = iter(
            torch.autograd.grad(result, wanted, grad.to(result.dtype), create_graph=keeps_graph)
        )
    return [next(found) if needed else None for needed in needs]


class SamebitsLayer(torch.autograd.Function):
    """The class's name shows in a result's `grad_fn`."""

    @staticmethod
    def forward(ctx: Any, layer: Layer, ordered: Ordered, *inputs: Maybe) -> Tensor:
        result, *statistics = layer.forward(inputs)
        ctx.layer, ctx.ordered = layer, ordered
        ctx.save_for_backward(*map(_savable, layer.to_save(inputs, statistics)))
        return result

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (grad,), layer, ordered = dense(grads), ctx.layer, ctx.ordered
        needs, saved = ctx.needs_input_grad[2:], ctx.saved_tensors
        assert grad is not None
        gradients = fused_or_composed(
            [grad],
            lambda: layer.backward(ordered, grad, needs, saved),
            lambda wanted: _composed_gradients(layer, ordered, grad, wanted, saved[: len(needs)]),
            needs,
        )
        return None, None, *gradients


def apply(layer: Layer, ordered: Ordered, *inputs: Maybe) -> Tensor:
    """The layer's result, with its derivative if an input requires grad."""
    if torch.is_grad_enabled() and any_requires_grad(*inputs):
        result: Tensor = SamebitsLayer.apply(layer, ordered, *inputs)  # type: ignore[no-untyped-call]
        return result
    return layer.forward(inputs)[0]
