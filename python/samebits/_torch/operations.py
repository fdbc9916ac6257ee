"""Torch's side of the gradient formulas that it shares with JAX."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .._core import Call
from .._derivatives.operations import Operations


class TorchOperations(Operations):
    xp = torch

    def __init__(self, invoke: Callable[..., Any]) -> None:
        self._invoke = invoke

    def invoke(self, call: Call, arrays: dict[str, Any]) -> Any:
        return self._invoke(call, arrays, None)

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        return x.to(dtype)

    def take(self, x: Tensor, axis: int, index: Tensor, elementwise: bool = False) -> Tensor:
        return x.gather(axis, index.long()) if elementwise else x.index_select(axis, index.long())

    def padded(self, x: Tensor, widths: Sequence[tuple[int, int]]) -> Tensor:
        return torch.nn.functional.pad(x, [n for pair in reversed(widths) for n in pair])

    def positions(self, count: int, like: Tensor) -> Tensor:
        return torch.arange(count, device=like.device)

    def filled(self, shape: Sequence[int], value: int, like: Tensor) -> Tensor:
        return like.new_full(tuple(shape), value)
