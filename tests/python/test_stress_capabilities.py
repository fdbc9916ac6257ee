"""Seeded random calls of the other capabilities, against their references. See test_stress.py."""

import concurrent.futures

import attention_cases
import attention_reference
import exact_reference
import formulas
import layer_cases
import numpy as np
import product_reference
import pytest
from support import FLOATS, assert_same_bits, at_offset, place, sample, to_numpy
from test_group_catalog import OF_FLOATS, dense, keywords_of
from test_groups import by_rows
from test_scans import REDUCTIONS, check_prefixes
from test_skipping_nan import PLAIN, expected
from test_stress import CASES, SLICES, choose, random_view

import samebits as sb


def extent(rng, bits):
    return round(2 ** rng.uniform(0, bits))


def laid_out(rng, x):
    """The same values in a random layout."""
    order = rng.permutation(x.ndim)
    y = at_offset(x.transpose(order)[::-1], int(rng.integers(16)), int(rng.integers(3)))[::-1]
    return choose(rng, [x, y.transpose(np.argsort(order))])


def products(rng, device):
    dtype, m, k, n = choose(rng, FLOATS), extent(rng, 6), extent(rng, 7), extent(rng, 6)
    a, b = (laid_out(rng, sample(s, dtype, seed=rng.integers(2**32))) for s in ((m, k), (k, n)))
    leaf, rows, columns = (
        choose(rng, [16, 48, 32768]),
        rng.integers(m, size=2),
        rng.integers(n, size=2),
    )
    result = to_numpy(sb.matmul(place(a, device), place(b, device), leaf=leaf))
    wanted = product_reference.matmul(a[rows], b[:, columns], leaf=leaf)
    assert_same_bits(result[rows][:, columns], wanted)


def attention(rng, device):
    dtype, queries, keys = choose(rng, FLOATS[:3]), extent(rng, 3), 2 + extent(rng, 5)
    arrays = attention_cases.operands(
        dtype, queries, keys, extent(rng, 4), steep=rng.random() < 0.3
    )
    ways = attention_cases.ways_to_hide(dtype, 1, 2, queries, keys, rng.integers(2**32))
    hiding, views = choose(rng, list(ways.values())), (laid_out(rng, x) for x in arrays)
    found = attention_cases.differentiate(*views, device, **hiding)
    attention_cases.assert_all_same(found, attention_reference.attention(*arrays, **hiding))


def layers(rng, device):
    op, shape = choose(rng, ["layer_norm", "cross_entropy"]), (extent(rng, 4), 1 + extent(rng, 10))
    call = layer_cases.make(op, shape, choose(rng, FLOATS))
    call.check_results(device)
    call.check_gradients(device)


def skipping_nan(rng, device):
    op = choose(rng, list(PLAIN))
    x = random_view(rng, "prod" if op == "nanprod" else op, choose(rng, FLOATS))
    axis = int(rng.integers(x.ndim))
    assert_same_bits(getattr(sb, op)(place(x, device), axis), expected(op, x, axis))


def groups(rng, device):
    op, dtype = choose(rng, [*OF_FLOATS, "sum", "mean", "softmax"]), choose(rng, FLOATS)
    entries, slots, columns = extent(rng, 10), extent(rng, 3), extent(rng, 5)
    index, gather = rng.integers(slots, size=entries), rng.permutation(entries).astype("i2")
    src = laid_out(rng, sample((entries, columns), dtype, op.removeprefix("nan"), rng.integers(99)))
    x = laid_out(rng, sample((slots, columns), dtype))
    arrays = [place(a, device) for a in (x, index, src, gather)]
    if op == "softmax":
        result, rows = to_numpy(sb.index_softmax(arrays[2], arrays[1], slots)), index == index[0]
        assert_same_bits(result[rows], formulas.normalize(op, src[rows], 0))
    elif op in ("sum", "mean"):
        assert_same_bits(
            sb.index_reduce(arrays[0], 0, *arrays[1:3], op), by_rows(op, x, index, src)
        )
    else:
        keywords = keywords_of(op) | {"include_self": False, "gather": arrays[3]}
        result = to_numpy(sb.index_reduce(arrays[0], 0, *arrays[1:3], op, **keywords))
        assert_same_bits(result[index[0]], dense(op, src[gather][index == index[0]]))


def scans(rng, device):
    name = choose(rng, list(REDUCTIONS))
    x = random_view(rng, REDUCTIONS[name], choose(rng, FLOATS))
    check_prefixes(
        name,
        x,
        to_numpy(getattr(sb, name)(place(x, device), -1)),
        1 + rng.integers(x.shape[-1], size=2),
    )


def exact_sums(rng, device):
    op, kind = choose(rng, ["sum", "nanmean"]), choose(rng, exact_reference.KINDS)
    shape = (extent(rng, 4), extent(rng, 6))
    x = exact_reference.rows_of(kind, shape, choose(rng, FLOATS), rng.integers(2**31))
    result = getattr(sb, op)(place(laid_out(rng, x), device), 1, order="exact")
    assert_same_bits(result, exact_reference.of_last_axis(op, x))


CAPABILITIES = [products, attention, layers, skipping_nan, groups, scans, exact_sums]


# On a GPU most of the time goes into compiling kernels, which slices spread over the workers.
@pytest.mark.parametrize("start", range(SLICES))
@pytest.mark.parametrize("check", CAPABILITIES)
def test_random_calls(check, start, device):
    for seed in range(start, -(-CASES // len(CAPABILITIES)), SLICES):
        try:
            check(np.random.default_rng(seed), device)
        except BaseException:
            print("the seed was", seed)
            raise


def test_many_threads_at_once(device):
    def run(seed):
        CAPABILITIES[seed % len(CAPABILITIES)](np.random.default_rng(seed), device)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert len(list(pool.map(run, range(200)))) == 200
