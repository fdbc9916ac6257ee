"""Each element of a scan has the bits of the reduction of its prefix."""

import runpy

import formulas
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import torch
from support import (
    DTYPES,
    FLOATS,
    assert_same_bits,
    at_offset,
    place,
    sample,
    shared_file,
    to_numpy,
)

import samebits as sb
from samebits.testing import instruction_set, routes

REDUCTIONS = {
    "cumsum": "sum",
    "cumprod": "prod",
    "logcumsumexp": "logsumexp",
    "cummax": "amax",
    "cummin": "amin",
}
each_scan = pytest.mark.parametrize("name", REDUCTIONS)


def by_reference(name, x, **arguments):
    """Along the last axis."""
    op = REDUCTIONS[name]
    if op in ("sum", "prod"):
        return reference.reduce(op, x, -1, **arguments)
    return formulas.reduce(op, x, -1, **arguments)[0]


def check_prefixes(name, x, result, lengths, **arguments):
    for n in lengths:
        expected = by_reference(name, x[..., :n], **arguments)
        assert_same_bits(result[..., n - 1], expected, f"{name} of {x.dtype}, prefix {n}")


def both_routes(name, x, device, **arguments):
    """The scan of the last axis of a matrix, which both routes must agree on."""
    scan, rows, columns = getattr(sb, name), place(x, device), place(x.T.copy(), device)
    (by_rows,), (by_columns,) = (
        routes(name, y, axis, **arguments) for y, axis in [(rows, 1), (columns, 0)]
    )
    if device == "cpu":
        assert (by_rows, by_columns) == ("cpu_scan_rows", "cpu_scan_columns")
    else:
        assert by_rows in ("scan_rows", "scan_short_rows") and by_columns == "scan_columns"
    result = to_numpy(scan(rows, 1, **arguments))
    assert_same_bits(scan(columns, 0, **arguments).T, result, name)
    return result


@each_scan
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_on_every_instruction_set(name, dtype, device):
    x = sample((17 if device == "cpu" else 24, 3104), dtype, REDUCTIONS[name])
    if dtype.kind == "c" and name not in ("cumsum", "cumprod"):
        with pytest.raises(sb.DTypeError, match="complex"):
            getattr(sb, name)(x, 1)
        return
    result = both_routes(name, x, device)
    check_prefixes(name, x[:2], result[:2], [1, 2, 3, 7, 23, 100, 1023, 1024, 1025, 2049, 3104])
    for target in sb.info()["instruction_sets"][1:] if device == "cpu" else []:
        with instruction_set(target):
            assert_same_bits(both_routes(name, x, device), result, target)


@each_scan
def test_every_prefix_equals_the_librarys_reduction(name):
    x = sample(12_000, op=REDUCTIONS[name])
    reduce = getattr(sb, REDUCTIONS[name])
    assert_same_bits(getattr(sb, name)(x), np.stack([reduce(x[: i + 1]) for i in range(len(x))]))


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_cumsum_equals_the_oracle(dtype, device):
    oracle = runpy.run_path(str(shared_file("order/oracle.py")))["cumsum"]
    x = sample((16, 70_001), dtype)
    assert_same_bits(both_routes("cumsum", x, device), oracle(x))


def test_the_cumsum_of_non_negative_inputs_never_falls():
    assert (np.diff(sb.cumsum(abs(sample(1 << 20)) ** 3)) >= 0).all()


@each_scan
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values(name, dtype, device):
    rng = np.random.default_rng(0)
    values = [-0.0, 0.0, -np.inf, np.inf, -np.nan, 6e-8, -1e-40, 3.0]
    x = rng.choice(values, (40, 30), p=[0.5, 0.2, 0.04, 0.02, 0.01, 0.1, 0.1, 0.03]).astype(dtype)
    x[0], x[1] = -0.0, -np.inf
    check_prefixes(name, x, both_routes(name, x, device), range(1, 31))


@pytest.mark.parametrize(
    ("name", "stored", "dtype"),
    [
        ("cumsum", "f2", "f4"),
        ("cumsum", "f8", "f2"),
        ("cumsum", "f4", "i2"),
        ("cumsum", "i8", "f4"),
        ("cumsum", "f4", "c16"),
        ("cumprod", "i4", "?"),
        ("logcumsumexp", "f4", "f8"),
    ],
)
def test_dtype_converts_each_input(name, stored, dtype, device):
    x = sample((16, 1100), stored)
    check_prefixes(name, x, both_routes(name, x, device, dtype=dtype), [1, 77, 1100], dtype=dtype)


@pytest.mark.parametrize(
    "shape", [(5, 3), (3, 1, 40), (2, 130, 17), (1100, 2), (33, 1030)], ids=str
)
@pytest.mark.parametrize("dtype", ["f2", "f4", "c16"])
def test_layouts_and_axes(shape, dtype, device):
    x = sample(shape, dtype)
    views = [
        np.asfortranarray,
        lambda a: np.flip(np.flip(a).copy()),
        lambda a: a.repeat(2, -1)[..., ::2],
        lambda a: at_offset(a, 1, 3),
    ]
    for axis in range(-1, len(shape) - 1):
        expected, moved = sb.cumsum(x, dim=axis), np.moveaxis(x, axis, -1)
        check_prefixes("cumsum", moved, np.moveaxis(expected, axis, -1), [1, shape[axis]])
        for view in views:
            own = place(view(x.copy()), device)
            assert_same_bits(sb.cumsum(own, axis), expected)
            assert_same_bits(
                sb.cumsum(place(x, device), axis, out=place(view(np.zeros_like(x)), device)),
                expected,
            )
            assert sb.cumsum(own, axis, out=own) is own
            assert_same_bits(own, expected)
        repeated = np.broadcast_to(x[:1], shape)
        assert_same_bits(sb.cumsum(place(repeated, device), axis), sb.cumsum(repeated.copy(), axis))
    assert_same_bits(sb.cumsum(place(np.asfortranarray(x), device)), sb.cumsum(x.ravel(), 0))


@each_scan
def test_empty_arrays_and_scalars(name, device):
    scan = getattr(sb, name)
    for shape in [(0,), (3, 0), (0, 3)]:
        assert scan(place(np.ones(shape), device), -1).shape == shape
    assert scan(place(np.array(2.5), device), 0).tolist() == 2.5
    assert scan(2.5).tolist() == [2.5]


def test_threads_change_nothing():
    x = sample((3, 300, 401))
    expected = [sb.cumsum(x, axis) for axis in range(3)]
    try:
        for threads in (1, 3, 8):
            sb.set_num_threads(threads)
            for axis in range(3):
                assert_same_bits(sb.cumsum(x, axis), expected[axis])
    finally:
        sb.set_num_threads(0)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy, jnp.asarray])
def test_integer_results_follow_the_arrays_library(convert):
    for dtype in ("?", "u1", "i4"):
        x = convert(sample(9, dtype) % 2 if dtype != "?" else sample(9, dtype))
        result, expected = sb.cumsum(x, 0), x.sum()
        assert (type(result), result.dtype, result[-1]) == (type(x), expected.dtype, expected)
        assert sb.cummax(x, 0).dtype == x.dtype


def test_bad_input_leaves_out_untouched():
    x, out = sample((3, 4)), np.full((3, 4), 7, np.float32)
    huge = np.broadcast_to(np.float32(1), (2**25, 2**25))
    for call, error, cause in [
        (lambda: sb.cumsum(x, 2, out=out), IndexError, "axis 2"),
        (lambda: sb.cumsum(x, (0, 1), out=out), TypeError, "axis must be an integer"),
        (lambda: sb.cumsum(x, 0, dim=0, out=out), TypeError, "both axis and dim"),
        (lambda: sb.cumsum(x, out=out), ValueError, "out has the shape"),
        (lambda: sb.cumsum(x, 0, dtype="f8", out=out), TypeError, "out has the dtype"),
        (lambda: sb.cumsum(out[::-1], 0, out=out), ValueError, "out overlaps"),
        (lambda: sb.cumsum(x.astype("c8"), 0, dtype="f4", out=out), TypeError, "imaginary"),
        (lambda: sb.cumsum(huge, 0), ValueError, r"limit of 2\^48"),
        (lambda: sb.cumsum(None), TypeError, "not NoneType"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert (out == 7).all()
