"""Seeded random calls against the reference. SAMEBITS_STRESS_CASES sets how many."""

import collections
import math
import os

import formulas
import numpy as np
import pytest
import reference
from support import DTYPES, FLOATS, OPS, assert_same_bits, at_offset, place, sample
from test_family import CALLS, as_list, takes

import samebits as sb
from samebits.testing import forced

CASES = int(os.environ.get("SAMEBITS_STRESS_CASES", 1600))
SLICES = 16
# The planner keeps the named routes for larger inputs than these. Few inputs suit the last.
GPU_WAYS = [("cuda", route) for route in (None, "tiles", "few_inputs", "panels")]
ALL_CALLS = [*CALLS, *((op, {}) for op in [*OPS, *OPS, "softmax", "log_softmax", "rms_norm"])]


def choose(rng, options):
    return options[rng.integers(len(options))]


def random_view(rng, op, dtype):
    """Padded, misaligned, permuted, sliced, reversed and broadcast, with some special values."""
    rank = rng.integers(1, 6)
    shares = rng.dirichlet(np.ones(rank) / 2) * rng.uniform(0, 16 if rng.random() < 0.1 else 11)
    shape = [max(1, round(2**share)) for share in shares]
    shape = [-(-n // 8) * 8 if n > 4 and rng.random() < 0.3 else n for n in shape]
    x = sample(shape, dtype, op, rng.integers(2**32))
    if dtype.kind not in "biu" and rng.random() < 0.3:
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 6e-8, 6e4]).astype(dtype)
        x.flat[rng.integers(x.size, size=3)] = rng.choice(special, 3)
    if rng.random() < 0.4:
        unit = choose(rng, [1, dtype.itemsize, dtype.itemsize])
        x = at_offset(x, unit * rng.integers(8) % 16, unit * rng.integers(3))
    if rng.random() < 0.4:
        x = x.transpose(rng.permutation(rank))
    x = x[tuple(slice(None, None, choose(rng, [1] * 8 + [2, -1])) for _ in shape)]
    return np.broadcast_to(x[:1], x.shape) if rng.random() < 0.05 else x


def random_call(seed):
    """(op, x, positional arguments, keywords, expected results)"""
    rng = np.random.default_rng(seed)
    op, keywords = choose(rng, ALL_CALLS)
    scales = op.endswith(("softmax", "rms_norm"))
    dtypes = [d for d in DTYPES if (d.kind not in "biuc" if scales else op in OPS or takes(op, d))]
    x = random_view(rng, op, choose(rng, dtypes))
    if scales:
        axis = () if op == "rms_norm" else (int(rng.integers(x.ndim)),)
        return op, x, axis, {}, [formulas.normalize(op, x, *axis)]
    axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    expected = (
        [reference.reduce(op, x, axes)] if op in OPS else formulas.reduce(op, x, axes, **keywords)
    )
    return op, x, (axes,), keywords, expected


def must_serve(route, op, x, arguments):
    """Where a refusal is surely a fault. test_routes.py and test_family.py have the exact rules."""
    if route is None:
        return True
    if op.endswith(("softmax", "rms_norm")) or x.dtype not in FLOATS:
        return False
    length = math.prod(x.shape[axis] for axis in arguments[0])
    fits = {"tiles": True, "few_inputs": length <= 12, "panels": False}
    return fits[route] and x.flags.aligned


@pytest.mark.parametrize("start", range(SLICES))
def test_random_calls(start, device):
    served = collections.Counter()
    for seed in range(start, CASES, SLICES):
        op, x, arguments, keywords, expected = random_call(seed)
        for where, route in [("cpu", None), *(GPU_WAYS if device == "cuda" else [])]:
            try:
                with forced(route):
                    results = as_list(getattr(sb, op)(place(x, where), *arguments, **keywords))
            except ValueError as error:
                assert f"the route {route} cannot serve" in str(error)
                assert not must_serve(route, op, x, arguments), (seed, error)
                continue
            served[route] += 1
            for actual, wanted in zip(results, expected, strict=True):
                context = (seed, where, route, op, x.dtype, x.shape, x.strides, arguments)
                assert_same_bits(actual, wanted, context)
    assert device == "cpu" or all(served[route] > 0 for _, route in GPU_WAYS[:-1])
