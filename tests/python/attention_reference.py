"""Attention and its gradients in NumPy, as docs/attention.md defines them, for finite values."""

import math

import ml_dtypes
import numpy as np
import reference
from formulas import fma

F32 = np.float32
LOWEST = np.finfo(F32).min
CUBIC = ["0x1.62F5FAp-1", "0x1.F00C3Cp-3", "0x1.C2A1C6p-5"]
SEXTIC = ["0x1.62E43p-1", "0x1.EBFBDCp-3", "0x1.C6AEE8p-5"]
SEXTIC += ["0x1.3B2D4Cp-7", "0x1.5F3E56p-10", "0x1.41FBB6p-13"]
# The top, the headroom, the chunk and the polynomial.
CONSTANTS = {
    "float16": (15, 15, 1024, CUBIC),
    "bfloat16": (1, 32, 1024, CUBIC),
    "float32": (1, 4, 256, SEXTIC),
}


def step(a, b, total, dtype):
    """One step of 16 products along the last axis. Float64 holds all its terms exactly."""
    if dtype == F32:
        for k in range(a.shape[-1]):
            total = fma(a[..., k], b[..., k], total)
        return total

    def exponent(x, least):
        return np.where(x == 0, -9999, np.maximum(np.frexp(x)[1] - 1, least))

    a, b, total = (x.astype(float) for x in (a, b, total))
    least = ml_dtypes.finfo(dtype).minexp
    anchor = (exponent(a, least) + exponent(b, least)).max(-1)
    unit = np.ldexp(1.0, np.maximum(np.maximum(anchor, exponent(total, -126)), -133) - 25)
    exact = (np.trunc(a * b / unit[..., None]).sum(-1) + np.trunc(total / unit)) * unit
    nearest = exact.astype(F32)
    return np.where(abs(nearest) > abs(exact), np.nextafter(nearest, F32(0)), nearest)


def chain(a, b, dtype, total=None):
    if total is None:
        total = np.zeros(np.broadcast_shapes(a.shape, b.shape)[:-1], F32)
    for k in range(0, a.shape[-1], 16):
        total = step(a[..., k : k + 16], b[..., k : k + 16], total, dtype)
    return total


def power(depth, top, terms):
    depth = np.clip(depth, 0, 1).astype(F32)
    exact = top - (top + 127) * depth.astype(float)
    whole = np.rint(exact)
    x, p = (exact - whole).astype(F32), F32(0)
    for term in [*map(float.fromhex, terms[::-1]), 1]:
        p = fma(p, x, F32(term))
    return (p.view(np.int32) + (whole.astype(np.int32) << 23)).view(F32)


class Head:
    """One head of one sequence. `bias` is (queries, keys), with -inf for a hidden key."""

    def __init__(self, query, key, value, bias, scale):
        self.dtype = query.dtype
        self.top, headroom, self.chunk, self.terms = CONSTANTS[self.dtype.name]
        self.range = self.top + 127
        self.headroom, self.scale = F32(headroom) / F32(self.range), F32(scale)
        self.visible = bias > -np.inf
        self.query = np.where(self.visible.any(1)[:, None], query.astype(F32), 0)
        seen = self.visible.any(0)[:, None]
        self.key, self.value = (np.where(seen, x.astype(F32), 0) for x in (key, value))
        products = chain(self.query[:, None], self.key, self.dtype)
        unit = math.log2(math.e) / self.range
        levels = fma(products, F32(scale * unit), np.where(self.visible, bias, 0) * F32(unit))
        self.levels = np.where(self.visible, levels, F32(-np.inf))
        # For each query, the keys from its first visible one on.
        keys = len(key)
        self.places = self.visible.argmax(1)[:, None] + np.arange(-(-keys // 16) * 16)
        self.exists = self.places < keys
        self.places = np.minimum(self.places, keys - 1)

    def from_origin(self, x, filler):
        return np.where(self.exists, np.take_along_axis(x, self.places, 1), F32(filler))

    def rounded(self, x):
        return x.astype(self.dtype).astype(F32)

    def weight(self, ceiling, level):
        return power(ceiling - level, self.top, self.terms)

    def decay(self, ceiling, higher):
        return power((higher - ceiling) * (F32(self.range) / F32(127)), 0, SEXTIC)

    def of_chunk(self, levels, places):
        """The ceiling, and the totals of the values, of the rounded weights and of the weights."""
        values = np.pad(self.value, [(0, 0), (0, 1)], constant_values=1)
        ceiling = np.full((len(levels), 1), LOWEST)
        totals, chains = (np.zeros((len(levels), n), F32) for n in (values.shape[1], 8))
        for k in range(0, levels.shape[1], 16):
            highest = levels[:, k : k + 16].max(1, keepdims=True)
            raised = np.where(highest > ceiling, highest + self.headroom, ceiling)
            decay, ceiling = self.decay(ceiling, raised), raised
            weights = self.weight(ceiling, levels[:, k : k + 16])
            chains = chains * decay + weights[:, :8] + weights[:, 8:]
            columns = values[places[:, k : k + 16]].swapaxes(1, 2)
            totals = step(self.rounded(weights)[:, None], columns, totals * decay, self.dtype)
        return ceiling, np.hstack([totals, reference.reduce("sum", chains, 1, keepdims=True)])

    def forward(self):
        levels = self.from_origin(self.levels, -np.inf)
        self.ceiling, sums = np.full((len(levels), 1), LOWEST), F32(0)
        for k in range(0, levels.shape[1], self.chunk):
            own, more = self.of_chunk(*(x[:, k : k + self.chunk] for x in (levels, self.places)))
            higher = np.maximum(self.ceiling, own)
            sums = fma(more, self.decay(own, higher), sums * self.decay(self.ceiling, higher))
            self.ceiling = higher
        reciprocals = np.where(sums[:, -2:] == 0, 0, 1 / sums[:, -2:])
        self.reciprocal = reciprocals[:, 1:]
        factor = self.reciprocal if self.dtype == F32 else reciprocals[:, :1]
        self.out = self.finished(sums[:, :-2], factor)
        return self.out

    def finished(self, totals, factor):
        return (totals * factor + F32(0)).astype(self.dtype)

    def backward(self, grad, of_key, of_value):
        """The gradients of the query and the scores, and the two longer chains."""
        sees = self.visible.any(1)
        grad = np.where(sees[:, None], grad.astype(F32), 0)
        mean = reference.reduce("sum", grad * self.out.astype(F32), 1, keepdims=True)
        probabilities = self.weight(self.ceiling, self.levels) * self.reciprocal
        of_scores = probabilities * (chain(grad[:, None], self.value, self.dtype) - mean) + F32(0)
        factors = self.from_origin(self.rounded(of_scores), 0)[:, None]
        of_query = chain(factors, self.key[self.places].swapaxes(1, 2), self.dtype)
        first = sees.argmax()

        def extended(totals, factors, rows):
            return chain(
                self.rounded(factors)[first:].T[:, None], rows[first:].T, self.dtype, totals
            )

        longer = extended(of_key, of_scores, self.query), extended(of_value, probabilities, grad)
        return self.finished(of_query, self.scale), of_scores, *longer


def biases(shape, mask=None, causal=False, window=None, starts=None, lengths=None):
    """All the ways to hide a key, as one added float32 mask of this shape."""
    queries, keys = shape[-2:]
    first = np.clip(0 if starts is None else starts, 0, keys)
    end = first + np.clip(keys if lengths is None else lengths, 0, keys - first)
    first, end = (np.asarray(x)[..., None, None, None] for x in (first, end))
    key = np.arange(keys)
    distance = np.arange(queries)[:, None] + end - queries - key
    visible = (key >= first) & (key < end) & ((distance >= 0) | (not causal))
    visible = visible & (abs(distance) < (window or math.inf))
    added = F32(0)
    if mask is not None and mask.dtype == bool:
        visible = visible & mask
    elif mask is not None:
        added = mask.astype(F32)
        visible = visible & (added > F32(ml_dtypes.finfo(mask.dtype).min))
    return np.broadcast_to(np.where(visible, added, F32(-np.inf)), shape)


def attention(query, key, value, grad=None, scale=None, **hiding):
    """For operands with one batch axis. With `grad`, the gradients follow, the scores' last."""
    bias = biases((*query.shape[:-1], key.shape[-2]), **hiding)
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    out = np.empty((*query.shape[:-1], value.shape[-1]), query.dtype)
    of_query, of_key, of_value = (np.empty(x.shape, x.dtype) for x in (query, key, value))
    of_scores, group = np.empty(bias.shape, F32), query.shape[1] // key.shape[1]
    with np.errstate(all="ignore"):
        for shared in np.ndindex(key.shape[:2]):
            chains = None, None
            for member in range(group):
                at = shared[0], shared[1] * group + member
                head = Head(query[at], key[shared], value[shared], bias[at], scale)
                out[at] = head.forward()
                if grad is not None:
                    of_query[at], of_scores[at], *chains = head.backward(grad[at], *chains)
            if grad is not None:
                of_key[shared] = head.finished(chains[0], head.scale)
                of_value[shared] = head.finished(chains[1], F32(1))
    return out if grad is None else (out, of_query, of_key, of_value, of_scores)
