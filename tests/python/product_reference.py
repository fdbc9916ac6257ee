"""The order of a matrix product, one output at a time and in integers, which never round.

A finite number is a pair (n, e) that stands for n * 2^e.
"""

import math

import ml_dtypes
import numpy as np
from reference import scalar_tree


def exactly(x):
    numerator, denominator = x.as_integer_ratio()
    return numerator, 1 - denominator.bit_length()


def toward_zero(n, shift):
    """n * 2^shift, cut to an integer."""
    if shift >= 0:
        return n << shift
    return n >> -shift if n >= 0 else -(-n >> -shift)


def to_float(n, e, kind, nearest):
    """Rounds into the format that the finfo `kind` describes. An exact zero is +0.0."""
    size = abs(n)
    last = max(size.bit_length() + e - 1, kind.minexp) - kind.nmant
    kept = toward_zero(size, e - last)
    if nearest and last > e:
        twice_the_rest, unit = 2 * (size - (kept << last - e)), 1 << last - e
        kept += twice_the_rest > unit or (twice_the_rest == unit and kept & 1)
    value = math.inf if kept and kept.bit_length() + last > kind.maxexp else math.ldexp(kept, last)
    return -value if n < 0 else value


def not_finite(pairs, total):
    """What infinities and NaN among the terms add up to, or None if there are none."""
    terms = [x * y for x, y in pairs if not (math.isfinite(x) and math.isfinite(y))]
    return sum(terms, total) if terms or not math.isfinite(total) else None


def fma(x, y, total, kind):
    if (special := not_finite([(x, y)], total)) is not None:
        return special
    (nx, ex), (ny, ey), (nt, et) = exactly(x), exactly(y), exactly(total)
    e = min(ex + ey, et)
    return to_float((nx * ny << ex + ey - e) + (nt << et - e), e, kind, nearest=True)


def step(pairs, total, least):
    if (special := not_finite(pairs, total)) is not None:
        return special
    terms, anchor = [], -133
    for x, y in pairs:
        if x and y:
            (nx, ex), (ny, ey) = exactly(x), exactly(y)
            terms.append((nx * ny, ex + ey))
            anchor = max(anchor, sum(max(math.frexp(z)[1] - 1, least) for z in (x, y)))
    if total:
        terms.append(exactly(total))
        anchor = max(anchor, math.frexp(total)[1] - 1, -126)
    units = sum(toward_zero(n, e - (anchor - 25)) for n, e in terms)
    return to_float(units, anchor - 25, np.finfo(np.float32), nearest=False)


def chain(pairs, dtype):
    kind, total = ml_dtypes.finfo(dtype), 0.0
    if dtype.itemsize > 2:
        for x, y in pairs:
            total = fma(x, y, total, kind)
        return total
    for k in range(0, len(pairs), 16):
        total = step(pairs[k : k + 16], total, kind.minexp)
    return total


def accumulator_of(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def dot(row, column, leaf):
    pairs = list(zip(row.astype(float).tolist(), column.astype(float).tolist(), strict=True))
    number = accumulator_of(row.dtype)
    leaves = [number(chain(pairs[k : k + leaf], row.dtype)) for k in range(0, len(pairs), leaf)]
    return scalar_tree(leaves or [number(0)], np.add) + number(0)


def finish(totals, bias, dtype):
    with np.errstate(all="ignore"):
        result = np.array(totals if bias is None else totals + bias.astype(totals.dtype), dtype)
        result[np.isnan(result)] = np.nan
    return result


def matmul(a, b, bias=None, out_dtype=None, leaf=32768):
    shape = np.matmul(np.zeros(a.shape), np.zeros(b.shape)).shape
    rows = np.atleast_2d(a)[..., :, None, :]
    columns = np.swapaxes(b[:, None] if b.ndim == 1 else b, -1, -2)[..., None, :, :]
    rows, columns = np.broadcast_arrays(rows, columns)
    totals = np.empty(rows.shape[:-1], accumulator_of(a.dtype))
    with np.errstate(all="ignore"):
        for at in np.ndindex(totals.shape):
            totals[at] = dot(rows[at], columns[at], leaf)
    return finish(totals.reshape(shape), bias, out_dtype or a.dtype)
