"""softmax, log_softmax and rms_norm."""

import itertools

import formulas
import numpy as np
import pytest
import torch
from support import FLOATS, assert_same_bits, at_offset, place, sample, to_numpy

import samebits as sb
from samebits.testing import forced, routes

OPS = ["softmax", "log_softmax", "rms_norm"]


def call(op, x, axis=-1, weight=None, **arguments):
    return (
        sb.rms_norm(x, weight, **arguments)
        if op == "rms_norm"
        else getattr(sb, op)(x, axis, **arguments)
    )


def check(op, x, device, axis=-1, route=None, weight=None, expected=None, **arguments):
    if expected is None:
        expected = formulas.normalize(op, x, axis, weight=weight, **arguments)
    there, weight = place(x, device), weight if weight is None else place(weight, device)
    if route and device == "cuda":
        assert routes(op, there, axis, weight=weight, **arguments)[-1] == route
    assert_same_bits(call(op, there, axis, weight, **arguments), expected, (op, x.shape, x.strides))


# Part of a warp, a warp, a block, runs of tiles and a cluster; each aligned and not.
@pytest.mark.parametrize(
    "shape", [(70, 1), (70, 8), (33, 77), (9, 256), (5, 4096), (3, 5001), (2, 50_257), (1, 151_936)]
)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_rows(dtype, shape, device):
    x = sample(shape, dtype)
    for op in OPS:
        weight = sample(shape[1], dtype, seed=1) if op == "rms_norm" else None
        check(op, x, device, route="fused_rows", weight=weight)
        if dtype.itemsize == 2:
            weight = weight if weight is None else sample(shape[1], seed=2)
            check(op, x, device, route="fused_rows", weight=weight, dtype="float32")


@pytest.mark.gpu
@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_every_block_shape_and_route_gives_the_same_bits(op, dtype):
    for length, offset in [(8200, 0), (8191, 0), (8200, 4)]:
        x = at_offset(sample((5, length), dtype), offset)
        weight = sample(length, dtype, seed=1) if op == "rms_norm" else None
        arguments = {"weight": weight, "expected": formulas.normalize(op, x, weight=weight)}
        for block in [(32, 1, 1), (96, 2, 1), (512, 1, 1), (64, 3, 2), (128, 1, 8), (32, 1, 16)]:
            with forced(shape=block):
                check(op, x, "cuda", route="fused_rows", **arguments)
        with forced("general_rows"):
            packed = (length, offset) == (8200, 0)
            check(op, x, "cuda", route="scale_packs" if packed else "scale_elements", **arguments)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_every_misalignment_of_out_leaves_its_gaps_alone(dtype):
    itemsize = np.dtype(dtype).itemsize
    for length in (1, 3, 9, 31, 197, 1024, 1031):
        x = at_offset(sample((9, length), dtype), itemsize)
        # An odd pitch starts each row at another place within a pack.
        wide = np.full((9, (length + 2) | 1), 7, dtype)
        there = place(wide, "cuda")
        sb.softmax(place(x, "cuda"), out=there[:, 1 : length + 1])
        wide[:, 1 : length + 1] = formulas.normalize("softmax", x)
        assert_same_bits(there, wide, length)


@pytest.mark.gpu
def test_a_row_that_no_cluster_holds():
    x = sample((2, 1_000_000))
    check("log_softmax", x, "cuda", route="scale_packs", expected=sb.log_softmax(x))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_any_axis(dtype, device):
    for op, (shape, route) in itertools.product(
        OPS[:2], [((3, 37, 40), "scale_packs"), ((3, 37, 5), "scale_elements")]
    ):
        for axis in (0, 1):
            check(op, sample(shape, dtype), device, axis, route if axis else None)


@pytest.mark.parametrize("op", OPS)
def test_layouts_and_in_place(op, device):
    x = sample((6, 8, 520))
    weight = sample(1040, "float64", seed=1)[::-2] if op == "rms_norm" else None
    expected = formulas.normalize(op, x, weight=weight)
    for view in [
        x.copy(),
        np.asfortranarray(x),
        x[::-1, :, ::-1].copy()[::-1, :, ::-1],
        at_offset(x, 1, 3),
        at_offset(x, 4, 8),
    ]:
        check(op, view, device, weight=weight, expected=expected)
        there = place(view, device)
        assert (
            call(op, there, -1, weight if weight is None else place(weight, device), out=there)
            is there
        )
        assert_same_bits(there, expected)
    check(op, np.broadcast_to(x[:, :1], x.shape), device)
    check(op, sample((9, 70), "int16"), device, dtype="float64")
    for shape in [(0, 5), (5, 0), ()]:
        assert call(op, place(np.ones(shape, "f4"), device)).shape == shape


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_masks_and_special_values_go_as_in_torch(dtype, device):
    mask = -6e4 if dtype == np.float16 else -1e9
    x = np.array(list(itertools.product([0, 2.5, mask, -np.inf, np.inf, np.nan], repeat=3))).astype(
        dtype
    )
    stock = torch.from_numpy(x.astype(np.float64))
    for op, expected in zip(
        OPS,
        [stock.softmax(1), stock.log_softmax(1), torch.rms_norm(stock, [3], eps=1e-6)],
        strict=True,
    ):
        check(op, x, device)
        check(op, np.tile(x, 8), device)
        actual = to_numpy(call(op, place(x, device))).astype(np.float64)
        np.testing.assert_allclose(actual, expected, rtol=1e-2, atol=1e-6)


def test_rms_norm_does_not_overflow_early(device):
    for scale, dtype in [(1e30, "f4"), (1e-30, "f4"), (1e300, "f8"), (1e-300, "f8")]:
        x = np.array([scale, -scale], dtype)
        check("rms_norm", x, device)
        np.testing.assert_allclose(to_numpy(sb.rms_norm(place(x, device), eps=0)), [1, -1], 1e-6)


def test_bad_arguments():
    x = sample((3, 4))
    out = np.zeros_like(x)
    for bad, error, message in [
        (lambda: sb.softmax(x.astype(int), out=out), TypeError, "not int64; set dtype"),
        (lambda: sb.softmax(x.astype(complex), out=out), TypeError, "not complex128"),
        (lambda: sb.softmax(x, 2, out=out), IndexError, "axis 2"),
        (lambda: sb.softmax(x, (0, 1), out=out), TypeError, "axis must be an integer"),
        (lambda: sb.softmax(x, 0, dim=1, out=out), TypeError, "both axis and dim"),
        (lambda: sb.softmax(out[::-1], out=out), ValueError, "overlaps the input"),
        (lambda: sb.rms_norm(x, x[0, :3], out=out), ValueError, "weight has the shape"),
        (lambda: sb.rms_norm(x, np.ones(4, int), out=out), TypeError, "weight must be real"),
        (lambda: sb.rms_norm(x, out[0], out=out), ValueError, "overlaps weight"),
        (lambda: sb.rms_norm(x, eps=-1, out=out), ValueError, "eps must not"),
    ]:
        with pytest.raises(error, match=message):
            bad()
    assert not out.any()
