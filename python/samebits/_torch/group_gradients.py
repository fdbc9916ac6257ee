"""Gradients of scatter, index and segment reductions, in differentiable and ordered operations."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .gradients import is_empty, is_same, widened
from .ordered import Ordered
from .product_gradient import Products

# The gradients of these read no values, only shapes.
LINEAR = ("sum", "mean")


class Scattered:
    """The index of one grouped call, which sends each source to a slot of the result."""

    def __init__(self, ordered: Ordered, axis: int, index: Tensor, elementwise: bool) -> None:
        self.ordered, self.axis, self.elementwise = ordered, axis, elementwise
        self.index = torch.atleast_1d(index).to(torch.int64)

    def gradients(
        self, reduce: str, include_self: bool, grad: Tensor, x: Tensor, src: Tensor, result: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For x and src. Only amax and amin read the result."""
        if is_empty(self.index):
            return grad, torch.zeros_like(src)
        x_shape, src_shape = x.shape, src.shape
        grad, x, src, result = (t if t.ndim else t.reshape(1) for t in (grad, x, src, result))
        padding = []
        if self.elementwise:
            padding = [
                n
                for a in reversed(range(src.ndim))
                for n in (0, src.shape[a] - self.index.shape[a])
            ]
            src = src[tuple(map(slice, self.index.shape))]
        counts = None if include_self and reduce != "mean" else self._counts(x)
        # Whether a slot's old value is part of its result.
        kept = x.new_ones((), dtype=torch.bool) if counts is None or include_self else counts == 0

        if reduce == "prod":
            for_x, for_src = self._of_product(grad, torch.where(kept, x, 1), src)
        elif reduce in LINEAR:
            for_x = grad if counts is None or reduce == "sum" else _divided(grad, counts + kept)
            for_src = self._gather(for_x)
        else:
            old_wins, wins = is_same(x, result) & kept, is_same(src, self._gather(result))
            ties = self._scatter(old_wins.to(self._count_dtype), wins.to(self._count_dtype))
            share = _divided(grad, ties.clamp_min(1))
            for_x = torch.where(old_wins, share, 0)
            for_src = torch.where(wins, self._gather(share), 0)

        if any(padding):
            for_src = torch.nn.functional.pad(for_src, padding)
        if not include_self:
            for_x = torch.where(kept, for_x, 0)
        return for_x.reshape(x_shape), for_src.reshape(src_shape)

    def _gather(self, slots: Tensor) -> Tensor:
        """For each source, the value at its slot."""
        take = slots.gather if self.elementwise else slots.index_select
        gathered: Tensor = take(self.axis, self.index)
        return gathered

    def _scatter(self, start: Tensor, sources: Tensor, reduce: str = "sum") -> Tensor:
        """Reduces each source into its slot of `start`."""
        return self.ordered.scatter(start, self.axis, self.index, sources, reduce, self.elementwise)

    @property
    def _count_dtype(self) -> torch.dtype:
        """A type that can count all the sources along the axis, and one old value."""
        sources = self.index.shape[self.axis if self.elementwise else 0]
        return torch.int32 if sources < 2**31 - 1 else torch.int64

    def _counts(self, x: Tensor) -> Tensor:
        """The number of sources of each slot, in a shape that broadcasts to x's."""
        slots, sources = list(x.shape), list(self.index.shape)
        if not self.elementwise:
            slots, sources = [1] * x.ndim, [1] * x.ndim
            slots[self.axis], sources[self.axis] = x.shape[self.axis], self.index.shape[0]
        one = x.new_ones((), dtype=self._count_dtype)
        return self._scatter(one.new_zeros(slots), one.expand(sources))

    def _of_product(self, grad: Tensor, x: Tensor, src: Tensor) -> tuple[Tensor, Tensor]:
        def reduce(name: str, factors: Sequence[Tensor]) -> Tensor:
            old, sources = (
                t.to(self._count_dtype) if t.dtype == torch.bool else t for t in factors
            )
            return self._scatter(old, sources, name)

        grad, x, src = widened(grad), widened(x), widened(src)
        products = Products([x, src], reduce)
        return products.gradient(grad, x), products.gradient(grad, src, self._gather)


def _divided(grad: Tensor, counts: Tensor) -> Tensor:
    """In the accumulator, since a half type cannot hold a count."""
    return (widened(grad) / counts).to(grad.dtype)


def of_segments(
    ordered: Ordered,
    reduce: str,
    grad: Tensor,
    src: Tensor,
    offsets: Tensor,
    result: Tensor,
    axis: int,
    initial: float | None = None,
) -> Tensor:
    """The gradient of src, found by treating the segments as the slots of a scatter.

    Torch allows offsets with leading axes, so that each line of src has segments of its own.
    """
    axis %= src.ndim
    positions = torch.arange(src.shape[axis], device=src.device).repeat(*offsets.shape[:-1], 1)
    # What lies before or after all segments goes to a slot of its own, whose gradient is 0.
    index = torch.searchsorted(offsets.to(torch.int64).contiguous(), positions, right=True)
    edge = [1 if a == axis else n for a, n in enumerate(src.shape)]
    grad = torch.cat([grad.new_zeros(edge), grad, grad.new_zeros(edge)], axis)
    spread = index.reshape(*index.shape, *[1] * (src.ndim - axis - 1))
    elementwise = offsets.ndim > 1
    scattered = Scattered(
        ordered, axis, spread.expand_as(src) if elementwise else index, elementwise
    )
    if reduce == "prod":
        inside = (spread > 0) & (spread < offsets.shape[-1])
        start = widened(src.new_ones(())) * (1 if initial is None else initial)
        start, src = start.expand_as(grad), torch.where(inside, src, 1)
        return scattered.gradients(reduce, True, grad, start, src, start)[1]
    if reduce in LINEAR:
        return scattered.gradients(reduce, reduce == "sum", grad, grad, src, grad)[1]
    result = torch.cat([result.new_zeros(edge), result, result.new_zeros(edge)], axis)
    return scattered.gradients(reduce, False, grad, result, src, result)[1]
