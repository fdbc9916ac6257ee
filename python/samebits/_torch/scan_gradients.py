"""The gradients of scans, in the accumulator. docs/scans.md describes them."""

from typing import Any, Protocol

import torch
from torch import Tensor
from torch.nn.functional import pad

from .gradients import is_empty, is_same, rounded, widened


class OrderedScans(Protocol):
    def scan(
        self, name: str, x: Tensor, axis: int, dtype: Any = None, reverse: bool = False
    ) -> Any: ...

    def scatter(
        self, x: Tensor, axis: int, index: Tensor, src: Tensor, reduce: str, elementwise: bool
    ) -> Any: ...


def _times(a: Tensor, b: Tensor) -> Tensor:
    """A zero wins over an infinity, which stands for a product that overflowed."""
    vanishes = ((a == 0) & b.isinf()) | ((b == 0) & a.isinf())
    return torch.where(vanishes, 0, a) * torch.where(vanishes, 0, b)


def _recurrence(factors: Tensor, terms: Tensor, times: Any = torch.mul) -> Tensor:
    """`s[i] = factors[i] * s[i - 1] + terms[i]` along the last axis, with `s[0] = terms[0]`.

    Two steps make one step of the same form, so the odd elements obey a recurrence of half the
    length. The even ones follow from them.
    """
    length = terms.shape[-1]
    if length < 2:
        return terms
    if length % 2:
        return _recurrence(pad(factors, (0, 1)), pad(terms, (0, 1)), times)[..., :-1]
    (even_factors, odd_factors), (even, odd) = (
        (t[..., ::2], t[..., 1::2]) for t in (factors, terms)
    )
    odd = _recurrence(times(odd_factors, even_factors), times(odd_factors, even) + odd, times)
    later = times(even_factors[..., 1:], odd[..., :-1]) + even[..., 1:]
    return torch.stack([torch.cat([even[..., :1], later], -1), odd], -1).flatten(-2)


def _from_the_end(factors: Tensor, terms: Tensor, times: Any = torch.mul) -> Tensor:
    """`s[i] = factors[i + 1] * s[i + 1] + terms[i]`."""
    return _recurrence(factors.roll(-1, -1).flip(-1), terms.flip(-1), times).flip(-1)


def _of_cumprod(ordered: OrderedScans, grad: Tensor, x: Tensor) -> Tensor:
    """It divides by no factor, so zeros need no special case."""
    before = pad(ordered.scan("cumprod", x[..., :-1], -1), (1, 0), value=1)
    return _times(before.conj(), _from_the_end(x.conj(), grad, _times))


def _of_logcumsumexp(ordered: OrderedScans, grad: Tensor, x: Tensor) -> Tensor:
    """It works from the running peak, since the result is rounded too coarsely for large inputs."""
    peaks = ordered.scan("cummax", x.detach(), -1)

    def below_peak(values: Tensor) -> Tensor:
        """Inputs of +inf share the gradient, and -inf gets none."""
        gaps = values - torch.where(peaks == -torch.inf, 0, peaks)
        return torch.where(values == torch.inf, 0, gaps).exp()

    weights, decays = below_peak(x), below_peak(pad(peaks[..., :-1], (1, 0), value=-torch.inf))
    totals = _recurrence(decays, weights)
    return weights * _from_the_end(decays, grad / torch.where(totals == 0, 1, totals))


def _of_extrema(ordered: OrderedScans, name: str, grad: Tensor, x: Tensor) -> Tensor:
    holds = is_same(x, ordered.scan(name, x.detach(), -1))
    positions = torch.where(holds, torch.arange(x.shape[-1], device=x.device), 0)
    latest = ordered.scan("cummax", positions, -1)
    gradient: Tensor = ordered.scatter(torch.zeros_like(grad), -1, latest, grad, "sum", True)
    return gradient


def of_scan(
    ordered: OrderedScans, name: str, grad: Tensor, x: Tensor, axis: int, reverse: bool
) -> Tensor:
    """`grad` has the result's dtype, to which x was converted. Only cumsum is ever reversed."""
    if is_empty(x):
        return torch.zeros_like(x)
    if name == "cumsum":
        gradient = ordered.scan(
            name, grad, axis, torch.promote_types(grad.dtype, x.dtype), not reverse
        )
    else:
        inputs = (widened(grad), widened(x, grad.dtype))
        upstream, values = (torch.atleast_1d(t).movedim(axis, -1) for t in inputs)
        if name == "cumprod":
            gradient = _of_cumprod(ordered, upstream, values)
        elif name == "logcumsumexp":
            gradient = _of_logcumsumexp(ordered, upstream, values)
        else:
            gradient = _of_extrema(ordered, name, upstream, values)
        gradient = gradient.movedim(-1, axis).reshape(x.shape)
    return rounded(gradient if x.is_complex() else gradient.real, x.dtype)
