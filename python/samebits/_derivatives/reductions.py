"""The gradients of reductions, dense or grouped. docs/gradients.md lists the special cases."""

import dataclasses
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from .._core import AverageCall
from .operations import Operations, axes_of, kept_shape

# The reductions that are another one over the inputs that are not NaN.
WITHOUT_NAN = {f"nan{name}": name for name in ("sum", "mean", "prod", "var", "std")}
WITHOUT_NAN |= {"nanmax": "amax", "nanmin": "amin"}


@dataclasses.dataclass
class Inputs:
    """One array of a reduction's inputs, in the accumulator.

    `spread` gives each of them the value of its own result.
    """

    values: Any
    counted: Any
    spread: Callable[[Any], Any]


class Reduced:
    """The inputs of a reduction: one array, or a scatter's old values and its sources.

    `fold(name, arrays, parameter)` reduces an array for each of them into the results' shape.
    A complex gradient follows JAX's convention, and has no conjugate.
    """

    def __init__(
        self, ops: Operations, parts: Sequence[Inputs], fold: Callable[..., Any], parameter: float
    ) -> None:
        self.ops, self.xp, self.parts = ops, ops.xp, parts
        self.fold, self.parameter = fold, parameter

    def gradients(self, name: str, grad: Any, result: Any) -> list[Any]:
        """One for each array of inputs."""
        xp = self.xp
        if name in WITHOUT_NAN:
            parts = [
                Inputs(p.values, p.counted & ~xp.isnan(p.values), p.spread) for p in self.parts
            ]
            numbers = Reduced(self.ops, parts, self.fold, self.parameter)
            return numbers.gradients(WITHOUT_NAN[name], grad, result)
        if name in ("amax", "amin"):
            found = self._shared(grad, self._values(0), result)
        else:
            found = getattr(self, f"_{name}")(grad)
        return [xp.where(p.counted, own, 0) for p, own in zip(self.parts, found, strict=True)]

    def _values(self, padding: float) -> list[Any]:
        return [self.xp.where(p.counted, p.values, padding) for p in self.parts]

    def _each(self, formula: Callable[..., Any], arrays: Sequence[Any], *of_results: Any) -> Any:
        pairs = zip(self.parts, arrays, strict=True)
        return [formula(x, *map(p.spread, of_results)) for p, x in pairs]

    def _count(self, masks: Sequence[Any], like: Any) -> Any:
        """As real numbers of the precision of `like`."""
        xp, pairs = self.xp, zip(self.parts, masks, strict=True)
        count = self.fold("sum", [xp.where(p.counted & mask, 1, 0) for p, mask in pairs], 0)
        zeros = xp.zeros_like(xp.real(like))
        return zeros + self.ops.cast(count, zeros.dtype)

    def _inputs(self, like: Any) -> Any:
        return self._count([p.counted for p in self.parts], like)

    def _nonzero(self, x: Any, substitute: float = 1) -> Any:
        return self.xp.where(x == 0, substitute, x)

    def _sum(self, grad: Any) -> Any:
        return [p.spread(grad) for p in self.parts]

    def _mean(self, grad: Any) -> Any:
        return self._sum(self.ops.divide(grad, self._nonzero(self._inputs(grad))))

    def _shared(self, grad: Any, values: Sequence[Any], extreme: Any) -> Any:
        xp = self.xp
        wins = self._each(lambda x, e: (x == e) | (xp.isnan(x) & xp.isnan(e)), values, extreme)
        share = self.ops.divide(grad, self._nonzero(self._count(wins, grad)))
        return self._each(lambda won, own: xp.where(won, own, 0), wins, share)

    def _prod(self, grad: Any) -> Any:
        xp, values = self.xp, self._values(1)
        product = grad * self.fold("prod", [self._nonzero(x) for x in values], 0)
        zeros = self._count([x == 0 for x in values], grad)
        # Its value is 0, but a second derivative needs its tie to the zero factors.
        zero = self.fold("sum", [xp.where(x == 0, x, 0) for x in values], 0)

        def of_factor(x: Any, product: Any, zeros: Any, zero: Any) -> Any:
            others = zeros - xp.where(x == 0, 1, 0)
            other_zero = xp.where(others == 1, zero - xp.where(x == 0, x, 0), 0)
            nonzero_others = product / self._nonzero(x)
            finite = xp.where(xp.isfinite(nonzero_others), nonzero_others, 0)
            return xp.where(others == 0, nonzero_others, finite * other_zero)

        return self._each(of_factor, values, product, zeros, zero)

    def _deviations(self, grad: Any) -> tuple[Any, Any]:
        """From the mean, conjugated, and the degrees of freedom."""
        xp, count, deviations = self.xp, self._inputs(grad), self._values(0)
        for _ in range(2):  # the second round takes out the mean's rounding error
            mean = self.fold("sum", deviations, 0) / self._nonzero(count)
            pairs = zip(self.parts, deviations, strict=True)
            deviations = [xp.where(p.counted, x - p.spread(mean), 0) for p, x in pairs]
        freedom = xp.where(count > self.parameter, count - self.parameter, 0)
        return [xp.conj(x) for x in deviations], xp.where(count == 0, 1, freedom)

    def _var(self, grad: Any) -> Any:
        deviations, freedom = self._deviations(grad)
        return self._each(self.xp.multiply, deviations, 2 * grad / freedom)

    def _std(self, grad: Any) -> Any:
        deviations, freedom = self._deviations(grad)
        norm = self._nonzero(self.fold("vector_norm", deviations, 2), math.inf)
        factor = grad / self.xp.sqrt(freedom)
        return self._each(lambda x, norm, factor: x / norm * factor, deviations, norm, factor)

    def _vector_norm(self, grad: Any) -> Any:
        xp, order = self.xp, self.parameter
        signs = [xp.conj(x) / self._nonzero(xp.abs(x)) for x in self._values(0)]
        if order in (0, 1):
            return self._each(xp.multiply, signs, grad * order)
        sizes = [xp.abs(x) for x in self._values(0 if order > 0 else math.inf)]
        norm = self.fold("vector_norm", sizes, order)

        def of_size(size: Any, norm: Any, grad: Any) -> Any:
            ratio = xp.where((size == 0) | (norm == 0), 1, size / self._nonzero(norm))
            return ratio ** (order - 1) * xp.where(norm == 0, 0, grad)

        if math.isinf(order):
            found = self._shared(grad, sizes, norm)
        else:
            found = self._each(of_size, sizes, norm, grad)
        return [sign * own for sign, own in zip(signs, found, strict=True)]

    def _logsumexp(self, grad: Any) -> Any:
        xp, values = self.xp, self._values(-math.inf)
        peak = self.fold("amax", values, 0)

        def weight(x: Any, peak: Any) -> Any:
            """Inputs of +inf share the gradient, and -inf gets none."""
            return xp.exp(xp.where(x == math.inf, 0, x - xp.where(peak == -math.inf, 0, peak)))

        weights = self._each(weight, values, peak)
        return self._each(xp.multiply, weights, grad / self._nonzero(self.fold("sum", weights, 0)))


def of_average(
    ops: Operations, call: AverageCall, wanted: Collection[str], grad: Any, x: Any, weights: Any
) -> dict[str, Any]:
    axes = axes_of(call.axes, x.ndim)
    grad = ops.widened(grad).reshape(kept_shape(x.shape, axes))
    values = ops.cast(x, grad.dtype)
    factors = ops.xp.broadcast_to(ops.cast(weights, grad.dtype), x.shape)
    total = ops.reduce("sum", factors, axes)
    found = {}
    if "x" in wanted:
        found["x"] = ops.cast(factors * (grad / total), x.dtype)
    if "weights" in wanted:
        deviations = values - ops.reduce("sum", values * factors, axes) / total
        terms = ops.summed_to(deviations * (grad / total), weights.shape)
        found["weights"] = ops.cast(terms, weights.dtype)
    return found
