"""The GPU's plans for transposed, sliced and broadcast inputs."""

import formulas
import numpy as np
import pytest
import reference
import test_family
from support import assert_same_bits, check, place, sample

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


@pytest.mark.parametrize("op", ["sum", "nanmean", "prod"])
@pytest.mark.parametrize("count", [13, 64, 1000, 100_003])
def test_one_input_repeated(op, count):
    x = np.broadcast_to(sample((3, 1, 5), "float32", op), (3, count, 5))
    assert routes(op, place(x, "cuda"), 1) == ["few_inputs"]
    check(op, x, 1, "cuda")
    check(op, x, 1, "cuda", order="inner_tree")


@pytest.mark.parametrize(("length", "rows"), [(300, 500), (100_000, 3), (9_000_016, 1)])
def test_outputs_along_a_broadcast_axis_are_folded_once(length, rows):
    distinct = sample((rows, 1, length))
    x = place(np.broadcast_to(distinct, (rows, 19, length)), "cuda")
    assert "parts 1 of 8\nscratch" in sb.explain("sum", x, 2)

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
