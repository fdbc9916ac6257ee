"""The reductions that gradient formulas are written in, as torch's own operators."""

from typing import Any

import torch
from torch import Tensor

from .._orders import EXACT, TREE
from .._torch.ordered import Axes
from ._state import SETTINGS


class Aten:
    """An `Ordered` that the override serves, and that torch.compile and torch.func can follow."""

    @property
    def order(self) -> int:
        return EXACT if SETTINGS.order == EXACT else TREE

    def sum(self, x: Tensor, axes: Axes) -> Tensor:
        return x.sum(axes, keepdim=True) if axes else x

    def prod(self, x: Tensor, axes: Axes) -> Tensor:
        # Torch's prod reduces one axis or all of them.
        return x.prod(axes[0], True) if len(axes) == 1 else x.prod().reshape([1] * x.ndim)

    def amax(self, x: Tensor, axes: Axes) -> Tensor:
        return x.amax(axes, keepdim=True)

    def norm(self, x: Tensor, axes: Axes, order: float, dtype: Any = None) -> Tensor:
        norm: Tensor = torch.linalg.vector_norm(x, order, axes, keepdim=True, dtype=dtype)
        return norm

    def std_mean(self, x: Tensor, axes: Axes, correction: float) -> tuple[Tensor, Tensor]:
        return torch.std_mean(x, axes, correction=correction, keepdim=True)

    def row_wise(self, name: str, x: Tensor, axis: int) -> Tensor:
        return x.softmax(axis) if name == "softmax" else x.log_softmax(axis)

    def scatter(
        self, x: Tensor, axis: int, index: Tensor, src: Tensor, reduce: str, elementwise: bool
    ) -> Tensor:
        if reduce == "sum":
            return (x.scatter_add if elementwise else x.index_add)(axis, index, src)
        if not elementwise:
            # Unlike index_reduce, scatter_reduce has a rule for vmap and raises no beta warning.
            along_axis = [-1 if a == axis % src.ndim else 1 for a in range(src.ndim)]
            index = index.reshape(along_axis).expand_as(src)
        return x.scatter_reduce(axis, index, src, reduce)


ATEN = Aten()
