"""Gradients of scatter and index reductions, in differentiable and ordered operations."""

from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._groups import reduction_code
from .._libraries.torch import invoke
from ._gradients import is_same, product_of_others, widened


class Scattered:
    """How the sources of one call met their slots."""

    def __init__(self, axis: int, index: Tensor, elementwise: bool, plan: Any) -> None:
        self.axis, self.elementwise, self.plan = axis, elementwise, plan
        self.index = torch.atleast_1d(index).to(torch.int64)

    def pull(self, slots: Tensor) -> Tensor:
        """Each source's slot."""
        take = slots.gather if self.elementwise else slots.index_select
        pulled: Tensor = take(self.axis, self.index)
        return pulled

    def push(self, start: Tensor, sources: Tensor, reduce: str = "sum") -> Tensor:
        # The forward call has checked the index.
        settings = (reduction_code(reduce), self.axis, self.elementwise, True, 0)
        arrays = {"x": start, "src": sources}
        if self.plan is None:
            arrays = {"the index": self.index, **arrays}
        planned = () if self.plan is None else (self.plan,)
        result: Tensor = invoke(_core.scatter, (*settings, *planned), arrays, None)
        return result

    def counts(self, x: Tensor) -> Tensor:
        """The sources of each slot, in a shape that broadcasts to x's."""
        slots, sources = list(x.shape), list(self.index.shape)
        if not self.elementwise:
            slots, sources = [1] * x.ndim, [1] * x.ndim
            slots[self.axis], sources[self.axis] = x.shape[self.axis], len(self.index)
        one = x.new_ones((), dtype=torch.int32)
        return self.push(one.new_zeros(slots), one.expand(sources))

    def gradients(
        self, reduce: str, include_self: bool, grad: Tensor, x: Tensor, src: Tensor, result: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For x and src."""
        x_shape, src_shape = x.shape, src.shape
        grad, x, src, result = torch.atleast_1d(grad, x, src, result)
        padding = []
        if self.elementwise:
            padding = [
                n
                for a in reversed(range(src.ndim))
                for n in (0, src.shape[a] - self.index.shape[a])
            ]
            src = src[tuple(map(slice, self.index.shape))]
        counts = None if reduce == "sum" and include_self else self.counts(x)
        # Whether a slot's old value is part of its result.
        kept = x.new_ones((), dtype=torch.bool) if counts is None or include_self else counts == 0

        if counts is None or reduce == "sum":
            for_x, for_src = grad, self.pull(grad)
        elif reduce == "mean":
            for_x = grad / (counts + kept)
            for_src = self.pull(for_x)
        elif reduce == "prod":
            x, src = widened(torch.where(kept, x, 1)), widened(src)
            product = self.push(torch.where(x == 0, 1, x), torch.where(src == 0, 1, src), "prod")
            zeros = self.push((x == 0).int(), (src == 0).int())
            zero_total = self.push(torch.where(x == 0, x, 0), torch.where(src == 0, src, 0))
            for_x = grad * product_of_others(x, product, zeros, zero_total)
            for_src = self.pull(grad) * product_of_others(
                src, *map(self.pull, (product, zeros, zero_total))
            )
        else:
            old_wins, wins = is_same(x, result) & kept, is_same(src, self.pull(result))
            share = grad / self.push(old_wins.int(), wins.int()).clamp_min(1)
            for_x, for_src = torch.where(old_wins, share, 0), torch.where(wins, self.pull(share), 0)

        if any(padding):
            for_src = torch.nn.functional.pad(for_src, padding)
        return (for_x if include_self else torch.where(kept, for_x, 0)).reshape(
            x_shape
        ), for_src.reshape(src_shape)
