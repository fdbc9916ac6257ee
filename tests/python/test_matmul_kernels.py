"""Each GPU kernel of matrix products, forced, against the scalar reference."""

import functools
import itertools
import re

import numpy as np
import product_reference
import pytest
from product_cases import (
    KINDS,
    Repeating,
    each_dtype,
    hard_operands,
    multiply,
    operands_on,
    unrounded,
)
from support import BFLOAT16, FLOATS, assert_same_bits, at_offset, place, sample, to_numpy

import samebits as sb
from samebits.testing import forced_product, product_tiles, routes

pytestmark = pytest.mark.gpu

HALF_ROUTES = ["wgmma", "mma", "portable"]
ROUTES = [
    *itertools.product(HALF_ROUTES, FLOATS[:2]),
    *itertools.product(["fma"], FLOATS[2:]),
]
each_route = pytest.mark.parametrize(("route", "dtype"), ROUTES, ids=str)


@pytest.fixture(autouse=True)
def has_the_route(request):
    import torch

    route = getattr(request.node, "callspec", None) and request.node.callspec.params.get("route")
    major = torch.cuda.get_device_capability()[0]
    if (route == "wgmma" and major != 9) or (route == "mma" and major < 9):
        pytest.skip(f"this GPU has no {route} that follows the contract")


@functools.cache
def repeating(k, dtype, leaf=32768):
    return Repeating(k, dtype, leaf, lines=(4, 5))


def padded(x, order="N", offset=0):
    """Row-major (N) or column-major (T), with each line `offset` bytes past a multiple of 16."""
    if order == "T":
        return padded(x.T, "N", offset).T
    return at_offset(x, offset, -x.shape[-1] * x.itemsize % 16 + 16)


def plan_of(a, b, **arguments):
    return sb.explain("matmul", place(a, "cuda"), place(b, "cuda"), **arguments)


def write_into_padding(a, b, expected, offset=0, **arguments):
    """Asserts the result, and that the bytes between its rows keep theirs."""
    wanted = padded(expected, offset=offset)
    out = padded(np.zeros_like(expected), offset=offset)
    on_gpu = place(out, "cuda")
    sb.matmul(*operands_on("cuda", a, b), out=on_gpu, out_dtype=out.dtype, **arguments)
    found = to_numpy(on_gpu)
    assert_same_bits(found, expected, (a.shape, a.strides, b.shape, b.strides))
    start = wanted.ctypes.data - wanted.base.ctypes.data
    assert found.base.tobytes() == wanted.base[start : start + found.base.size].tobytes()


@each_route
def test_hard_values(route, dtype):
    for kind in KINDS:
        a, b = hard_operands(kind, 13, 53, 35, dtype)
        totals = product_reference.matmul(a, b, None, product_reference.accumulator_of(dtype))
        with forced_product(route):
            assert f"route {route}:" in plan_of(padded(a), padded(b))
            assert_same_bits(unrounded(padded(a), padded(b), "cuda"), totals, kind)
            # The CPU has passed the same test, and is quick enough for many more outputs.
            a, b = hard_operands(kind, 200, 203, 264, dtype, seed=1)
            for product in (unrounded, multiply):
                assert_same_bits(product(padded(a), padded(b), "cuda"), product(a, b), kind)


def every_tile():
    for route, dtype in ROUTES:
        for number, tile in enumerate(product_tiles(route, dtype)):
            # The 16-bit types share their tiles, and take turns.
            if dtype.itemsize > 2 or dtype == FLOATS[number % 2]:
                yield pytest.param(route, dtype, tile, id=f"{route}-{dtype}-{number}")


@pytest.mark.parametrize(("route", "dtype", "tile"), list(every_tile()))
def test_each_size_around_a_tiles_edge(route, dtype, tile):
    rows, columns = tile.rows * tile.cluster_rows, tile.columns * tile.cluster_columns
    round_the_ring = (tile.stages + 1) * tile.depth
    sizes = [
        (max(rows - 1, 2), tile.depth - 1, columns - 1),
        (max(rows, 2), tile.depth, columns),
        (rows + 1, tile.depth + 1, columns + 1),
        (2 * rows + 3, round_the_ring + 17, 3 * columns + 40),
        (2, 15, 40),
    ]
    ran = 0
    for (m, k, n), orders in itertools.product(sizes, ["NT", "NN", "TN", "TT"]):
        n += 64 * (m > 32 >= n)  # or else it would be computed as its transpose
        a, b, totals = repeating(k, dtype).draw(m, n)
        a, b = map(padded, (a, b), orders)
        too_thin = (orders[0] == "T" and tile.rows < 16) or (orders[1] == "N" and tile.columns < 16)
        with forced_product(route, tile):
            if route == "wgmma" and too_thin:
                with pytest.raises(ValueError, match="forced tile cannot serve"):
                    multiply(a, b, "cuda")
                continue
            assert f"route {route}: tiles of {tile.rows} x {tile.columns} x" in plan_of(a, b)
            write_into_padding(a, b, product_reference.finish(totals, None, dtype))
            if orders == "NT":
                write_into_padding(a, b, totals)
            ran += 1
    assert ran >= len(sizes)


def test_a_tile_of_another_route_is_refused():
    x = sample((40, 64), BFLOAT16, seed=1)
    tile = product_tiles("wgmma", BFLOAT16)[0]
    with forced_product("portable", tile), pytest.raises(ValueError, match="not one of this route"):
        multiply(x, x.T, "cuda")


@each_route
def test_a_block_takes_many_tasks(route, dtype):
    """There are more tiles than run at once, in a whole band of rows and a short one."""
    a, b, totals = repeating(100, dtype, 48).draw(2500, 4104)
    bias = sample(4104, dtype, seed=2)
    with forced_product(route):
        expected = product_reference.finish(totals, bias, dtype)
        write_into_padding(padded(a), padded(b, "T"), expected, bias=place(bias, "cuda"), leaf=48)


@each_route
def test_leaves_in_one_block_and_in_many(route, dtype):
    seen = set()
    for (m, n), (k, leaf) in itertools.product(
        [(3, 40), (70, 136), (300, 520), (1100, 2056)],
        [(200, 112), (1000, 16), (1003, 80), (2100, 320)],
    ):
        a, b, totals = repeating(k, dtype, leaf).draw(m, n)
        a, b, bias = padded(a), padded(b), sample((m, n), dtype, seed=2)
        with forced_product(route):
            assert_same_bits(unrounded(a, b, "cuda", leaf=leaf), totals, (m, k, n, leaf))
            expected = product_reference.finish(totals, bias, dtype)
            assert_same_bits(multiply(a, b, "cuda", bias=bias, leaf=leaf), expected)
            plan = plan_of(a, b, leaf=leaf)
        leaves, splits = (
            int(re.search(rf"{word} (\d+)", plan)[1]) for word in ("leaves", "splits")
        )
        assert ("join_splits" in plan) == (splits > 1)
        seen.add("one block" if splits == 1 else "a leaf each" if splits == leaves else "subtrees")
    assert seen == {"one block", "a leaf each", "subtrees"}


@each_dtype
@pytest.mark.parametrize("offset", [1, 2, 4, 8])
def test_each_alignment(dtype, offset):
    for (m, k, n), orders in itertools.product([(3, 1101, 45), (301, 147, 403)], ["NT", "TN"]):
        a, b, totals = repeating(k, dtype).draw(m, n)
        a, b = padded(a, orders[0], offset), padded(b, orders[1], offset)
        assert routes("matmul", place(a, "cuda"), place(b, "cuda")) != ["wgmma"]
        bias = at_offset(sample(n, dtype, seed=2), offset)
        expected = product_reference.finish(totals, bias, dtype)
        write_into_padding(a, b, expected, offset, bias=place(bias, "cuda"))


@pytest.mark.parametrize("route", HALF_ROUTES)
@pytest.mark.parametrize(
    ("left", "right"),
    [((5,), (5,)), ((2, 1), (1, 3)), ((2, 3, 2), (2, 1, 2)), ((3, 1, 2, 2, 1), (3, 2, 1, 2, 2))],
    ids=str,
)
def test_batches(route, left, right):
    a, b = sample((*left, 72, 88), BFLOAT16), sample((*right, 136, 88), BFLOAT16, seed=1).mT
    bias = sample((*left, 1, 136), np.float32, seed=2)
    # Heads lie between the positions and their features.
    a = np.moveaxis(np.moveaxis(a, 0, -2).copy(), -2, 0)
    for leaf in (32, 96):
        with forced_product(route):
            if route == "wgmma" and len(left) > 3:
                with pytest.raises(ValueError, match="forced route wgmma cannot serve"):
                    multiply(a, b, "cuda")
                continue
            found = multiply(a, b, "cuda", bias=bias, leaf=leaf)
        assert_same_bits(found, multiply(a, b, bias=bias, leaf=leaf))


@each_dtype
@pytest.mark.parametrize("seed", range(3))
def test_random_calls_equal_the_cpus(dtype, seed):
    rng = np.random.default_rng(seed)
    for _ in range(12):
        m, k, n = (int(2 ** rng.uniform(0, 10)) for _ in range(3))
        a, b = (
            padded(
                sample(shape, dtype, seed=k), rng.choice(["N", "T"]), rng.choice([0, 0, 0, 2, 8])
            )
            for shape in [(m, k), (k, n)]
        )
        bias = [None, sample(n, dtype), sample((m, 1), dtype)][rng.integers(3)]
        arguments = {"bias": bias, "leaf": int(rng.choice([48, 256, 32768, 32768]))}
        expected = unrounded(a, b, **arguments)
        assert_same_bits(unrounded(a, b, "cuda", **arguments), expected, (m, k, n))
