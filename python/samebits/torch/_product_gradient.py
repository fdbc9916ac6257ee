"""The gradient of a product: for each factor, the product of the others.

The whole product over the factor is only right where the product is in range and no factor is 0,
infinite or NaN. So those factors are counted instead, and the others' magnitudes are added as
logarithms, which cannot overflow.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

# A quotient that is off by more units in the last place has probably left the range on its way.
_ROUNDING = 128


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """In float64 and in three steps, since the power itself may not fit."""
    x = x.to(torch.promote_types(x.dtype, torch.float64))
    exponent = exponent.clamp(-2400, 2400)
    third = (exponent / 3).trunc()
    step = third.exp2()
    return x * step * step * (exponent - 2 * third).exp2()


class Factors:
    """Factors of products, taken apart.

    For each product, `gradient` needs the product of `ordinary` and the sum of each of `terms`.
    """

    def __init__(self, x: Tensor) -> None:
        is_zero = x == 0
        ordinary = torch.where(is_zero | ~x.isfinite(), 1, x)
        self.ordinary = ordinary.detach()
        wide = self.ordinary.to(torch.promote_types(x.dtype, torch.float64))
        # Whole exponents add exactly, which leaves only small logarithms to be rounded.
        exponent = wide.abs().log2().round().clamp_max(1024)
        mantissa = _times_power_of_two(ordinary, -exponent)
        # A complex logarithm holds the sign itself.
        is_negative = torch.zeros_like(is_zero) if x.is_complex() else x.signbit() & ~is_zero
        self.terms = [
            exponent,
            (mantissa if x.is_complex() else mantissa.abs()).log(),
            # These are all 0, but carry the second derivative at a zero.
            torch.where(is_zero, x, 0),
            *(mask.long() for mask in (is_zero, x.isinf(), x.isnan(), is_negative)),
        ]

    def gradient(self, grad: Tensor, product: Tensor, totals: Sequence[Tensor]) -> Tensor:
        exponent, logarithm, zero, zeros, infinities, nans, negatives = (
            total - own for total, own in zip(totals, self.terms, strict=True)
        )
        carry = (logarithm.detach().real / math.log(2)).round()
        mantissa = (logarithm - carry * math.log(2)).exp() * (1 - 2 * (negatives % 2))
        exponent = exponent + carry

        # Where the quotient agrees, it gives the value, since it is exact for small whole numbers
        # and the same on every device. The logarithms still give the second derivative.
        gap = mantissa.detach() - _times_power_of_two(product / self.ordinary, -exponent)
        agrees = gap.abs() < _ROUNDING * torch.finfo(product.dtype).eps
        mantissa = mantissa - torch.where(agrees, gap, 0)

        not_finite = torch.where(nans > 0, math.nan, torch.where(infinities > 0, math.inf, 1))
        special = torch.where(zeros == 1, zero, zeros == 0) * not_finite
        return _times_power_of_two(grad * (mantissa * special).conj(), exponent)
