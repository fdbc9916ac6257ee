"""A linear layer whose input features are sharded over the ranks."""

from typing import Any

import torch
from torch import Tensor

from .. import _reductions
from .._core import DEFAULT_LEAF
from .._matmul import checked_leaf, matmul, run_matmul
from .._torch.autograd import DIRECT
from .._torch.derivative import input_gradients, save_formula
from .._torch.gradients import rounded
from .._torch.matmul_gradients import of_matmul
from ._all_reduce import all_reduce
from ._ranks import Group, agreed_lengths, is_outside

# The default leaf serves any number of ranks that divides this.
_DEFAULT_LEAVES = 8


def _described(x: Any, weight: Any, bias: Any, leaf: int | None) -> tuple[dict[str, Any], int]:
    for name, tensor in {"x": x, "weight": weight}.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{name} is a {type(tensor).__name__}, not a torch tensor")
    if weight.ndim != 2:
        raise ValueError(f"weight must have two axes, but has the shape {tuple(weight.shape)}")
    if x.shape[-1:] != weight.shape[1:]:
        shapes = f"x has the shape {tuple(x.shape)} and weight has {tuple(weight.shape)}"
        raise ValueError(f"{shapes}, but their last axes must be equally long")
    own_leaf = DEFAULT_LEAF if leaf is None else checked_leaf(leaf)
    run_matmul(x, weight.T, bias=bias, leaf=own_leaf, explaining=True)  # this only checks
    shared = {
        "dtype": x.dtype,
        "result's shape": (*x.shape[:-1], len(weight)),
        "bias": None if bias is None else (tuple(bias.shape), bias.dtype),
        "leaf": None if leaf is None else own_leaf,
    }
    return shared, x.shape[-1]


def _default_leaf(features: int) -> int:
    if features == 0 or features % (16 * _DEFAULT_LEAVES):
        raise ValueError(
            f"there are {features} input features in all, but the default leaf needs a positive "
            "multiple of 128; pass leaf"
        )
    return features // _DEFAULT_LEAVES


def _check_subtrees(lengths: list[int], leaf: int) -> None:
    """The tree over the ranks is the tree over the leaves if each rank holds an aligned subtree."""
    features = sum(lengths)
    leaves = -(-lengths[0] // leaf)
    run = leaf << max(leaves - 1, 0).bit_length()
    expected = [min(max(features - rank * run, 0), run) for rank in range(len(lengths))]
    if lengths != expected:
        raise ValueError(
            f"the ranks hold {lengths} input features, but each must hold the same power of two "
            f"times the leaf, {leaf}, until the features run out"
        )


class _RowParallelLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, b: Tensor, bias: Tensor | None, leaf: int, group: Group
    ) -> Tensor:
        accumulator = torch.promote_types(x.dtype, torch.float32)
        total = all_reduce(matmul(x, b, out_dtype=accumulator, leaf=leaf), group=group)
        if bias is not None:
            # Unlike torch's addition, this keeps subnormals whatever the thread has set.
            total = _reductions.sum(torch.stack([total, bias.to(accumulator).expand_as(total)]), 0)
        save_formula(ctx, ["a", "b", "bias"], of_matmul(DIRECT, x, b, bias))
        return rounded(total, x.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Any:
        return *input_gradients(ctx, [grad]), None, None


def row_parallel_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    leaf: int | None = None,
    group: Group = None,
) -> Any:
    """`samebits.matmul(x, weight.T, bias=bias, leaf=leaf)` of all ranks' features, on every rank.

    x, weight: this rank's run of the input features, which are the last axis of both.
    bias: the whole bias, the same on every rank.
    leaf: by default an eighth of all input features, which serves 1, 2, 4 and 8 ranks alike.
    """
    if is_outside(group, "row_parallel_linear"):
        return None
    lengths = agreed_lengths(lambda: _described(x, weight, bias, leaf), x, group)
    leaf = _default_leaf(sum(lengths)) if leaf is None else checked_leaf(leaf)
    _check_subtrees(lengths, leaf)
    return _RowParallelLinear.apply(x, weight.T, bias, leaf, group)  # type: ignore[no-untyped-call]
