"""Every GPU route, forced, in many block shapes, and the planner's own choices."""

import itertools

import numpy as np
import pytest
import reference
from support import DTYPES, OPS, assert_same_bits, at_offset, check, place, sample

import samebits as sb
from samebits.testing import forced, routes

pytestmark = pytest.mark.gpu

ROW_BLOCKS = [(1, 32, 1), (2, 64, 1), (4, 8, 1), (8, 32, 1), (16, 2, 1), (32, 3, 1), (32, 1, 32)]
ROW_BLOCKS += [(64, 2, 2), (256, 1, 4), (512, 1, 1)]
COLUMN_BLOCKS = [(1, 1, 1), (3, 128, 1), (32, 1, 16), (33, 8, 4), (8, 64, 2), (256, 1, 2)]

# A route's block shapes, and inputs for it as (shape, axes, elements off a 16-byte boundary).
ROWS = [((5, 4112), 1, 0), ((70, 16), 1, 0), ((9, 3, 80), (0, 2), 0), ((2, 70_000), 1, 0)]
ODD_ROWS = [((5, 4097), 1, 0), ((70, 3), 1, 1), ((9, 3, 80), 2, 3), ((2, 70_001), 1, 1)]
COLUMNS = [((1031, 48), 0, 0), ((3, 5, 1040), 1, 0), ((9, 7, 16), (0, 1), 0), ((30_001, 16), 0, 0)]
ODD_COLUMNS = [((1031, 49), 0, 0), ((3, 5, 1030), 1, 1), ((11, 70, 3), 1, 3), ((30_001, 9), 0, 1)]
ROUTES = {
    "rows": (ROW_BLOCKS, ROWS),
    "misaligned_rows": (ROW_BLOCKS, ODD_ROWS),
    "general_rows": (ROW_BLOCKS, [*ODD_ROWS, ((50, 4, 49), (0, 2), 0), ((300, 7), 0, 0)]),
    "columns": (COLUMN_BLOCKS, COLUMNS),
    "word_columns": (
        COLUMN_BLOCKS,
        [((1031, 44), 0, 4), ((3, 5, 1036), 1, 0), ((30_001, 4), 0, 0)],
    ),
    "misaligned_columns": (COLUMN_BLOCKS, ODD_COLUMNS),
    "general_columns": (COLUMN_BLOCKS, [*ODD_COLUMNS, ((50, 4, 49), (0, 2), 0)]),
    "tiles": ([], [*ODD_ROWS, ((50, 4, 49), (0, 2), 0), ((30_001, 9), 0, 1)]),
    "few_inputs": (
        [],
        [((1031, 3), 1, 1), ((4, 700), 0, 0), ((2, 333, 3), (0, 2), 0), ((11, 50), 0, 0)],
    ),
    "slabs": (
        [(3, 1, 1), (3, 4, 1), (3, 64, 1)],
        [((30_001, 3), 0, 1), ((4, 700, 3), 1, 0), ((1000, 3), 1, 0)],
    ),
}
SHAPED_ROUTES = [route for route, (blocks, _) in ROUTES.items() if blocks]


def orders_for(x, axes):
    length = np.prod([x.shape[a] for a in np.atleast_1d(axes)])
    return ["tree", "inner_tree"] if length > 24_576 else ["tree"]


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("route", SHAPED_ROUTES)
def test_every_block_shape_gives_the_same_bits(route, dtype):
    blocks, inputs = ROUTES[route]
    dtype = dtype if has_kernel(route, np.dtype(dtype)) else "float16"
    for shape, axes, offset in inputs:
        x = at_offset(sample(shape, dtype), offset * np.dtype(dtype).itemsize)
        on_gpu = place(x, "cuda")
        for order in orders_for(x, axes):
            expected = reference.reduce("sum", x, axes, dtype=np.float32, order=order)
            for block in blocks:
                with forced(route, block):
                    assert routes("sum", on_gpu, axes, order=order)[0] == route
                    actual = sb.sum(on_gpu, axes, dtype=np.float32, order=order)
                assert_same_bits(actual, expected, (shape, block, order))


@pytest.mark.parametrize(
    ("route", "shape", "axis", "block"),
    [
        ("rows", (7, 1400), 1, (96, 2, 1)),
        ("misaligned_rows", (7, 4097), 1, (160, 3, 2)),
        ("columns", (300, 40), 0, (10, 11, 4)),
        ("slabs", (1000, 70), 1, (16, 3, 4)),
        ("slabs", (333, 45, 5), 1, (35, 2, 2)),
        ("slabs", (5001, 3), 1, (256, 1, 8)),
    ],
)
def test_one_pass_needs_no_power_of_two_of_threads(route, shape, axis, block):
    x = sample(shape)
    with forced(route, block):
        assert routes("sum", place(x, "cuda"), axis) == [route]
        check("sum", x, axis, "cuda")


def has_kernel(route, dtype):
    """Wide elements load well one by one, so some routes leave them to the general ones."""
    limits = {"word_columns": 4, "misaligned_rows": 8, "misaligned_columns": 16, "slabs": 16}
    return dtype.itemsize < limits.get(route, 32)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("route", ROUTES)
def test_every_kernel(route, dtype):
    for op, (shape, axes, offset) in itertools.product(OPS, ROUTES[route][1]):
        x = at_offset(sample(shape, dtype, op), offset * dtype.itemsize)
        with forced(route):
            if has_kernel(route, dtype):
                assert routes(op, place(x, "cuda"), axes)[0] == route
                check(op, x, axes, "cuda", order=orders_for(x, axes)[-1])
            else:
                with pytest.raises(ValueError, match="cannot serve"):
                    routes(op, place(x, "cuda"), axes)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("route", ["misaligned_rows", "misaligned_columns", "slabs"])
def test_every_misalignment(route, dtype):
    itemsize = np.dtype(dtype).itemsize
    for offset, shape in itertools.product(range(0, 16, itemsize), [(2, 2), (37, 29)]):
        with forced(route):
            x = at_offset(sample(shape, dtype), offset)
            check("sum", x, 0 if "columns" in route else 1, "cuda")


@pytest.mark.parametrize(
    ("shape", "axis", "order", "expected"),
    [
        ((64, 1024), 1, "tree", ["rows"]),
        ((64, 4097), 1, "tree", ["misaligned_rows"]),
        ((1024, 1024), None, "tree", ["rows", "combine"]),
        ((64, 1024), 0, "tree", ["columns"]),
        ((100_000, 64), 0, "tree", ["columns", "combine"]),
        ((100_000, 3), 1, "tree", ["slabs"]),
        ((100_000, 3), 0, "tree", ["slabs", "combine"]),
        ((50, 8, 49), (0, 2), "tree", ["general_rows"]),
        ((100, 8, 49), (0, 2), "tree", ["general_rows", "combine"]),
        ((2000, 8, 49), (0, 2), "tree", ["tiles", "combine"]),
        ((32, 2**20), 1, "inner_tree", ["rows", "chain"]),
        ((300, 2**15), 1, "inner_tree", ["rows", "chain"]),
    ],
)
def test_the_planner_chooses_the_route_made_for_the_shape(shape, axis, order, expected):
    x = sample(shape)
    assert routes("sum", place(x, "cuda"), axis, order=order) == expected
    check("sum", x, axis, "cuda", order=order)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
@pytest.mark.parametrize(("op", "shape"), [("sum", (1, 9_000_016)), ("prod", (2, 4_500_001))])
def test_a_long_chain_follows_the_read(op, shape, dtype):
    x = sample(shape, dtype, op)
    assert routes(op, place(x, "cuda"), 1, order="inner_tree")[0] == "mark_pending"
    check(op, x, 1, "cuda", order="inner_tree")
    x.view(np.uint8)[0, : 2**16] = 0xFF  # the NaN that marks a state as still to come
    check(op, x, 1, "cuda", order="inner_tree")


@pytest.mark.parametrize("dtype", ["bfloat16", "float32", "complex128"])
@pytest.mark.parametrize("op", ["sum", "nanmean", "prod"])
def test_a_transposed_order_is_read_as_columns_of_subtrees(op, dtype):
    matrix = sample((1536, 41), dtype, op).T
    channels_last = sample((5, 16, 48, 24), dtype, op).transpose(0, 3, 1, 2)
    cases = [(matrix, None), (matrix[:, 511::-1], None), (sample((64, 3000), dtype, op).T, None)]
    for x, axes in [*cases, (channels_last, None), (channels_last[::-1], (1, 2, 3))]:
        plan = routes(op, place(x, "cuda"), axes)
        assert plan[0].endswith(("columns", "slabs")) or (op, dtype) == ("nanmean", "bfloat16")
        check(op, x, axes, "cuda")


def test_a_choice_that_cannot_serve_is_refused():
    x = place(sample((8, 4097)), "cuda")
    with forced("rows"), pytest.raises(ValueError, match="rows cannot serve"):
        sb.sum(x, 1)
    with forced("misaligned_rows", (96, 1, 1)), pytest.raises(ValueError, match="does not fit"):
        sb.sum(x, 1)
