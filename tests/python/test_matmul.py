"""The bits of matrix products, against the scalar reference."""

import functools
import itertools
import re
import runpy

import numpy as np
import product_reference
import pytest
import torch
from product_cases import KINDS, Repeating, each_dtype, hard_operands, multiply, unrounded
from support import FLOATS, assert_same_bits, at_offset, place, sample, shared_file
from test_hashes import digest, pinned_input, rows_of

import samebits as sb
from samebits.testing import instruction_set, routes

INSTRUCTION_SETS = sb.info()["instruction_sets"]


def in_both_orders(x):
    return x, np.asfortranarray(x)


@pytest.fixture
def threads():
    yield sb.set_num_threads
    sb.set_num_threads(0)


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
def test_the_reference_equals_the_oracle(dtype):
    oracle = runpy.run_path(str(shared_file("order/product_oracle.py")))["matmul"]
    for kind, leaf in itertools.product(KINDS, (16, 32768)):
        a, b = hard_operands(kind, 7, 53, 9, dtype)
        with np.errstate(all="ignore"):
            expected = product_reference.finish(oracle(a, b, dtype.name, leaf), None, np.float32)
        assert_same_bits(product_reference.matmul(a, b, None, np.float32, leaf), expected, kind)


@each_dtype
@pytest.mark.parametrize("kind", KINDS)
def test_hard_values(kind, dtype):
    a, b = hard_operands(kind, 13, 53, 35, dtype)
    totals = product_reference.matmul(a, b, None, product_reference.accumulator_of(dtype))
    for name in INSTRUCTION_SETS:
        with instruction_set(name):
            assert_same_bits(unrounded(a, b), totals, name)
            assert_same_bits(sb.matmul(a, b), product_reference.finish(totals, None, dtype), name)
            # Alone, an output takes the float32 step wherever its own values allow that.
            for j in range(0, 35, 2):
                assert_same_bits(unrounded(a[j % 13], b[:, j]), totals[j % 13, j], name)


@each_dtype
@pytest.mark.parametrize("name", INSTRUCTION_SETS)
def test_each_size_around_an_edge(name, dtype):
    edges = [1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65]
    cases = {
        k: [(1, 33), (3, 53), (19, 53)] for k in [*edges, 63, 64, 127, 128, 129, 255, 256, 257, 513]
    }
    cases[17] = [(m, 64) for m in range(1, 27)] + [(m, n) for m in (1, 2, 32) for n in edges]
    cases[9] = [(528, 64), (529, 64), (32, 256), (32, 257), (32, 513), (2, 2049), (2, 4097)]
    ran = set()
    with instruction_set(name):
        for k, shapes in cases.items():
            operands = Repeating(k, dtype, lines=(2, 3))
            for m, n in shapes:
                a, b, totals = operands.draw(m, n)
                ran.update(routes("matmul", a, b))
                assert f"({name})" in sb.explain("matmul", a, b)
                for pair in itertools.product(in_both_orders(a), in_both_orders(b)):
                    assert_same_bits(unrounded(*pair), totals, (m, k, n))
    assert ran == (
        {"cpu_step_chains"} if dtype.itemsize == 2 else {"cpu_fma_chains", "cpu_few_rows"}
    )


@each_dtype
def test_leaves_join_by_the_tree(dtype, device):
    a, b = sample((2, 600), dtype), sample((600, 3), dtype, seed=1)
    accumulator, seen = product_reference.accumulator_of(dtype), set()
    for leaf in (16, 48, 96, 272, 592, 608):
        expected = product_reference.matmul(a, b, None, accumulator, leaf)
        assert_same_bits(unrounded(a, b, device, leaf=leaf), expected, leaf)
        seen.add(expected.tobytes())
    assert len(seen) > 4
    assert_same_bits(unrounded(a, b, device, leaf=2**63 - 16), expected)


@pytest.mark.parametrize("dtype", FLOATS[1:3], ids=str)
def test_the_default_leaf(dtype, device):
    a, b = sample(32768 + 4096, dtype), sample(32768 + 4096, dtype, seed=1)
    assert_same_bits(
        unrounded(a, b, device), product_reference.matmul(a, b, None, np.float32, 32768)
    )
    assert unrounded(a, b, device) != unrounded(a, b, device, leaf=65536)


@each_dtype
def test_threads_change_nothing(dtype, threads):
    operands, plans = Repeating(1700, dtype, leaf=80), set()
    for count, (m, n) in itertools.product((1, 2, 3, 8), [(1, 1), (1, 300), (9, 32), (70, 530)]):
        threads(count)
        a, b, totals = operands.draw(m, n)
        for right in in_both_orders(b):
            assert_same_bits(unrounded(a, right, leaf=80), totals, (count, m, n))
            plan = re.search(
                r"splits (\d+), threads (\d+)", sb.explain("matmul", a, right, leaf=80)
            )
            plans.add((plan[1] != "1", plan[2] != "1"))
    assert plans == {(False, False), (False, True), (True, True)}


@each_dtype
def test_shards_of_k_sum_by_the_tree(dtype, device):
    a, b = sample((5, 1024), dtype), sample((1024, 7), dtype, seed=1)
    for shards in (2, 4, 8):
        pairs = zip(np.split(a, shards, 1), np.split(b, shards), strict=True)
        parts = np.stack([unrounded(*pair, device, leaf=128) for pair in pairs])
        assert_same_bits(sb.sum(parts, 0), unrounded(a, b, device, leaf=128))


@each_dtype
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((19,), (19,)),
        ((19,), (19, 3)),
        ((2, 19), (19,)),
        ((19,), (2, 19, 3)),
        ((2, 3, 19), (19,)),
        ((2, 3, 19), (19, 2)),
        ((4, 1, 19), (19, 2)),
        ((2, 19), (3, 19, 2)),
        ((2, 1, 2, 19), (3, 19, 1)),
        ((2, 3, 2, 19), (2, 1, 19, 2)),
        ((0, 19), (19, 3)),
        ((2, 19), (19, 0)),
        ((0, 2, 19), (1, 19, 3)),
        ((2, 2, 0), (0, 3)),
        ((0,), (0,)),
    ],
)
def test_numpys_shapes_with_every_bias(left, right, dtype, device):
    a, b = sample(left, dtype), sample(right, dtype, seed=1)
    accumulator = product_reference.accumulator_of(dtype)
    totals = product_reference.matmul(a, b, None, accumulator)
    assert_same_bits(unrounded(a, b, device), totals)
    shapes = {(), totals.shape[-1:], totals.shape, (*totals.shape[:-1], 1)[: totals.ndim]}
    for shape, of_bias, of_out in itertools.product(shapes, *[{dtype, np.dtype(accumulator)}] * 2):
        bias = sample(shape, of_bias, seed=2)
        expected = product_reference.finish(totals, bias, of_out)
        assert_same_bits(multiply(a, b, device, bias=bias, out_dtype=of_out), expected, shape)


def test_a_batch_times_one_matrix_is_one_product():
    plan = sb.explain(sb.matmul, np.ones((5, 8, 1, 20)), np.ones((20, 64)))
    assert "batch 1, m 40, n 64, k 20" in plan


def views_of(x):
    yield np.asfortranarray(x)
    yield x[::-1, ::-1].copy()[::-1, ::-1]
    yield x.repeat(2, 0).repeat(3, 1)[::2, ::3]
    yield at_offset(x, 1, 3)
    yield at_offset(x.T, 3, 1).T


@each_dtype
@pytest.mark.parametrize(("m", "n"), [(21, 37), (70, 2)])
def test_layouts(m, n, dtype, device):
    a, b, totals = Repeating(41, dtype).draw(m, n)
    assert ("transposed" in sb.explain("matmul", a, b)) or n > m
    bias = sample((m, n), dtype, seed=2)
    expected = product_reference.finish(totals, bias, dtype)
    for left, right, added in zip(views_of(a), views_of(b), views_of(bias), strict=True):
        left.flags.writeable = right.flags.writeable = added.flags.writeable = False
        left, right, added = (place(x, device) for x in (left, right, added))
        for out in (place(x, device) for x in views_of(np.zeros_like(expected))):
            assert sb.matmul(left, right, bias=added, out=out) is out
            assert_same_bits(out, expected)
    for pair in itertools.product(*([x[:1], x[:, :1]] for x in (a, b))):
        left, right = np.broadcast_to(pair[0], a.shape), np.broadcast_to(pair[1], b.shape)
        assert_same_bits(unrounded(left, right, device), unrounded(left.copy(), right.copy()))


@each_dtype
def test_a_zero_is_positive(dtype, device):
    tiny = np.full((1, 1), np.finfo(dtype if dtype.itemsize > 2 else "f2").tiny, dtype)
    zero = np.zeros((1, 1), product_reference.accumulator_of(dtype))
    other = tiny if dtype.itemsize > 2 else 0 * tiny
    for bias in (None, -zero):
        assert_same_bits(unrounded(-tiny, other, device, bias=bias), zero)


def test_flush_to_zero_changes_nothing():
    cases = [hard_operands("subnormal", 3, 40, 3, dtype) for dtype in FLOATS]
    expected = [sb.matmul(*pair) for pair in cases]
    assert torch.set_flush_denormal(True)
    try:
        flushed = [sb.matmul(*pair) for pair in cases]
    finally:
        torch.set_flush_denormal(False)
    for pair in zip(flushed, expected, strict=True):
        assert_same_bits(*pair)


def pinned_digest(product, dtype, leaf):
    x = pinned_input("sum", dtype)
    a, b, accumulator = x[0, :3], x[1, :2].T, product_reference.accumulator_of(x.dtype)
    rounded = product(a, b, bias=x[2, 0, :2], leaf=int(leaf)).astype(accumulator)
    return digest(np.stack([product(a, b, out_dtype=accumulator, leaf=int(leaf)), rounded]))


@pytest.mark.parametrize("where", ["scalar", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pinned_hashes(where):
    ours = functools.partial(multiply, device=where)
    product = product_reference.matmul if where == "scalar" else ours
    rows = rows_of("pinned_product_hashes.csv")
    assert len(rows) == 8
    assert [[*row[:2], pinned_digest(product, *row[:2])] for row in rows] == rows
