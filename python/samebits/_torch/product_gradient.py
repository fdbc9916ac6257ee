"""The gradient of a product: for each factor, the product of the others.

Dividing the whole product by the factor is only right if the product neither overflows nor
underflows, and no factor is 0, infinite or NaN. So such special factors are counted instead, and
the product of the ordinary ones is kept as a mantissa and an exponent, which cannot overflow.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# Takes "sum" or "prod" and a tensor for each tensor of factors, and gives a value for each product.
Reduce = Callable[[str, Sequence[Tensor]], Tensor]

# A plain product that is further than this from the one made of logarithms has probably overflowed
# or underflowed on its way.
_TOLERANCE_IN_ULPS = 128


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """In two steps, since the power itself may not fit."""
    limit = 252 if exponent.dtype == torch.float32 else 2044
    exponent = exponent.clamp(-limit, limit)
    half = (exponent / 2).trunc()
    return x * half.exp2() * (exponent - half).exp2()


@torch.no_grad()
def _exponent(x: Tensor) -> Tensor:
    """The whole number nearest to the logarithm of its magnitude, or 0 if that is not finite."""
    return x.abs().log2().nan_to_num(0, 0, 0).round()


def _ordinary(x: Tensor) -> Tensor:
    """Puts 1 in place of a factor that is 0 or not finite, or -1 for -inf."""
    one = x.new_ones(())
    stand_in = one if x.is_complex() else torch.where(x == -math.inf, -one, one)
    return torch.where((x == 0) | ~x.isfinite(), stand_in, x)


def _logarithm_of_mantissa(x: Tensor) -> Tensor:
    return _times_power_of_two(x.detach().abs(), -_exponent(x)).double().log2()


_SPECIAL: list[Callable[[Tensor], Tensor]] = [lambda x: x == 0, torch.isinf, torch.isnan]


class Products:
    """Each product as a mantissa, an exponent, and its counts of zeros, infinities and NaNs.

    The factors are in the accumulator. A scatter has two tensors of them: old values and sources.
    """

    def __init__(self, factors: Sequence[Tensor], reduce: Reduce) -> None:
        ordinary = [_ordinary(x) for x in factors]
        real = ordinary[0].real.dtype
        # Whole exponents add exactly, which leaves only small logarithms to be rounded.
        logarithm = reduce("sum", [_logarithm_of_mantissa(x) for x in ordinary])
        exponent = reduce("sum", [_exponent(x).double() for x in ordinary]) + logarithm.round()
        self.exponent = exponent.to(real)
        # The sign or phase. Its factors are not detached, so it carries the second derivative.
        direction = reduce("prod", [x / x.detach().abs() for x in ordinary])
        mantissa = direction * (logarithm - logarithm.round()).exp2().to(real)

        # The plain product's value is preferred where the two agree, since it is exact for small
        # whole numbers and the same on every device.
        plain = reduce("prod", [x.detach() for x in ordinary])
        gap = mantissa.detach() - _times_power_of_two(plain, -self.exponent)
        self.mantissa = mantissa - torch.where(
            gap.abs() < _TOLERANCE_IN_ULPS * torch.finfo(real).eps, gap, 0
        )

        self.counts = [
            reduce("sum", [is_kind(x) for x in factors]).clamp_max(3).to(torch.int8)
            for is_kind in _SPECIAL
        ]
        # The sum of the zero factors. Its value is 0, but it ties the gradient of the other factors
        # to a zero factor, which the second derivative needs.
        self.zero_total = None
        if torch.is_grad_enabled():
            self.zero_total = reduce("sum", [torch.where(x == 0, x, 0) for x in factors])

    def gradient(
        self, grad: Tensor, x: Tensor, spread: Callable[[Tensor], Tensor] = lambda values: values
    ) -> Tensor:
        """For one tensor of factors. `spread` gives each of them its product's value."""
        grad_exponent = _exponent(grad)
        whole = _times_power_of_two(grad, -grad_exponent) * self.mantissa.conj()
        ordinary = _ordinary(x)
        own_exponent = _exponent(ordinary)
        others = spread(whole) / _times_power_of_two(ordinary, -own_exponent).conj()
        del ordinary
        others = others * self._special_others(x, spread).conj()
        return _times_power_of_two(others, spread(self.exponent + grad_exponent) - own_exponent)

    def _special_others(self, x: Tensor, spread: Callable[[Tensor], Tensor]) -> Tensor:
        """The product of the other factors that are 0 or not finite."""
        zeros, infinities, nans = (
            spread(count) - is_kind(x).to(torch.int8)
            for count, is_kind in zip(self.counts, _SPECIAL, strict=True)
        )
        product = (zeros == 0).to(x.dtype)
        if self.zero_total is not None:
            other_zero = spread(self.zero_total) - torch.where(x == 0, x, 0)
            product = torch.where(zeros == 1, other_zero, product)
        return torch.where(nans > 0, math.nan, torch.where(infinities > 0, math.inf, 1)) * product
