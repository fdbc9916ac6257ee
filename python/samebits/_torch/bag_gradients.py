"""The derivatives of `samebits.embedding_bag`.

The sum of `result * grad` is linear in each of the gradient, the table and the weights. The result
and both gradients are its partial derivatives, so they are each other's derivatives too.
"""

import dataclasses
from typing import Any

import torch
from torch import Tensor

from .._core import BAG_MODES, BagCall, IndexCheck
from .tensors import CONTEXT

_GRAD, _TABLE, _WEIGHTS = range(3)


@dataclasses.dataclass(frozen=True)
class _Bags:
    call: BagCall
    rows: int
    indices: Tensor
    offsets: Tensor | None
    winners: Tensor | None = None

    def call_for(self, mode: int) -> BagCall:
        """A call that neither waits for a GPU nor scales by frequency."""
        has_offsets, check = self.offsets is not None, IndexCheck.DEFERRED
        last, padding = self.call.include_last_offset, self.call.padding_index
        return BagCall(mode, check, has_offsets, last, padding, False)

    def partial(self, by: int, grad: Any, table: Any, weights: Any) -> Any:
        """It does not read the factor `by`."""
        index = (self.indices, self.offsets)
        if by == _TABLE:
            return self.call.table_gradient(CONTEXT, grad, *index, weights, self.winners, self.rows)
        if by == _WEIGHTS:
            return self.call.weights_gradient(CONTEXT, grad, table, *index)
        if self.winners is None:
            return self.call_for(self.call.mode).run(CONTEXT, table, *index, weights)
        # An empty bag's -1 picks a row of zeros.
        return torch.nn.functional.pad(table, (0, 0, 1, 0)).gather(0, self.winners + 1)

    def frequencies(self, grad: Tensor) -> Any:
        ones = grad.new_ones((len(grad), 1), dtype=torch.float64)
        call = self.call_for(BAG_MODES.index("sum"))
        return call.table_gradient(CONTEXT, ones, self.indices, self.offsets, None, None, self.rows)


class _Partial(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, bags: _Bags, by: int, *factors: Tensor | None) -> Any:
        # The index is saved only so that autograd notices a change to it.
        ctx.save_for_backward(*factors, bags.indices, bags.offsets)
        ctx.bags, ctx.by = bags, by
        return bags.partial(by, *(f if f is None else f.resolve_neg() for f in factors))

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> Any:
        bags, factors = ctx.bags, list(ctx.saved_tensors[:3])
        if ctx.by == _TABLE and bags.call.scale_grad_by_freq:
            outer = (outer / bags.frequencies(factors[_GRAD]).clamp_min(1)).to(outer.dtype)
        factors[ctx.by] = outer
        # Only the table's first derivative is scaled.
        bags = dataclasses.replace(bags, call=bags.call_for(bags.call.mode))
        return None, None, *_partials(bags, factors, ctx.needs_input_grad[2:])


def _partials(bags: _Bags, factors: list[Any], wanted: Any) -> list[Tensor | None]:
    return [
        _Partial.apply(bags, by, *factors[:by], None, *factors[by + 1 :]) if wanted[by] else None  # type: ignore[no-untyped-call]
        for by in (_GRAD, _TABLE, _WEIGHTS)
    ]


def of_bags(call: BagCall, arrays: dict[str, Tensor], result: Tensor) -> Any:
    """The tensors to save and their formula, as a `Derivative`."""
    table, weights = arrays["the table"], arrays.get("the weights")
    index = (arrays["the index"], arrays.get("offsets"))
    rows, winners = len(table), None
    wanted = (False, table.requires_grad, weights is not None and weights.requires_grad)
    if BAG_MODES[call.mode] == "max":
        winners = torch.empty_like(result, dtype=torch.int64)
        unchecked = _Bags(call, rows, *index).call_for(call.mode)
        unchecked.run(CONTEXT, table.resolve_neg(), *index, winners=winners)

    def formula(grads: Any, table: Any, weights: Any, *lists: Any) -> dict[str, Any]:
        partials = _partials(_Bags(call, rows, *lists), [grads[0], table, weights], wanted)
        return {"the table": partials[_TABLE], "the weights": partials[_WEIGHTS]}

    return (table if wanted[_WEIGHTS] else None, weights, *index, winners), formula
