"""Operands for matrix products, and their expected bits."""

import ml_dtypes
import numpy as np
import product_reference
import pytest
from support import FLOATS, place, sample, to_numpy

import samebits as sb

each_dtype = pytest.mark.parametrize("dtype", FLOATS, ids=str)
KINDS = [
    "normal",
    "wide",
    "sparse",
    "subnormal",
    "tiny",
    "huge",
    "largest",
    "cancelling",
    "special",
]


def operands_on(device, a, b):
    """compute-sanitizer takes an asynchronous copy of part of a pack for a read of all 16 bytes."""
    return place(a, device, 16), place(b, device, 16)


def multiply(a, b, device="cpu", bias=None, **arguments):
    bias = None if bias is None else place(bias, device)
    return to_numpy(sb.matmul(*operands_on(device, a, b), bias=bias, **arguments))


def unrounded(a, b, device="cpu", **arguments):
    """A half result would hide most of a chain's bits."""
    return multiply(a, b, device, out_dtype=product_reference.accumulator_of(a.dtype), **arguments)


def hard_operands(kind, m, k, n, dtype, seed=0):
    rng = np.random.default_rng(seed)
    limits = ml_dtypes.finfo(dtype)
    least, most = limits.minexp - limits.nmant, limits.maxexp - 1

    def scaled(shape, low, high):
        values = rng.uniform(1, 2, shape) * rng.choice([-1, 1], shape)
        return np.ldexp(values, rng.integers(low, high, shape, endpoint=True))

    def sloped(low, high):
        """The products' exponents rise from `low` to `high` over the outputs."""
        levels = [np.linspace(low / 2, high / 2, count).astype(int) for count in (m, n)]
        return (
            np.ldexp(scaled((m, k), -3, 0), levels[0][:, None]),
            np.ldexp(scaled((k, n), -3, 0), levels[1]),
        )

    a, b = scaled((m, k), -5, 2), scaled((k, n), -5, 2)
    if kind == "wide":
        a, b = (scaled(x.shape, least // 2 - 8, most // 2 - 2) for x in (a, b))
    elif kind == "sparse":
        # A zero beside a huge factor must not count toward the largest exponent.
        a[:, ::5], b[::5] = 0, scaled(b[::5].shape, most - 3, most - 1)
        a, b = (x * (rng.random(x.shape) < 0.4) for x in (a, b))
        a[0] = -0.0
    elif kind == "subnormal":
        a, b = scaled(a.shape, least, limits.minexp + 1), scaled(b.shape, -4, most // 2)
    elif kind == "tiny":
        a, b = sloped(least - 30, least + 50)
    elif kind == "huge":
        a, b = sloped(most - 15, most + 10)
    elif kind == "largest":
        # The second step's sum is as large as its exponents allow.
        a, b = (np.full(x.shape, 2 - float(limits.eps)) for x in (a, b))
        a[:, :16] = rng.uniform(0.04, 0.06, a[:, :16].shape)
        b *= rng.choice([-1, 1], n)
    elif kind == "cancelling":
        a[:, k // 2 : k // 2 * 2], b[k // 2 : k // 2 * 2] = -a[:, : k // 2], b[: k // 2]
    elif kind == "special":
        for x in (a, b):
            places = rng.random(x.shape) < 0.7 / k
            x[places] = rng.choice([np.inf, np.inf, -np.inf, -np.nan], places.sum())
            x[rng.random(x.shape) < 0.1] = 0
    with np.errstate(all="ignore"):
        return a.astype(dtype), b.astype(dtype)


class Repeating:
    """Operands of any size, drawn from a few rows and columns, since the reference is slow."""

    def __init__(self, k, dtype, leaf=32768, lines=(3, 4)):
        self.rows, self.columns = sample((lines[0], k), dtype), sample((k, lines[1]), dtype, seed=1)
        self.accumulator = product_reference.accumulator_of(dtype)
        self.totals = product_reference.matmul(
            self.rows, self.columns, None, self.accumulator, leaf
        )

    def draw(self, m, n):
        """Row-major operands, and their product in the accumulator."""
        rng = np.random.default_rng(m * n)
        i, j = rng.integers(0, len(self.rows), m), rng.integers(0, self.columns.shape[1], n)
        return self.rows[i], np.ascontiguousarray(self.columns[:, j]), self.totals[np.ix_(i, j)]
