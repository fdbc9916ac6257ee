"""The GPU's plans for transposed, sliced and broadcast inputs."""

import re

import formulas
import numpy as np
import pytest
import reference
import test_family
from support import assert_same_bits, at_offset, check, place, sample

import samebits as sb
from samebits.testing import forced, routes

pytestmark = pytest.mark.gpu


def tile_inputs(dtype, op):
    """(how the lanes lie, input, axes)"""

    def of(*shape):
        return sample(shape, dtype, op)

    return [
        ("in order", of(7, 9001)[:, 1:], None),
        ("in order", of(40, 5, 6, 57), (1, 3)),
        ("in order", of(60_001)[::-2], 0),
        ("over lines", of(300, 41, 2).transpose(0, 2, 1), (0, 1, 2)),
        ("in order", of(90, 301, 2).transpose(0, 2, 1), (0, 1, 2)),
        ("over lines", of(2, 5, 6001).transpose(0, 2, 1), (1, 2)),
        ("down lines", of(63, 3, 701).transpose(2, 1, 0), (0, 2)),
        ("across teams", of(1531, 67).T, None),
        ("across teams", of(3, 9001, 3).transpose(0, 2, 1)[:, :, ::-1], (1, 2)),
        ("across teams", of(11, 5, 99, 70).transpose(3, 0, 1, 2), (0, 1, 3)),
        ("across teams", of(300, 103, 2), (0, 2)),
    ]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_tiles_in_each_arrangement_of_lanes(op, dtype):
    for lanes, x, axes in tile_inputs(dtype, op):
        with forced("tiles"):
            plan = sb.explain(op, place(x, "cuda"), axes)
            assert lanes in plan or dtype in ("float64", "complex128"), plan
            check(op, x, axes, "cuda")
            check(op, x, axes, "cuda", order="inner_tree")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "op", ["max_with_index", "aminmax", "var_mean", "vector_norm", "logsumexp"]
)
def test_other_operations_on_tiles_and_repeats(op, dtype):
    with forced("tiles"):
        for _, x, axes in tile_inputs(dtype, op):
            test_family.check(op, x, axes, "cuda")
    with forced("few_inputs"):
        test_family.check(op, np.broadcast_to(sample((700, 1), dtype), (700, 37)), 1, "cuda")


def panel_inputs(dtype, op):
    """(a block's matrices, rows and columns, input, axes)"""

    def of(*shape, offset=0):
        return at_offset(sample(shape, dtype, op), offset).swapaxes(-1, -2)

    return [
        ("175 x 13 x 5", of(349, 13, 5, offset=2), None),
        ("1667 x 3 x 2", of(2, 5000, 3, 2), (1, 2, 3)),
        ("1 x 45 x 301", of(3, 45, 602, offset=6), None),
        ("1 x 448 x 23", of(2, 1767, 23, offset=14), None),
        ("1 x 160 x 84", of(611, 335, offset=4), None),
        ("1 x 160 x 84", of(2, 3, 612, 400)[::-1, :, 65:], (1, 2, 3)),
        ("1 x 7 x 3", of(9, 4, 7, 50)[:, :, :3], (0, 2, 3)),
    ]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("op", ["sum", "nansum", "prod"])
def test_panels_of_each_kind(op, dtype):
    for panel, x, axes in panel_inputs(dtype, op):
        with forced("panels"):
            assert f"panels of {panel}" in sb.explain(op, place(x, "cuda"), axes)
            check(op, x, axes, "cuda")
            check(op, x, axes, "cuda", order="inner_tree")


@pytest.mark.parametrize("op", ["vector_norm", "logsumexp"])
def test_other_operations_on_panels(op):
    with forced("panels"):
        for _, x, axes in panel_inputs("float16", op):
            test_family.check(op, x, axes, "cuda")


def test_random_panels():
    rng = np.random.default_rng(0)
    for _ in range(150):
        sides = np.exp2(rng.dirichlet([1, 1, 0.5]) * rng.uniform(4, 16)).astype(int)
        x = sample((2, sides[2], sides[0] + 5, sides[1] + 6), "bfloat16")
        x = at_offset(x, 2 * rng.integers(8))[..., rng.integers(2) :].swapaxes(2, 3)
        with forced("panels"):
            check("sum", x, (1, 2, 3), "cuda", dtype=np.float32)


@pytest.mark.parametrize("op", ["sum", "mean", "var_mean", "max_with_index"])
@pytest.mark.parametrize(
    ("length", "lines", "line"), [(2, 257, 263), (3, 300, 222), (12, 600, 120)]
)
def test_a_short_reduction_whose_output_is_transposed(op, length, lines, line):
    x = sample((length, line, lines), "float32").swapaxes(1, 2)
    assert routes(op, place(x, "cuda"), 0) == ["few_inputs"]
    (check if op in ("sum", "mean") else test_family.check)(op, x, 0, "cuda")


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("line", [9, 35, 45])
def test_wide_elements_whose_transposed_output_ends_inside_sectors(dtype, line):
    x = sample((2, line, 9001), dtype).swapaxes(1, 2)
    assert routes("sum", place(x, "cuda"), 0) == ["few_inputs"]
    check("sum", x, 0, "cuda")


@pytest.mark.parametrize("op", ["sum", "nansum", "aminmax"])
def test_outputs_whose_layout_cuts_the_lines_are_folded_in_the_memorys_order(op):
    x = sample((37, 3000, 8, 3), "float32", op).swapaxes(2, 3)
    assert routes(op, place(x, "cuda"), 0) == ["columns", "spread"]
    (test_family.check if op == "aminmax" else check)(op, x, 0, "cuda")


@pytest.mark.parametrize("op", ["sum", "prod", "var_mean"])
@pytest.mark.parametrize(
    ("copies", "period", "outputs"),
    [(1031, 2049, 1), (150_016, 4, 4), (701, 90, 37), (9, 2**18, 1)],
)
def test_subtrees_that_repeat_are_folded_once(op, copies, period, outputs):
    x = np.broadcast_to(sample((period, outputs), "float64", op), (copies, period, outputs))
    first, second = re.findall(r"parts (\d+) of (\d+)", sb.explain(op, place(x, "cuda"), (0, 1)))[
        :2
    ]
    assert first[1] == "64" and 2 * int(first[0]) < int(second[0]) * int(second[1])
    (test_family.check if op == "var_mean" else check)(op, x, (0, 1), "cuda")


@pytest.mark.parametrize("op", ["sum", "nanmean", "prod"])
@pytest.mark.parametrize("count", [13, 64, 1000, 100_003])
def test_one_input_repeated(op, count):
    x = np.broadcast_to(sample((3, 1, 5), "float32", op), (3, count, 5))
    assert routes(op, place(x, "cuda"), 1) == ["few_inputs"]
    check(op, x, 1, "cuda")
    check(op, x, 1, "cuda", order="inner_tree")


@pytest.mark.parametrize(("length", "rows"), [(14, 9001), (300, 500), (100_000, 3), (9_000_016, 1)])
def test_outputs_along_a_broadcast_axis_are_folded_once(length, rows):
    distinct = sample((rows, 1, length))
    x = place(np.broadcast_to(distinct, (rows, 19, length)), "cuda")
    assert routes("sum", x, 2)[-1] == "spread"

    def assert_repeated(actual, once):
        assert_same_bits(actual, np.broadcast_to(once, (rows, 19)))

    for order in ("tree", "inner_tree"):
        assert_repeated(
            sb.sum(x, 2, order=order), reference.reduce("sum", distinct, 2, order=order)
        )
    for op in ("var_mean", "max_with_index"):
        for actual, once in zip(
            getattr(sb, op)(x, 2), formulas.reduce(op, distinct, 2), strict=True
        ):
            assert_repeated(actual, once)
