"""How an autograd Function keeps a call's derivative, and applies it."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .gradients import dense

# From the gradients of the results and the saved tensors to the gradients of the named inputs.
Formula = Callable[..., dict[str, Any]]
# The tensors to save, and their formula. It must not hold a tensor that the caller could change.
Derivative = tuple[tuple[Tensor | None, ...], Formula]


def save_formula(ctx: Any, names: list[str], derivative: Derivative) -> None:
    saved, ctx.formula = derivative
    ctx.names = names
    ctx.save_for_backward(*saved)
    # Zeros for an unused result would turn an infinite derivative into NaN.
    ctx.set_materialize_grads(False)


def input_gradients(ctx: Any, grads: Sequence[Tensor | None]) -> list[Tensor | None]:
    used = any(grad is not None for grad in grads)
    by_name = ctx.formula(dense(grads), *ctx.saved_tensors) if used else {}
    return [by_name.get(name) for name in ctx.names]
