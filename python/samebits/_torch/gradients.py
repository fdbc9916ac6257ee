"""Gradients of dense reductions, in differentiable torch code.

They are computed in the accumulator, and every reduction in them is an ordered one.
"""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .._derivatives.operations import axes_of, kept_shape
from . import fused
from .higher_order import Gradients, fused_or_composed
from .ordered import Ordered
from .product_gradient import Products

HALVES = (torch.float16, torch.bfloat16)

# The formula for each result of a reduction, where that is not named as the reduction is.
_FORMULAS = {
    "amax": ["extreme"],
    "amin": ["extreme"],
    "aminmax": ["extreme", "extreme"],
    "var_mean": ["var", "mean"],
    "std_mean": ["std", "mean"],
    "max_with_index": ["at_position"],
    "min_with_index": ["at_position"],
}
# The other gradients do without the results, which may have been rounded or have overflowed.
NEED_RESULTS = frozenset(("amax", "amin", "aminmax", "max_with_index", "min_with_index"))


def widened(x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """In the accumulator, after the conversion that `dtype=` asks for."""
    x = x if dtype is None else x.to(dtype)
    return x.to(torch.promote_types(x.dtype, torch.float32))


def rounded(x: Tensor, dtype: torch.dtype) -> Tensor:
    """With the contract's one NaN. That of torch's own conversion depends on the processor."""
    return x if x.dtype == dtype else x.to(dtype).masked_fill(x.isnan(), torch.nan)


def as_read(x: Tensor, dtype: torch.dtype | None) -> Tensor:
    """With the values that a call with `dtype=` has read. A kernel widens them itself."""
    return x if dtype is None or torch.promote_types(x.dtype, dtype) == dtype else x.to(dtype)


def shape_only(tensor: Tensor) -> Tensor:
    """Stands in for a tensor whose values no gradient reads, so that it may be freed or changed."""
    return tensor.new_empty(()).expand_as(tensor)


def dense(grads: Sequence[Tensor | None]) -> list[Tensor | None]:
    """An embedding or a gather may send a sparse gradient back."""
    return [g if g is None or g.layout == torch.strided else g.to_dense() for g in grads]


def is_empty(x: Tensor) -> bool:
    """False for an extent that depends on data, which a compiler cannot branch on."""
    return any(isinstance(extent, int) and extent == 0 for extent in x.shape)


def is_same(a: Tensor, b: Tensor) -> Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def unit_near(size: Tensor) -> Tensor:
    """A power of two near `size`. Dividing by it rounds nothing and brings values into range."""
    limit = 126 if size.dtype == torch.float32 else 1022
    return size.detach().log2().nan_to_num(0, limit, 0).floor().clamp(-limit, limit).exp2()


class Reduced:
    """The input of a dense reduction, with a method for the gradient of each kind of result.

    `parameter` is the correction or the norm's order. With a mask `where`, the reductions of
    `ordered` must apply the same mask.
    """

    def __init__(
        self,
        ordered: Ordered,
        x: Tensor,
        axes: Sequence[int] | None,
        dtype: torch.dtype | None = None,
        parameter: float = 0,
        where: Tensor | None = None,
    ) -> None:
        self.axes = axes_of(axes, x.ndim)
        self.count = math.prod(x.shape[a] for a in self.axes)
        self.ordered, self.x, self.dtype, self.parameter = ordered, x, dtype, parameter
        self.where = None if where is None else where.expand_as(x)

    def gradient(
        self, name: str, grads: Sequence[Tensor | None], results: Sequence[Tensor] = ()
    ) -> Tensor:
        """From the gradient of each result, which is None for one that was not used."""
        x = self.x
        if is_empty(x):
            return torch.zeros_like(x)
        kept = kept_shape(x.shape, self.axes)
        results = results[1:] if name.endswith("with_index") else results
        first, *others = (
            getattr(self, f"_{formula}")(
                widened(grad.reshape(kept)), *(r.reshape(kept) for r in results[i : i + 1])
            )
            for i, formula in enumerate(_FORMULAS.get(name, [name]))
            if (grad := grads[i]) is not None
        )
        gradient: Tensor = sum(others, first)
        if gradient.is_complex() and not x.is_complex():
            gradient = gradient.real
        gradient = gradient.to(x.dtype)
        # The gradient of logsumexp is masked already, and is spared a copy.
        return (gradient if name == "logsumexp" else self._selected(gradient)).expand_as(x)

    def _selected(self, values: Tensor, padding: float = 0) -> Tensor:
        return values if self.where is None else torch.where(self.where, values, padding)

    def _input(self, padding: float = 0) -> Tensor:
        """Masked elements become `padding`, so that no NaN among them reaches a derivative."""
        return self._selected(widened(self.x, self.dtype), padding)

    @functools.cached_property
    def _selected_count(self) -> Tensor:
        assert self.where is not None
        return self._total(self.where)

    def _total(self, x: Tensor) -> Tensor:
        return self.ordered.sum(x, self.axes)

    def _share(self, grad: Tensor, mask: Tensor) -> Tensor:
        """Divides the gradient equally among the elements of `mask`."""
        return torch.where(mask, grad / self._total(mask).clamp_min(1), 0)

    def _sum(self, grad: Tensor) -> Tensor:
        return grad

    def _mean(self, grad: Tensor) -> Tensor:
        return grad / (self.count if self.where is None else self._selected_count.clamp_min(1))

    def _nansum(self, grad: Tensor) -> Tensor:
        return torch.where(self.x.isnan(), 0, grad)

    def _nanmean(self, grad: Tensor) -> Tensor:
        return self._share(grad, ~self.x.isnan())

    def _prod(self, grad: Tensor) -> Tensor:
        def reduce(name: str, factors: Sequence[Tensor]) -> Tensor:
            return (self.ordered.sum if name == "sum" else self.ordered.prod)(factors[0], self.axes)

        x = self._input(padding=1)
        return Products([x], reduce).gradient(grad, x)

    def _extreme(self, grad: Tensor, result: Tensor) -> Tensor:
        return self._share(grad, is_same(self.x, result))

    def _at_position(self, grad: Tensor, position: Tensor) -> Tensor:
        shape = [n if a in self.axes else 1 for a, n in enumerate(self.x.shape)]
        positions = torch.arange(self.count, device=grad.device).view(shape)
        return torch.where(positions == position, grad, 0)

    def _deviations(self) -> tuple[Tensor, Tensor, Tensor]:
        """The deviations from the mean and the std, both in a unit that is returned last."""
        x = self._input()
        unit = unit_near(self.ordered.norm(x.detach(), self.axes, math.inf))
        x = x / unit
        std, mean = self.ordered.std_mean(x, self.axes, self.parameter)
        count: Tensor = mean.new_full((), self.count)
        if self.where is not None:
            # Where nothing is selected the results are NaN, which must not reach a derivative.
            count = self._selected_count
            std, mean = torch.where(count == 0, 0, std), torch.where(count == 0, 0, mean)
        deviations = x - mean
        # If the mean is far larger than the spread, its rounding error shows in the deviations.
        # Their own mean is that error.
        error = self._total(deviations.detach()) / count
        return self._selected(deviations - torch.where(mean.abs() > std, error, 0)), std, unit

    def _per_freedom(self, grad: Tensor) -> Tensor:
        """Divides by the degrees of freedom."""
        if self.where is None:
            degrees: float = torch.sym_max(self.count - self.parameter, 0.0)
            return grad / degrees
        count = self._selected_count
        freedom = torch.where(count == 0, 1, (count.double() - self.parameter).clamp_min(0))
        return grad / freedom.to(grad.real.dtype)

    def _var(self, grad: Tensor) -> Tensor:
        deviations, _, unit = self._deviations()
        return deviations * self._per_freedom(grad) * unit * 2

    def _std(self, grad: Tensor) -> Tensor:
        deviations, std, _ = self._deviations()
        return deviations / torch.where(std == 0, math.inf, std) * self._per_freedom(grad)

    def _vector_norm(self, grad: Tensor) -> Tensor:
        x, order = self._input(), self.parameter
        if order in (0, 1):
            return x.sgn() * grad * order
        if math.isinf(order):
            sizes = x.detach().abs()  # torch's own, which may differ from ours in the last bit
            extreme = self.ordered.norm(sizes, self.axes, order)
            return x.sgn() * self._share(grad, is_same(sizes, extreme))
        if order != 2:
            # |x| / norm may underflow in float32 while its power of order - 1 does not.
            x = x.to(torch.promote_types(x.dtype, torch.float64))
        if 0 < order < 1:
            # The norm may overflow, but the powers and their sum cannot, so only those are used.
            powers = torch.where(x == 0, 1, x.abs()) ** order
            total = self._total(torch.where(x == 0, 0, powers))
            shares = torch.where(x == 0, 1, powers / torch.where(total == 0, 1, total))
            return x.sgn() * shares ** (1 - 1 / order) * grad
        # The largest magnitude dominates a norm of positive order, and else the least does.
        dominant = self.ordered.norm(x.detach(), self.axes, math.copysign(math.inf, order))
        scaled = x / unit_near(dominant)
        norm = self.ordered.norm(scaled, self.axes, order)
        divisor = torch.where(norm == 0, math.inf, norm)
        if order == 2:
            return scaled / divisor * grad
        ratio = torch.where((x == 0) | (norm == 0), 1, scaled.abs() / divisor)
        return x.sgn() * ratio ** (order - 1) * torch.where(norm == 0, 0, grad)

    def _logsumexp(self, grad: Tensor) -> Tensor:
        def by_kernel() -> Gradients:
            x = as_read(self.x, self.dtype)
            settings = (self.axes, self.ordered.order, self.x.dtype)
            return [fused.logsumexp_backward("logsumexp", grad, x, self.where, *settings)]

        (gradient,) = fused_or_composed(
            [grad, self.x], by_kernel, lambda _: [self._composed_logsumexp(grad)]
        )
        assert gradient is not None
        return gradient

    def _composed_logsumexp(self, grad: Tensor) -> Tensor:
        x = self._input(padding=-math.inf)
        peak = self.ordered.amax(x.detach(), self.axes)
        # Inputs of +inf share the gradient, and -inf gets none even in a row of nothing else.
        below_peak = torch.where(x == math.inf, 0, x - torch.where(peak == -math.inf, 0, peak))
        weights = below_peak.exp()
        total = self._total(weights)
        return grad * (weights / torch.where(total == 0, 1, total))
