"""vecdot: the sum of the rounded products."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
import reference
import torch
from support import DTYPES, assert_same_bits, at_offset, place, sample
from test_routes import ROUTES
from test_where import FORCED_ROUTES, hard_mask, large, mask, peak_bytes, poisoned

import samebits as sb
from samebits.testing import forced, routes


def operands(shape, dtype="float32", other_shape=None):
    return sample(shape, dtype), sample(other_shape or shape, dtype, seed=1)


def check(x, y, axis, device, where=None, **arguments):
    expected = reference.vecdot(x, y, axis, where=where, **arguments)
    where = None if where is None else place(where, device)
    actual = sb.vecdot(place(x, device), place(y, device), axis, where=where, **arguments)
    context = f"{x.dtype} {x.shape} {x.strides} and {y.dtype} {y.shape} {y.strides}, axis {axis}"
    assert_same_bits(actual, expected, f"{context}, {arguments}")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type(dtype, device):
    for shape, axis in [((6, 1031), 1), ((300, 40), 0)]:
        (x, y), where = operands(shape, dtype), hard_mask(shape, axis)
        check(x, y, axis, device)
        check(poisoned(x, where), y, axis, device, where)


def test_products_are_rounded_once_in_the_accumulator(device):
    # A fused multiply-add would keep the 2^-24 of the first product.
    x = np.array([1 + 2.0**-12, -1 - 2.0**-12], np.float32)
    assert float(sb.vecdot(place(x, device), place(abs(x), device))) == 0
    # These products are too large for float16.
    x, y = np.array([300, -300, 1], np.float16), np.array([300, 300, 2], np.float16)
    assert float(sb.vecdot(place(x, device), place(y, device))) == 2


@pytest.mark.parametrize(
    ("x_shape", "y_shape", "axis"),
    [
        ((70,), (70,), 0),
        ((5, 70), (70,), -1),
        ((4, 1, 70), (3, 70), -1),
        ((70,), (70, 5), 0),
        ((70, 5), (70, 2, 1), 0),
        ((2, 70), (4, 70, 2), 1),
        ((70, 3), (4, 70, 1), -2),
        ((3, 0), (0,), -1),
        ((0, 3), (3,), -1),
    ],
)
def test_shapes_are_numpys(x_shape, y_shape, axis, device):
    x, y = operands(x_shape, other_shape=y_shape)
    for keepdims in (False, True):
        expected = np.vecdot(x, y, axis=axis, keepdims=keepdims)
        actual = sb.vecdot(x, y, dim=axis, keepdim=keepdims)
        np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)
        check(x, y, axis, device, keepdims=keepdims)
    products = list(expected.shape)
    products[axis] = x_shape[axis]
    check(x, y, axis, device, mask(products))
    check(y, x, axis, device, mask(products[-1:]))


@pytest.mark.parametrize("axis", [0, 1])
def test_views(axis, device):
    def views(a):
        broadcast = np.broadcast_to(a[:1], a.shape)
        return [
            a,
            a[::-1, ::-1],
            np.asfortranarray(a),
            at_offset(a, 1, 3),
            at_offset(a, 4),
            broadcast,
        ]

    x, y = operands((70, 272))
    for left, right in itertools.product(views(x), views(y)):
        check(left, right, axis, device)
    for where in views(mask(x.shape)):
        check(x, y[::-1], axis, device, where)
    on_device = place(x, device)
    assert_same_bits(sb.vecdot(on_device, on_device, axis), reference.vecdot(x, x, axis))


@pytest.mark.parametrize("order", ["tree", "inner_tree"])
def test_long_vectors(order, device):
    for shape, axis in [((2, 150_001), 1), ((70_001, 3), 0)]:
        check(*operands(shape), axis, device, order=order)


@pytest.mark.parametrize(
    ("x_type", "y_type", "dtype"),
    [
        ("float16", "float32", None),
        ("int32", "float32", None),
        ("uint8", "int8", None),
        ("bool", "float64", None),
        ("complex64", "float64", None),
        ("bfloat16", "bfloat16", "float32"),
        ("float64", "float32", "float16"),
        ("int8", "int8", "int64"),
    ],
)
def test_operands_are_converted_first(x_type, y_type, dtype, device):
    check(sample((5, 300), x_type), sample(300, y_type, seed=1), -1, device, dtype=dtype)


def test_each_library_promotes_by_its_own_rule(device):
    x, y = sample((5, 300), "int32"), sample(300)
    expected = reference.vecdot(x, y, dtype=np.float32)
    tensors = [torch.from_numpy(a).to(device) for a in (x, y)]
    assert_same_bits(sb.vecdot(*tensors).cpu().numpy(), expected)
    assert_same_bits(np.asarray(sb.vecdot(jnp.asarray(x), jnp.asarray(y))), expected)
    assert sb.vecdot(x, y).dtype == np.float64
    with pytest.raises(TypeError, match="pass dtype"):
        sb.vecdot(torch.ones(3, dtype=torch.uint32), torch.ones(3, dtype=torch.int8))


def test_a_lazily_conjugated_tensor(device):
    x, y = operands((5, 300), "complex64")
    left, right = (torch.from_numpy(a).to(device) for a in (x, y))
    assert_same_bits(sb.vecdot(left.conj(), right).cpu().numpy(), reference.vecdot(x.conj(), y))


def test_out_and_explain(device):
    x, y = operands((5, 300))
    left, right = place(x, device), place(y, device)
    out = place(np.zeros(600, np.float32)[::-2], device)
    plan = sb.explain(sb.vecdot, left, right, 0, out=out)
    assert "reduced: 5" in plan and plan == sb.explain("vecdot", left, right, axis=0)
    assert_same_bits(out, np.zeros(300, np.float32))
    assert sb.vecdot(left, right, 0, out=out) is out
    assert_same_bits(out, reference.vecdot(x, y, 0))


@pytest.mark.gpu
@pytest.mark.parametrize("route", FORCED_ROUTES)
def test_forced_routes(route):
    inputs = [row for row in ROUTES[route][1] if isinstance(row[1], int)]
    for dtype, (shape, axis, offset) in itertools.product(
        ["bfloat16", "float32", "float64"], inputs
    ):
        x, y = (at_offset(a, offset * a.itemsize) for a in operands(shape, dtype))
        with forced(route):
            assert routes("vecdot", place(x, "cuda"), place(y, "cuda"), axis)[0] == route
            check(x, y, axis, "cuda")
            check(x, y, axis, "cuda", at_offset(mask(shape), offset))


@pytest.mark.parametrize(
    ("y", "arguments", "error", "cause"),
    [
        (np.ones(4), {}, ValueError, "4"),
        (np.ones(1), {}, ValueError, "1"),
        (np.ones((3, 5)), {}, ValueError, "broadcast"),
        (np.ones(5), {"axis": 1}, IndexError, "axis"),
        (np.ones(5), {"axis": (1,)}, TypeError, "axis must be an integer"),
        (np.ones(5), {"axis": 0, "dim": 0}, TypeError, "both axis and dim"),
        (np.ones(5), {"order": "any"}, ValueError, "order"),
        (np.ones(5), {"dtype": "float32"}, TypeError, "out"),
        (np.ones(5), {"keepdims": True}, ValueError, "out"),
        (np.ones(5), {"where": np.ones(5)}, TypeError, "where"),
        (np.ones(5), {"where": np.ones(4, bool)}, ValueError, "where"),
        (np.ones(5, object), {}, TypeError, "unsupported dtype"),
        (torch.ones(5), {}, TypeError, "y is a Tensor"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(y, arguments, error, cause):
    out = np.full(4, 7.0)
    with pytest.raises(error, match=cause):
        sb.vecdot(np.ones((4, 5)), y, out=out, **arguments)
    assert out.tolist() == [7] * 4


def test_out_must_not_overlap_an_operand():
    x, y = np.ones((4, 4)), np.ones((4, 4))
    for out in (x[0], y[0]):
        with pytest.raises(ValueError, match="overlap"):
            sb.vecdot(x, y, out=out)
        assert out.tolist() == [1] * 4


def test_the_products_are_not_stored(device):
    x = large(np.ones((2048, 2048), np.float32), device)
    narrow = large(np.ones((2048, 2048), np.float16), device)
    for y, axis in itertools.product((x, x[0], narrow), (0, -1)):
        assert peak_bytes(functools.partial(sb.vecdot, x, y, axis), device) < x.nbytes / 16
