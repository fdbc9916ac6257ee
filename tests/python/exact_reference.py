"""docs/exact.md in rational arithmetic."""

import math
from fractions import Fraction

import formulas
import ml_dtypes
import numpy as np
from reference import complex_from, with_one_nan


def nearest(value, dtype):
    """A fraction, rounded once to nearest even. Zero has no sign."""
    kind = ml_dtypes.finfo(dtype)
    size = abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, kind.minexp) - kind.nmant)
    size = round(size / unit) * unit
    size = math.inf if size > Fraction(float(kind.max)) else float(size)
    return -size if value < 0 < size else size


def total(values, dtype, count=1):
    """Of real numbers."""
    odd = [v for v in values if not math.isfinite(v)]
    if odd or count == 0:
        return sum(odd) if count else math.nan
    scaled = (n * (2**1074 // d) for n, d in (v.as_integer_ratio() for v in values))
    return nearest(Fraction(sum(scaled), 2**1074 * count), dtype)


def of_last_axis(op, x, dtype=None, where=True):
    """`op` is sum, nansum, mean or nanmean."""
    dtype = np.dtype(dtype or (np.float64 if x.dtype.kind in "biu" else x.dtype))
    is_kept = np.broadcast_to(where, x.shape) & ~(np.isnan(x) & op.startswith("nan"))

    def of_part(part, kind):
        part = part if part.dtype.kind in "biu" else part.astype(np.float64)
        rows = (part[i][is_kept[i]].tolist() for i in np.ndindex(x.shape[:-1]))
        totals = [total(row, kind, len(row) if "mean" in op else 1) for row in rows]
        return with_one_nan(np.array(totals).astype(kind).reshape(x.shape[:-1]))

    if dtype.kind == "c":
        real = np.empty(0, dtype).real.dtype
        return complex_from(of_part(x.real, real), of_part(x.imag, real), dtype)
    return of_part(x, dtype)


@np.errstate(all="ignore")
def softmax_family(op, x):
    """Along the last axis, for rows whose maximum is finite."""
    wide = formulas.widened(x)
    peak = wide.max(-1, keepdims=True)
    weights = formulas.decay(wide - peak)
    totals = of_last_axis("sum", weights)[..., None]
    if op == "logsumexp":
        result = (peak + formulas.log(totals.astype(np.float64)))[..., 0]
    else:
        result = weights * (1 / totals) if op == "softmax" else (wide - peak) - formulas.log(totals)
    return formulas.rounded(result, x.dtype)


KINDS = ["normal", "any exponent", "cancelling", "ties", "subnormal", "huge", "special"]


@np.errstate(all="ignore")
def rows_of(kind, shape, dtype, seed=0):
    """Data that is hard in the named way along the last axis."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "c":
        parts = (rows_of(kind, shape, np.empty(0, dtype).real.dtype, seed + i) for i in (1, 2))
        return complex_from(*parts, dtype)
    info, signs = ml_dtypes.finfo(dtype), rng.choice([-1.0, 1.0], shape)
    least = info.minexp - info.nmant
    x = rng.standard_normal(shape)
    if kind in ("any exponent", "cancelling"):
        x = np.ldexp(
            signs * (1 + rng.random(shape) * 0.99), rng.integers(least, info.maxexp, shape)
        )
    if kind == "cancelling":
        half = max(shape[-1] - 1, 0) // 2
        x[..., half : 2 * half] = -x[..., :half]
    if kind == "ties":
        # One, half of its last place, and perhaps a far smaller number that breaks the tie.
        x = np.zeros(shape)
        last = rng.choice([0, 1, -1], shape[:-1]) * 2.0 ** max(least, -6 * info.nmant)
        odd = 1 + rng.integers(0, 2, shape[:-1]) * 2.0**-info.nmant
        for i, value in zip(range(shape[-1]), (odd, 2.0 ** -(info.nmant + 1), last), strict=False):
            x[..., i] = value
    if kind == "subnormal":
        x = np.ldexp(rng.integers(-9, 10, shape).astype(float), least)
    if kind == "huge":
        x = signs * float(info.max) * rng.choice([1, 0.75], shape)
    if kind == "special":
        specials = rng.choice([np.inf, -np.inf, np.nan, -0.0], shape)
        x = np.where(rng.random(shape) * shape[-1] < 1, specials, x)
    return rng.permuted(x, axis=-1).astype(dtype)
