"""Operands for attention, and its two passes on either device with the same memory layout."""

import numpy as np
import pytest
from support import FLOATS, assert_same_bits, place, to_numpy

import samebits as sb
from samebits import _core
from samebits._libraries import invoke

DTYPES = FLOATS[:3]
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)


def normal(shape, dtype, seed=0, spread=1):
    return (np.random.default_rng(seed).standard_normal(shape) * spread).astype(dtype)


def operands(dtype, queries, keys, size=24, heads=(2, 1), batch=1, value_size=None, steep=False):
    """Query, key, value and the result's gradient. Steep scores make ceilings rise often."""
    value_size = value_size or size
    key = normal((batch, heads[1], keys, size), float, 1)
    if steep:
        key *= np.linspace(1, 40, keys)[:, None]
    return (
        normal((batch, heads[0], queries, size), dtype, 0),
        key.astype(dtype),
        normal((batch, heads[1], keys, value_size), dtype, 2),
        normal((batch, heads[0], queries, value_size), dtype, 3),
    )


def placed(arguments, device):
    return {k: place(x, device) if isinstance(x, np.ndarray) else x for k, x in arguments.items()}


def attend(query, key, value, device="cpu", **arguments):
    arrays = (place(x, device) for x in (query, key, value))
    return to_numpy(sb.attention(*arrays, **placed(arguments, device)))


class BothPasses:
    """A call for `invoke`, so that the backward pass too gets arrays of any layout."""

    explain = False

    def __init__(self, causal=False, scale=None, window=None):
        self.call = _core.AttentionCall(causal, scale, window)

    def run(self, context, *arrays):
        inputs, (grad, statistics, out, *gradients) = arrays[:6], arrays[6:]
        self.call.run(context, *inputs, statistics, out=out)
        self.call.backward(context, grad, *inputs, statistics, out, *gradients)


def differentiate(query, key, value, grad, device="cpu", layout=np.asarray, **arguments):
    """The result, and the gradients of the operands and, for an added mask, of the scores."""
    hiding = [arguments.pop(name, None) for name in ("mask", "starts", "lengths")]
    results = [layout(np.full(x.shape, np.nan, x.dtype)) for x in (grad, query, key, value)]
    if hiding[0] is not None and hiding[0].dtype != bool:
        results.append(np.full((*query.shape[:-1], key.shape[-2]), np.nan, "f4"))
    statistics = np.empty((*query.shape[:-1], 2), "f4")
    given = [query, key, value, *hiding, grad, statistics, *results, None][:13]
    arrays = {str(i): x if x is None else place(x, device) for i, x in enumerate(given)}
    invoke(BothPasses(**arguments), {"0": arrays["0"]}, None, arrays)
    return [to_numpy(x) for x in list(arrays.values())[8:] if x is not None]


def assert_all_same(found, expected, context=""):
    names = ["result", "query's gradient", "key's", "value's", "scores'"]
    assert len(found) >= 4
    for name, actual, wanted in zip(names, found, expected, strict=False):
        assert_same_bits(actual, wanted, f"{name} {context}")


def ways_to_hide(dtype, batch, heads, queries, keys, seed=0):
    """The arguments for each kind of call, by name."""
    rng = np.random.default_rng(seed)
    key, query = np.arange(keys), np.arange(queries)[:, None] + keys - queries
    starts = rng.integers(0, keys // 3 + 1, batch)
    lengths = rng.integers(keys // 3, keys - starts + 1).astype("i4")
    left_padded = (key >= starts[:, None, None, None]) & (key <= query)
    documents = np.cumsum(rng.random(max(keys, queries)) < 0.04)
    holes = rng.random((batch, heads, queries, keys)) < 0.3
    added = np.where(holes, -np.inf, normal(holes.shape, float, seed, 3))
    return {
        "all": {},
        "causal": {"causal": True, "scale": 0.37},
        "window": {"causal": True, "window": keys // 3 + 2},
        "two-sided window": {"window": 19, "scale": -0.2},
        "starts and lengths": {"starts": starts, "lengths": lengths},
        "causal cache": {"starts": starts, "lengths": lengths, "causal": True, "window": keys // 2},
        "left padding": {"mask": left_padded},
        "packed": {"mask": documents[:queries, None] == documents[:keys]},
        "sinks": {"mask": (key < 3) | (query - key < 20), "causal": True},
        "holes": {"mask": holes, "lengths": lengths},
        "added": {"mask": added.astype(dtype), "causal": True},
        "added float32": {"mask": added[:1, :1, :1].astype("f4")},
    }


WAYS = list(ways_to_hide("f4", 1, 1, 4, 4))
