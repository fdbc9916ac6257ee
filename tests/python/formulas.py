"""docs/formulas.md in NumPy, written apart from the library and sharing no code with it."""

import math

import numpy as np
from reference import complex_from, converted, is_integral, masked, tree, with_one_nan

F32, F64 = np.float32, np.float64
from_hex = float.fromhex


def two_sum(a, b):
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def sum_to_odd(a, b):
    """a + b, rounded so that a later rounding to fewer bits is the only one that counts."""
    total, error = two_sum(a, b)
    nudge = (error != 0) & np.isfinite(error) & (np.asarray(total).view(np.int64) % 2 == 0)
    return np.where(nudge, np.nextafter(total, np.copysign(np.inf, error)), total)


def halves(x):
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


def fma(a, b, c):
    kind = np.result_type(a, b, c)
    a, b, c = (np.asarray(x, kind).astype(F64) for x in (a, b, c))
    if kind == F32:
        return sum_to_odd(a * b, c).astype(F32)
    (ah, al), (bh, bl) = halves(a), halves(b)
    error = ((ah * bh - a * b) + ah * bl + al * bh) + al * bl
    total, rest = two_sum(a * b, c)
    return total + sum_to_odd(rest, error)


def horner(x, terms):
    result = np.full_like(x, terms[-1])
    for term in terms[-2::-1]:
        result = fma(result, x, term)
    return result


def ln2_parts(kind):
    parts = (
        ("0x1.62e43p-1", "-0x1.05c61p-29")
        if kind == F32
        else ("0x1.62e42fefa39efp-1", "0x1.abc9e3b39803fp-56")
    )
    return map(from_hex, parts)


def exp(x):
    kind = x.dtype.type
    fitted = ["0x1.fffffcp-2", "0x1.555492p-3", "0x1.5558b6p-5", "0x1.1239a2p-7", "0x1.6a4748p-10"]
    terms = (
        [1, 1, *map(from_hex, fitted)]
        if kind == F32
        else [1 / math.factorial(k) for k in range(14)]
    )
    limit, rounder = (110, 1.5 * 2**23) if kind == F32 else (750, 1.5 * 2**52)
    x = np.clip(x, -limit, limit)
    n = fma(x, 1 / math.log(2), rounder) - kind(rounder)
    high, low = ln2_parts(kind)
    return np.ldexp(horner(fma(n, -low, fma(n, -high, x)), terms), np.nan_to_num(n).astype(int))


def log(x):
    kind = x.dtype.type
    fraction, power = np.frexp(x)
    small = fraction < kind(math.sqrt(0.5))
    f, k = np.where(small, 2 * fraction, fraction) - 1, (power - small).astype(kind)
    z = f / (2 + f)
    series = horner(z * z, [2 / (2 * i + 1) for i in range(1, 5 if kind == F32 else 11)])
    high, low = ln2_parts(kind)
    result = fma(k, high, fma(k, low, fma(-z, f - z * z * series, f)))
    return np.where((x > 0) & np.isfinite(x), result, np.log(x))


def decay(x):
    return np.where(np.isnan(x), 0, exp(x))


def squares(x, kind):
    """Along a new last axis: plain, and for float64 inputs also shrunk and grown."""
    scales = [1.0] if kind == F32 else [1.0, 2.0**-600, 2.0**600]
    return np.square(x.astype(F64)[..., None] * scales)


def in_range(sums):
    """(sum, unit)"""
    plain = sums[..., 0]
    if sums.shape[-1] == 1:
        return plain, np.ones_like(plain)
    cases = [plain > 2.0**900, plain < 2.0**-900]
    return np.select(cases, [sums[..., 1], sums[..., 2]], plain), np.select(
        cases, [2.0**600, 2.0**-600], 1.0
    )


def root(sums):
    total, unit = in_range(sums)
    return np.sqrt(total) * unit


def moments(x, correction, fold=tree):
    """(variance, standard deviation, mean)"""
    kind = x.real.dtype
    parts = np.stack([x.real, x.imag] if x.dtype.kind == "c" else [x], -1).astype(F64)
    width = parts.shape[-1]

    def join(a, b):
        count = a[..., :1] + b[..., :1]
        share = 2 * b[..., :1] / count
        gap = b[..., 1 : 1 + width] / 2 - a[..., 1 : 1 + width] / 2
        spread = squares(gap, kind).sum(-2) * (2 * a[..., :1] * share)
        deviations = (a[..., 1 + width :] + b[..., 1 + width :]) + spread
        return np.concatenate([count, a[..., 1 : 1 + width] + gap * share, deviations], -1)

    zeros = squares(np.zeros(x.shape), kind)
    state = fold(np.concatenate([np.ones((*x.shape, 1)), parts, zeros], -1), join)[0]
    mean = state[..., 1 : 1 + width] + 0.0
    total, unit = in_range(state[..., 1 + width :])
    freedom = np.maximum(state[..., 0] - correction, 0)
    total = np.where(np.isfinite(mean).all(-1), total / freedom, np.nan)
    mean = mean[..., 0] if width == 1 else complex_from(mean[..., 0], mean[..., 1], complex)
    return total * unit * unit, np.sqrt(total) * unit, mean


def anchored_tree(x, anchor_of, weight_of, fold):
    def join(a, b):
        anchor = anchor_of(a[..., 0], b[..., 0])
        first = a[..., 0] == anchor
        kept, scaled = np.where(first, a[..., 1], b[..., 1]), np.where(first, b[..., 1], a[..., 1])
        return np.stack([anchor, fma(scaled, weight_of(a[..., 0], b[..., 0]), kept)], -1)

    state = fold(np.stack([x, np.ones_like(x)], -1), join)[0]
    return state[..., 0], state[..., 1]


def peak_and_total(x, fold=tree):
    return anchored_tree(x, highest, lambda a, b: decay(-abs(a - b)), fold)


def highest(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def norm(x, order, fold=tree):
    kind = x.real.dtype.type
    x = (
        root(squares(x.real, kind) + squares(x.imag, kind)).astype(kind)
        if x.dtype.kind == "c"
        else abs(x)
    )
    if order in (0, np.inf, -np.inf):
        return (
            x.max(0) if order > 0 else x.min(0) if order < 0 else np.count_nonzero(x, 0).astype(F64)
        )
    if order in (1, 2):
        return fold(x, np.add)[0] if order == 1 else root(fold(squares(x, kind), np.add)[0])

    def weight(a, b):
        low, high = np.minimum(a, b), np.maximum(a, b)
        logs = np.where(low / high < np.finfo(kind).tiny, log(low) - log(high), log(low / high))
        return decay(kind(abs(order)) * logs)

    anchor, total = anchored_tree(x, np.maximum if order > 0 else np.minimum, weight, fold)
    power = log(total.astype(F64)) / F64(kind(order))
    h = exp(power / 4)
    scaled = np.where(abs(power) > 700, anchor * h * h * h * h, anchor * exp(power))
    return np.where(np.isfinite(anchor) & (anchor != 0), scaled, anchor)


def widened(x):
    return x.astype(F32) if not is_integral(x.dtype) and x.dtype.itemsize == 2 else x


def rounded(x, dtype):
    x = np.asarray(x)
    return with_one_nan(converted(x, np.dtype(dtype)))


def extreme(x, lowest):
    if is_integral(x.dtype):
        return x.min(0) if lowest else x.max(0)
    return -tree(-x, highest)[0] if lowest else tree(x, highest)[0]


def results_of(op, x, dtype, correction, ord, fold=tree):
    """Along axis 0 of `x`, which was widened from `dtype`."""
    real = np.empty(0, dtype).real.dtype
    if op in ("amax", "amin", "aminmax"):
        return [
            rounded(extreme(x, low), dtype)
            for low in (True, False)
            if op != ("amax" if low else "amin")
        ]
    if op.startswith("arg") or op.endswith("index"):
        index = x.argmin(0) if "min" in op else x.argmax(0)
        return (
            [index]
            if op.startswith("arg")
            else [rounded(np.take_along_axis(x, index[None], 0)[0], dtype), index]
        )
    if op in ("any", "all", "count_nonzero"):
        return [getattr(np, op)(x != 0, axis=0)]
    if op.startswith("bitwise"):
        return [getattr(np, op).reduce(x, 0)]
    if op == "vector_norm":
        return [rounded(norm(x, ord, fold), real)]
    if op == "logsumexp":
        peak, total = peak_and_total(x, fold)
        return [rounded(np.where(np.isfinite(peak), peak + log(total.astype(F64)), peak), dtype)]
    variance, deviation, mean = moments(x, correction, fold)
    first = rounded(variance if op.startswith("var") else deviation, real)
    return [first, rounded(mean, dtype)] if op.endswith("mean") else [first]


def of_nothing(op, dtype, ord):
    """The results where a mask selects no input."""
    if dtype.kind in "iu":
        lowest, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        lowest, greatest = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    nan = complex(np.nan, np.nan) if dtype.kind == "c" else np.nan
    return {
        "amax": [lowest],
        "amin": [greatest],
        "aminmax": [greatest, lowest],
        "argmax": [-1],
        "argmin": [-1],
        "max_with_index": [lowest, -1],
        "min_with_index": [greatest, -1],
        "all": [True],
        "bitwise_and": [-1 if dtype.kind == "i" else greatest],
        "var": [np.nan],
        "std": [np.nan],
        "var_mean": [np.nan, nan],
        "std_mean": [np.nan, nan],
        "vector_norm": [np.inf if ord < 0 else 0],
        "logsumexp": [-np.inf],
    }.get(op, [0])


def masked_results_of(op, x, where, dtype, correction, ord):
    # Operations that round nothing use no tree. A zero does not change those that count, and a
    # copy of the first selected input does not change the others.
    first = where.argmax(0)
    counts = op in ("count_nonzero", "bitwise_xor") or (op, ord) == ("vector_norm", 0)
    x = np.where(where, x, np.zeros_like(x) if counts else np.take_along_axis(x, first[None], 0))
    results = results_of(op, x, dtype, correction, ord, masked(tree, where))
    if op.startswith("arg") or op.endswith("index"):
        results[-1] = np.maximum(results[-1], first)
    pairs = zip(results, of_nothing(op, dtype, ord), strict=True)
    return [
        np.where(where.any(0), result, np.array(empty, result.dtype)) for result, empty in pairs
    ]


@np.errstate(all="ignore")
def reduce(op, x, axis=None, *, keepdims=False, dtype=None, correction=0, ord=2, where=None):
    """A list of one or two results, for at least one input each."""
    if dtype is not None or (op == "logsumexp" and is_integral(x.dtype)):
        x = converted(x, np.dtype(dtype or F32))
    axes = sorted(a % x.ndim for a in (range(x.ndim) if axis is None else np.atleast_1d(axis)))
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in kept]
    lines = widened(x).transpose(axes + kept).reshape(-1, math.prod(shape))
    if where is None:
        results = results_of(op, lines, x.dtype, correction, ord)
    else:
        where = np.broadcast_to(where, x.shape).transpose(axes + kept).reshape(lines.shape)
        results = masked_results_of(op, lines, where, x.dtype, correction, ord)
    return [result.reshape(shape) for result in results]


@np.errstate(all="ignore")
def normalize(op, x, axis=-1, *, dtype=None, weight=None, eps=1e-6):
    x = x if dtype is None else converted(x, np.dtype(dtype))
    lines = np.moveaxis(widened(x), axis, 0)
    kind = lines.dtype.type
    if op == "rms_norm":
        total, unit = in_range(tree(squares(lines, kind), np.add)[0])
        total = total / len(lines)
        if eps > 0:
            total, unit = np.where(unit < 1, total * unit * unit, total), np.maximum(unit, 1)
        result = np.moveaxis(
            lines * (1 / (np.sqrt(total + eps / unit / unit) * unit)).astype(kind), 0, axis
        )
        return rounded(result if weight is None else result * weight.astype(kind), x.dtype)
    peak, total = peak_and_total(lines)
    total = np.where(np.isfinite(peak), total, np.nan)
    result = decay(lines - peak) * (1 / total) if op == "softmax" else (lines - peak) - log(total)
    return rounded(np.moveaxis(result, 0, axis), x.dtype)
