"""The reductions that gradient formulas are written in."""

from typing import Any, Protocol

from torch import Tensor

Axes = tuple[int, ...]


class Ordered(Protocol):
    """Differentiable reductions in the contract's order. They keep the reduced axes.

    Direct calls and the override share the formulas, and each brings its own `Ordered`.
    """

    @property
    def order(self) -> int:
        """That of its sums, TREE or EXACT."""

    def sum(self, x: Tensor, axes: Axes) -> Tensor: ...

    def prod(self, x: Tensor, axes: Axes) -> Tensor: ...

    def amax(self, x: Tensor, axes: Axes) -> Tensor: ...

    def norm(self, x: Tensor, axes: Axes, order: float, dtype: Any = None) -> Tensor: ...

    def std_mean(self, x: Tensor, axes: Axes, correction: float) -> tuple[Tensor, Tensor]: ...

    def row_wise(self, name: str, x: Tensor, axis: int) -> Tensor:
        """softmax or log_softmax."""

    def scatter(
        self, x: Tensor, axis: int, index: Tensor, src: Tensor, reduce: str, elementwise: bool
    ) -> Tensor:
        """scatter_reduce if `elementwise`, and else index_reduce. Both include x's values."""
