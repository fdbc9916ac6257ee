"""The reductions that gradients are written in, as direct calls and as torch's operators."""

from typing import Any

import torch
from torch import Tensor

from .. import _core, _normalize, _reductions
from .._groups import reduction_code
from .._libraries.torch import invoke

Axes = tuple[int, ...]


class Direct:
    """Direct calls, which are ordered without the override too. Reduced axes are kept."""

    def __init__(self, plan: Any = None) -> None:
        self.plan = plan

    def sum(self, x: Tensor, axes: Axes) -> Tensor:
        return _reductions.sum(x, axes, keepdims=True)

    def prod(self, x: Tensor, axes: Axes) -> Tensor:
        return _reductions.prod(x, axes, keepdims=True)

    def amax(self, x: Tensor, axes: Axes) -> Tensor:
        return _reductions.amax(x, axes, keepdims=True)

    def norm(self, x: Tensor, axes: Axes, order: float, dtype: Any = None) -> Tensor:
        return _reductions.vector_norm(x, axes, keepdims=True, ord=order, dtype=dtype)

    def std_mean(self, x: Tensor, axes: Axes, correction: float) -> tuple[Tensor, Tensor]:
        return _reductions.std_mean(x, axes, keepdims=True, correction=correction)

    def normalize(self, name: str, x: Tensor, axis: int) -> Tensor:
        result: Tensor = _normalize.normalize(name, x, axis)
        return result

    def scatter(
        self, x: Tensor, axis: int, index: Tensor, src: Tensor, reduce: str, elementwise: bool
    ) -> Tensor:
        # The forward call has checked the index.
        settings: tuple[Any, ...] = (reduction_code(reduce), axis, elementwise, True, 0)
        arrays = {"x": x, "src": src}
        if self.plan is None:
            arrays = {"the index": index, **arrays}
        else:
            settings += (self.plan,)
        result: Tensor = invoke(_core.scatter, settings, arrays, None)
        return result


class Aten:
    """The same through the override, where torch.compile and torch.func can follow."""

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

    def normalize(self, name: str, x: Tensor, axis: int) -> Tensor:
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


Ordered = Direct | Aten
DIRECT, ATEN = Direct(), Aten()
