"""Every operation, type and layout against the reference, on the planner's own routes."""

import itertools

import numpy as np
import pytest
import reference
from support import (
    COMPLEX,
    DTYPES,
    FLOATS,
    OPS,
    assert_same_bits,
    at_offset,
    check,
    place,
    run,
    sample,
)

import samebits as sb


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("op", OPS)
def test_each_operation_and_type_over_every_set_of_axes(op, dtype, device):
    for shape in [(37, 11, 53), (6, 48, 64), (2, 700, 3)]:
        x = sample(shape, dtype, op)
        for count in range(4):
            for axes in itertools.combinations(range(3), count):
                check(op, x, axes, device)


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX, ids=str)
@pytest.mark.parametrize("op", OPS)
def test_inner_tree(op, dtype, device):
    for length in (24_576, 24_577, 32_768, 100_003):
        x = sample((3, length), dtype, op)
        check(op, x, 1, device, order="inner_tree")
    check(op, x.T.copy(), 0, device, order="inner_tree")
    check(op, sample((40_000, 16), dtype, op), 0, device, order="inner_tree")
    check(op, sample((1000, 3, 49), dtype, op), (0, 2), device, order="inner_tree")


@pytest.mark.parametrize("order", ["tree", "inner_tree"])
def test_one_long_row_of_prime_length(order, device):
    check("sum", sample(20_000_003), None, device, order=order)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float64"])
def test_lengths_round_every_power_of_two(dtype, device):
    # The planner switches at powers of two, and at none else, in length and in width.
    for length in sorted(
        {2**k + d for k in range(19) for d in (-1, 0, 1)} | {2**k + 8 for k in range(19)}
    ):
        check("sum", sample((5, length), dtype), 1, device)
        if length < 20_000:
            check("sum", sample((length, 24), dtype), 0, device)
            check("sum", sample((length, 3), dtype), 0, device)
            check("sum", sample((67, length), dtype), 0, device)


@pytest.mark.parametrize("length", [3, 130, 4096, 4097, 151_936])
def test_a_row_alone_equals_the_row_in_any_batch(length, device):
    x = sample((2_000_000 // length + 2, length))
    for row in (0, 1):
        alone = run("sum", x[row], None, device)
        for batch in (2, 7, len(x)):
            assert_same_bits(run("sum", x[:batch], 1, device)[row, ...], alone)


def layouts(x):
    """Views with the values of `x`."""
    for order in itertools.permutations(range(x.ndim)):
        yield x.transpose(order).copy().transpose(np.argsort(order))
    for axis in range(x.ndim):
        yield np.flip(np.flip(x, axis).copy(), axis)
        yield np.repeat(x, 2, axis)[(slice(None),) * axis + (slice(None, None, 2),)]
    yield at_offset(x, x.itemsize)
    yield at_offset(x, 0, 16)
    yield at_offset(x, 0, x.itemsize)
    yield at_offset(x, 1, 3)
    frozen = x.copy()
    frozen.flags.writeable = False
    yield frozen


@pytest.mark.parametrize("dtype", ["int8", "int32", "float16", "float32", "float64", "complex64"])
@pytest.mark.parametrize("axis", [None, 0, 1, -1, (2, 0), (1, 2)], ids=str)
def test_layout_does_not_change_the_bits(dtype, axis, device):
    x = sample((9, 40, 72), dtype)
    expected = reference.reduce("sum", x, axis)
    for view in layouts(x):
        assert_same_bits(run("sum", view, axis, device), expected, view.strides)


@pytest.mark.parametrize("axis", [None, 0, 1, 2, (0, 2)], ids=str)
def test_broadcast_and_overlapping_views(axis, device):
    for base in [(1, 50, 1), (21, 1, 64), (1, 1, 1)]:
        check("mean", np.broadcast_to(sample(base), (21, 50, 64)), axis, device)
    windows = np.lib.stride_tricks.sliding_window_view(sample((7, 90)), 33, axis=1)
    check("sum", windows, axis, device)


def test_sixteen_axes_that_do_not_merge(device):
    x = sample((2,) * 14 + (3, 3)).T
    for axes in (None, tuple(range(0, 16, 2)), 5, ()):
        check("sum", x, axes, device)
    check("sum", sample((2,) * 20), tuple(range(1, 20, 2)), device)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", ["int32", "float16", "float32", "complex128"])
def test_empty_and_zero_dimensional_arrays(op, dtype, device):
    for shape in [(0,), (0, 5), (5, 0), (0, 0), (3, 0, 40)]:
        for axis in (None, 0, -1):
            check(op, sample(shape, dtype), axis, device, keepdims=axis == 0)
    check(op, sample((), dtype), None, device)
    check(op, sample((1, 1), dtype), 1, device)


@pytest.mark.parametrize("stored", DTYPES, ids=str)
def test_dtype_converts_each_input_first(stored, device):
    for requested, op in itertools.product(DTYPES, ["sum", "prod", "nanmean"]):
        integral = reference.is_integral(requested)
        if (stored.kind == "c" and requested.kind != "c") or (integral and op == "nanmean"):
            continue
        x = sample((19, 48), stored, op)
        for axis in (0, 1):
            check(op, x, axis, device, dtype=requested)


@pytest.mark.parametrize("dtype", ["int16", "bfloat16", "float32", "complex64"])
def test_out_of_any_layout_is_written_and_its_gaps_are_not(dtype, device):
    x = sample((6, 50, 48), dtype)
    for axis in range(3):
        expected = reference.reduce("sum", x, axis)
        for blank in layouts(np.zeros_like(expected)):
            if blank.flags.writeable:
                out = place(blank, device)
                assert sb.sum(place(x, device), axis, out=out) is out
                assert_same_bits(out, expected, blank.strides)
    table = place(np.ones((6, 48, 2), expected.dtype), device)
    sb.sum(place(x, device), 1, out=table[..., 0])
    assert_same_bits(table[..., 1], np.ones((6, 48), expected.dtype))


@pytest.mark.parametrize("seed", range(20))
def test_random_cases(seed, device):
    rng = np.random.default_rng(seed)
    for case in range(25):
        op, dtype = rng.choice(OPS), DTYPES[rng.integers(len(DTYPES))]
        rank = rng.integers(1, 6)
        shape = np.maximum(1, 2 ** (rng.dirichlet(np.ones(rank)) * rng.uniform(0, 17))).astype(int)
        x = at_offset(sample(tuple(shape), dtype, op, case), rng.choice([0, 0, 8, dtype.itemsize]))
        x = x[tuple(slice(None, None, rng.choice([1, 1, 1, 1, 2, -1])) for _ in shape)]
        if rng.random() < 0.4:
            x = x.transpose(rng.permutation(rank))
        axes = tuple(int(a) - rank * int(rng.integers(2)) for a in rng.permutation(rank))
        order = rng.choice(["tree", "inner_tree"])
        keepdims = bool(rng.integers(2))
        check(op, x, axes[: rng.integers(1, rank + 1)], device, order=order, keepdims=keepdims)
