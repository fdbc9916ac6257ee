"""The operations that gradient formulas are written in, as direct calls."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from .._core import (
    DEFAULT_LEAF,
    GROUP_REDUCTIONS,
    REDUCTIONS,
    ROW_WISE_OPERATIONS,
    SCANS,
    IndexCheck,
    MatmulCall,
    ReduceCall,
    RowWiseCall,
    ScanCall,
    ScatterCall,
)
from .._dtypes import code_of
from .._orders import EXACT, TREE
from .ordered import Axes


class Direct:
    """An `Ordered` made of direct calls, which need no override.

    They are differentiable themselves, which gives second derivatives. `where` masks every dense
    reduction, and `plan` replaces the index of every scatter.
    """

    def __init__(
        self,
        invoke: Callable[..., Any],
        *,
        where: Tensor | None = None,
        plan: Any = None,
        order: int = TREE,
    ) -> None:
        self.invoke, self.where, self.plan = invoke, where, plan
        self.order = EXACT if order == EXACT else TREE

    def _reduce(self, name: str, x: Tensor, axes: Axes, **settings: Any) -> Any:
        call = ReduceCall(REDUCTIONS.index(name), axes, keepdims=True, **settings)
        mask = {} if self.where is None else {"where": self.where}
        return self.invoke(call, {"the input": x, **mask}, None)

    def sum(self, x: Tensor, axes: Axes, dtype: Any = None) -> Any:
        code = None if dtype is None else code_of(dtype)
        return self._reduce("sum", x, axes, dtype=code, order=self.order)

    def prod(self, x: Tensor, axes: Axes) -> Any:
        return self._reduce("prod", x, axes)

    def amax(self, x: Tensor, axes: Axes) -> Any:
        return self._reduce("amax", x, axes)

    def norm(self, x: Tensor, axes: Axes, order: float, dtype: Any = None) -> Any:
        code = None if dtype is None else code_of(dtype)
        return self._reduce("vector_norm", x, axes, dtype=code, parameter=order)

    def std_mean(self, x: Tensor, axes: Axes, correction: float) -> Any:
        return self._reduce("std_mean", x, axes, parameter=correction)

    def row_wise(self, name: str, x: Tensor, axis: int) -> Any:
        return self.invoke(
            RowWiseCall(ROW_WISE_OPERATIONS.index(name), axis), {"the input": x}, None
        )

    def matmul(self, a: Tensor, b: Tensor) -> Any:
        return self.invoke(MatmulCall(None, DEFAULT_LEAF), {"a": a, "b": b}, None)

    def scan(
        self, name: str, x: Tensor, axis: int, dtype: Any = None, reverse: bool = False
    ) -> Any:
        code = None if dtype is None else code_of(dtype)
        return self.invoke(ScanCall(SCANS.index(name), axis, code, reverse), {"the input": x}, None)

    def scatter(
        self, x: Tensor, axis: int, index: Tensor, src: Tensor, reduce: str, elementwise: bool
    ) -> Any:
        check = IndexCheck.DEFERRED  # the forward call has checked the index
        call = ScatterCall(GROUP_REDUCTIONS.index(reduce), axis, check, elementwise, plan=self.plan)
        arrays = {"x": x, "src": src}
        return self.invoke(call, arrays if self.plan else {**arrays, "the index": index}, None)
