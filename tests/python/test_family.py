"""Extrema, counts, bitwise operations, moments, norms and logsumexp."""

import itertools

import formulas
import numpy as np
import pytest
import torch
from support import DTYPES, FLOATS, assert_same_bits, at_offset, place, sample, to_numpy
from test_routes import ROUTES, SHAPED_ROUTES, has_kernel

import samebits as sb
from samebits.testing import forced, routes

RANKS = ["amax", "amin", "aminmax", "argmax", "argmin", "max_with_index", "min_with_index"]
COUNTS = ["any", "all", "count_nonzero"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor"]
MOMENTS = ["var", "std", "var_mean", "std_mean"]
ORDERS = [0, 1, 2, np.inf, -np.inf, 3, 0.5, -1.5, 0.005]
CALLS = [(op, {}) for op in [*RANKS, *COUNTS, *BITWISE, "var", "std_mean", "logsumexp"]]
CALLS += [("std", {"correction": 1}), ("var_mean", {"correction": 2.5})]
CALLS += [("vector_norm", {"ord": order}) for order in ORDERS]
INF, NAN = np.inf, np.nan


def takes(op, dtype):
    if op in BITWISE:
        return dtype.kind in "biu"
    if op in MOMENTS or op == "vector_norm":
        return dtype.kind not in "biu"
    return op in COUNTS or dtype.kind != "c"


def serves(route, op, dtype):
    """Whether the route must take its inputs of ROUTES. Otherwise it must refuse them."""
    converts = op == "logsumexp" and dtype not in FLOATS
    return route.startswith("general") or (has_kernel(route, dtype) and not converts)


def data_for(op, shape, dtype):
    """With ties for the positions, and for the logic few enough exceptions to show."""
    x = sample(shape, dtype)
    rare = np.random.default_rng(1).random(shape) < 1.5 / max(shape)
    if op in ("any", "bitwise_or"):
        return np.where(rare, x, np.zeros_like(x))
    if op == "bitwise_and":
        return np.where(rare, x, ~np.zeros_like(x))
    if op in COUNTS:
        return np.where(rare, np.zeros_like(x), np.where(x == 0, np.ones_like(x), x))
    return np.where(rare, x.max() if "max" in op else x.min(), x) if op in RANKS[3:] else x


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def check(op, x, axis, device, expected=None, **arguments):
    expected = expected or formulas.reduce(op, x, axis, **arguments)
    actual = as_list(getattr(sb, op)(place(x, device), axis, **arguments))
    for got, wanted in zip(actual, expected, strict=True):
        assert_same_bits(
            got, wanted, f"{op} of {x.dtype} {x.shape} {x.strides}, {axis}, {arguments}"
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_operation_and_type(dtype, device):
    for (op, arguments), (shape, axis) in itertools.product(
        CALLS, [((5, 1031), 1), ((300, 40), 0), ((7, 9, 11), (0, 2))]
    ):
        if takes(op, dtype):
            check(op, data_for(op, shape, dtype), axis, device, **arguments)
        else:
            with pytest.raises(TypeError, match=f"{op} .* {dtype}"):
                getattr(sb, op)(place(sample(shape, dtype), device), axis, **arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("route", ROUTES)
def test_every_kernel(route, dtype):
    """The CPU's bits are the reference's above, and cost less at these sizes."""
    for (op, arguments), (shape, axes, offset) in itertools.product(CALLS, ROUTES[route][1]):
        if not takes(op, dtype):
            continue
        x = at_offset(data_for(op, shape, dtype), offset * dtype.itemsize)
        if serves(route, op, dtype):
            expected = as_list(getattr(sb, op)(x, axes, **arguments))
            with forced(route):
                assert routes(op, place(x, "cuda"), axes, **arguments)[0] == route
                check(op, x, axes, "cuda", expected, **arguments)
        else:
            with forced(route), pytest.raises(ValueError, match=f"route {route} cannot serve"):
                getattr(sb, op)(place(x, "cuda"), axes, **arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("op", ["max_with_index", "var_mean", "logsumexp"])
@pytest.mark.parametrize("route", SHAPED_ROUTES)
def test_every_block_shape_gives_the_same_bits(route, op):
    blocks, inputs = ROUTES[route]
    dtype = np.dtype("float16" if route == "word_columns" else "float32")
    for shape, axes, offset in inputs:
        x = at_offset(data_for(op, shape, dtype), offset * dtype.itemsize)
        expected = formulas.reduce(op, x, axes)
        for block in blocks:
            # Wide states leave shared memory for fewer steps.
            with forced(route, (*block[:2], min(block[2], 2))):
                check(op, x, axes, "cuda", expected)


@pytest.mark.parametrize("op", [*RANKS, "all", "std_mean", "vector_norm", "logsumexp"])
def test_layouts(op, device):
    x = data_for(op, (6, 32, 48), "float32")
    views = [np.asfortranarray(x), x[::-1, :, ::-1].copy()[::-1, :, ::-1], at_offset(x, 1, 3)]
    for axis in (None, 1, (1, 2), ()):
        expected = formulas.reduce(op, x, axis, keepdims=True)
        for view in views:
            check(op, view, axis, device, expected, keepdims=True)
    check(op, np.broadcast_to(x[:, :1], x.shape), (0, 1), device)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values_in_every_place(dtype, device):
    top = float(np.finfo(dtype).max) if dtype != FLOATS[1] else 3e38
    tiny = float(np.finfo(dtype).smallest_subnormal) if dtype != FLOATS[1] else 1e-40
    x = np.array(
        list(itertools.product([0.0, -0.0, 1.5, tiny, top, -top, INF, -INF, NAN], repeat=3))
    ).astype(dtype)
    for op, arguments in CALLS:
        if op not in BITWISE:
            check(op, x, 1, device, **arguments)


def test_inputs_that_other_libraries_have_got_wrong(device):
    for op, values, dtype, arguments, expected in [
        ("argmin", [INF] * 10, "f4", {}, 0),
        ("amin", [INF] * 10, "f4", {}, INF),
        ("argmax", [NAN, INF], "f4", {}, 0),
        ("argmax", [-0.0, 0.0], "f4", {}, 0),
        ("amax", [16_777_217, 16_777_216], "i4", {}, 16_777_217),
        ("argmax", [-(2**63)] * 3, "i8", {}, 0),
        ("var", [2281.5, 2281.25], "f4", {"correction": 1}, 0.03125),
        ("var", [0.1] * 1001, "f8", {}, 0),
        ("var", [3], "f4", {"correction": 1}, NAN),
        ("var", [], "f4", {}, NAN),
        ("std", [9e19, 11e19], "f4", {}, pytest.approx(1e19)),
        ("std", [-1e308, 1e308], "f8", {}, 1e308),
        ("std", [0, 2e-300], "f8", {}, 1e-300),
        ("vector_norm", [1e20, 1, 1], "f4", {}, np.float32(1e20)),
        ("vector_norm", [3e200, 4e200j], "c16", {}, pytest.approx(5e200)),
        ("vector_norm", [1e30] * 8, "f4", {"ord": 3}, np.float32(2e30)),
        ("vector_norm", [1e-300] * 2048, "f8", {"ord": 0.01}, pytest.approx(1.3582985e31)),
        ("vector_norm", [], "f4", {"ord": 3}, 0),
        ("logsumexp", [-INF, -INF], "f4", {}, -INF),
        ("logsumexp", [], "f4", {}, -INF),
        ("logsumexp", [1e-3, -1e9, -INF], "f4", {}, np.float32(1e-3)),
        ("logsumexp", [INF, INF, 0], "f4", {}, INF),
        ("all", [], "f4", {}, True),
        ("any", [NAN], "f2", {}, True),
        ("bitwise_and", [], "i2", {}, -1),
    ]:
        result = to_numpy(getattr(sb, op)(place(np.array(values, dtype), device), **arguments))
        assert np.isnan(result) if expected is NAN else result == expected, (op, values)
    for zeros in ([-0.0, 0.0], [0.0, -0.0]):
        low, high = sb.aminmax(place(np.array(zeros), device))
        assert (np.signbit(to_numpy(low)), np.signbit(to_numpy(high))) == (True, False)
    column = np.zeros((20, 64), "f4")
    column[[3, 12]] = 1
    assert_same_bits(sb.argmax(place(column, device), 0), np.full(64, 3))
    x = sample((37, 101, 53))
    assert_same_bits(sb.argmax(place(x, device), 1), x.argmax(1))


@pytest.mark.gpu
@pytest.mark.huge
def test_positions_and_counts_past_2_to_the_32():
    x = torch.ones(2**32 + 4096, dtype=torch.float16, device="cuda")
    x[-1] = 2
    assert sb.argmax(x).item() == len(x) - 1
    assert sb.argmax(x[1:]).item() == len(x) - 2
    assert sb.count_nonzero(x).item() == len(x)
    assert sb.var(x, dtype=torch.float32).item() == pytest.approx(1 / len(x))


def test_pairs_into_outputs_of_any_layout(device):
    x = data_for("argmax", (4, 50, 6), "float32")
    expected = formulas.reduce("max_with_index", x, 1)
    for order, passes in [("C", 1), ("F", 2)]:
        out = place(np.zeros((4, 6), "f4"), device), place(np.zeros((4, 6), "i8", order), device)
        assert sb.explain("max_with_index", place(x, device), 1, out=out).count("kept:") == passes
        results = sb.max_with_index(place(x, device), 1, out=out)
        for result, given, wanted in zip(results, out, expected, strict=True):
            assert result is given
            assert_same_bits(result, wanted)


def test_dtype_converts_first(device):
    for op in ("var_mean", "vector_norm", "logsumexp"):
        check(op, sample((9, 300), "int16"), 1, device, dtype="float64")
        check(op, sample((9, 300), "bfloat16"), 1, device, dtype="float32")
        check(op, sample((9, 300), "float64"), 1, device, dtype="float16")


def test_bad_arguments():
    x, out = sample((3, 4)), np.zeros(3, "f4")
    for op in RANKS:
        with pytest.raises(ValueError, match=f"{op} of an empty axis"):
            getattr(sb, op)(x[:, :0], 1)
    assert sb.argmax(x[:0], 1).shape == (0,)
    for call, error, message in [
        (lambda: sb.vector_norm(x[:0], ord=-1), ValueError, "empty axis"),
        (lambda: sb.vector_norm(x, ord=NAN), ValueError, "ord must be"),
        (lambda: sb.vector_norm(x, ord="fro"), TypeError, "ord must be a number"),
        (lambda: sb.var(x, correction=NAN), ValueError, "must not be NaN"),
        (lambda: sb.var(x, ord=1), TypeError, "takes no ord"),
        (lambda: sb.sum(x, correction=1), TypeError, "takes no correction"),
        (lambda: sb.var(x, order="inner_tree"), ValueError, "no order inner_tree"),
        (lambda: sb.amax(x, dtype="float64"), TypeError, "takes no dtype"),
        (lambda: sb.aminmax(x, 1, out=out), TypeError, "tuple of two"),
        (lambda: sb.aminmax(x, 1, out=(out, out)), ValueError, "overlaps the other output"),
        (lambda: sb.max_with_index(x, 1, out=(out, out.copy())), TypeError, "result is int64"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert not out.any()


def test_torch_and_jax(device):
    import jax

    x = sample((9, 300))
    expected = formulas.reduce("min_with_index", x, 1)
    for actual, wanted in zip(
        sb.min_with_index(torch.from_numpy(x).to(device), dim=1), expected, strict=True
    ):
        assert_same_bits(actual.cpu().numpy(), wanted)
    values, positions = sb.min_with_index(jax.device_put(x, jax.devices(device)[0]), 1)
    assert_same_bits(np.asarray(values), expected[0])
    assert_same_bits(np.asarray(positions), expected[1].astype(np.int32))
