"""What the shared formulas need of an array library."""

import abc
from collections.abc import Sequence
from typing import Any

from .._core import REDUCTIONS, Call, ReduceCall
from .._orders import EXACT, TREE


class Operations(abc.ABC):
    """`xp` is torch or jax.numpy, of which the formulas use only what both spell alike."""

    xp: Any

    @abc.abstractmethod
    def invoke(self, call: Call, arrays: dict[str, Any]) -> Any:
        """A direct call, which is differentiable itself."""

    @abc.abstractmethod
    def cast(self, x: Any, dtype: Any) -> Any: ...

    @abc.abstractmethod
    def take(self, x: Any, axis: int, index: Any, elementwise: bool = False) -> Any:
        """The slices that a 1-D index names, or an element for each entry of the index."""

    @abc.abstractmethod
    def padded(self, x: Any, widths: Sequence[tuple[int, int]]) -> Any:
        """With zeros before and after each axis."""

    @abc.abstractmethod
    def positions(self, count: int, like: Any) -> Any:
        """0, 1, 2 and so on, on the device of `like`."""

    @abc.abstractmethod
    def filled(self, shape: Sequence[int], value: int, like: Any) -> Any:
        """With the dtype and device of `like`."""

    def divide(self, x: Any, count: Any) -> Any:
        """A true division by integers."""
        return x / count

    def widened(self, x: Any) -> Any:
        """In the accumulator."""
        return self.cast(x, self.xp.float32) if x.dtype.itemsize < 4 else x

    def reduce(self, name: str, x: Any, axes: Sequence[int], **settings: Any) -> Any:
        """It keeps the axes."""
        call = ReduceCall(REDUCTIONS.index(name), tuple(axes), True, **settings)
        return self.invoke(call, {"the input": x})

    def summed_to(self, x: Any, shape: Sequence[int], order: int = TREE) -> Any:
        """Sums over the axes along which `shape` was broadcast."""
        aligned = (1,) * (x.ndim - len(shape)) + tuple(shape)
        if axes := [a for a in range(x.ndim) if aligned[a] != x.shape[a]]:
            x = self.reduce("sum", x, axes, order=EXACT if order == EXACT else TREE)
        return x.reshape(tuple(shape))


def axes_of(axes: Sequence[int] | None, rank: int) -> tuple[int, ...]:
    return tuple(sorted(a % rank for a in (range(rank) if axes is None else axes))) if rank else ()


def kept_shape(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(1 if a in axes else n for a, n in enumerate(shape))
