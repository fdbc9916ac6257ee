"""`average` and `bincount`."""

import tracemalloc

import formulas
import numpy as np
import pytest
import reference
import torch
from support import FLOATS, assert_same_bits, at_offset, place, sample

import samebits as sb
import samebits.torch


def average_of(x, weights, axis):
    values, factors = np.broadcast_arrays(formulas.widened(x), formulas.widened(weights))
    totals = (reference.reduce("sum", terms, axis) for terms in (values * factors, factors))
    return formulas.rounded(np.divide(*totals), x.dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("axis", [0, 2, (0, 2), None])
def test_average(axis, dtype, device):
    x = sample((33, 5, 320), dtype)
    for shape in (x.shape, (33, 1, 320), (1, 1, 1)):
        weights = abs(sample(shape, dtype, seed=1))
        for y in (x, np.asfortranarray(x), at_offset(x, 1, 3)):
            result = sb.average(place(y, device), axis, place(weights, device))
            assert_same_bits(result, average_of(x, weights, axis), (shape, y.strides))


def test_average_takes_numpys_shapes_and_dtypes():
    x = sample((4, 5, 6), "f8")
    for axis, shape in [
        (1, (5,)),
        (-1, (6,)),
        ((2, 0), (6, 4)),
        ((0, 1), (4, 5)),
        ((1, 2, 0), (5, 6, 4)),
    ]:
        weights = abs(sample(shape, "f4"))
        ours, theirs = (m.average(x, axis, weights, keepdims=True) for m in (sb, np))
        assert ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-6)
    assert_same_bits(sb.average([1, 2, 4], weights=[1, 1, 2]), np.float64(2.75))
    assert_same_bits(sb.average(x, 1), sb.mean(x, 1))
    assert np.isnan(sb.average([1.0, 1.0], weights=[1, -1]))


def test_average_stores_no_products():
    x = sample(2**20)
    tracemalloc.start()
    sb.average(x, weights=x)
    assert tracemalloc.get_traced_memory()[1] < x.nbytes / 100
    tracemalloc.stop()


def test_the_gradients_of_average(device):
    x = torch.rand(3, 4, 5, dtype=torch.float64, device=device, requires_grad=True)
    weights = (torch.rand(4, dtype=torch.float64, device=device) + 1).requires_grad_()

    def function(x, weights):
        return sb.average(x, 1, weights)

    assert torch.autograd.gradcheck(function, (x, weights))
    assert torch.autograd.gradgradcheck(function, (x, weights))
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    assert torch.equal(compiled(x, weights), function(x, weights))
    batched = torch.vmap(lambda rows: sb.average(rows, 0, weights))(x)
    assert torch.equal(batched, function(x, weights))


@pytest.mark.parametrize(
    "dtype", [*FLOATS, np.dtype("c8"), np.dtype("i1"), np.dtype(bool)], ids=str
)
def test_bincount(dtype, device):
    index = np.random.default_rng(0).integers(1, 9, 3000).astype("u1")
    weights = sample(3000, dtype)
    result = sb.bincount(place(index, device), place(weights, device), 11)
    bins = [reference.reduce("sum", weights[index == i]) for i in range(11)]
    assert_same_bits(result, np.stack(bins))
    assert_same_bits(sb.bincount(place(index, device)), np.bincount(index))


def test_the_length_of_bincount():
    assert sb.bincount([]).shape == (0,) and sb.bincount([], minlength=2).tolist() == [0, 0]
    assert sb.bincount([True, False, True]).tolist() == [1, 2]
    assert sb.bincount([1], length=3).tolist() == [0, 1, 0]
    weights = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    sb.bincount(torch.tensor([2, 0, 2]), weights).backward(torch.tensor([5.0, 6.0, 7.0]))
    assert weights.grad.tolist() == [7, 5, 7]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int32])
def test_the_override_serves_bincount(dtype, device):
    index = torch.randint(7, (5000,), device=device)
    weights = (100 * torch.randn(5000, device=device)).to(dtype)
    stock = torch.bincount(index, weights, 9)
    before = samebits.torch.stats()["served"].get("bincount", 0)
    with samebits.torch.override(strict=True):
        result = torch.bincount(index, weights, 9)
        assert torch.equal(torch.bincount(index), sb.bincount(index))
    assert samebits.torch.stats()["served"]["bincount"] == before + 1
    assert torch.equal(result, sb.bincount(index, weights.to(stock.dtype), 9))
    assert torch.allclose(result, stock, atol=0.1)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: sb.average(x, weights=x[0]), ValueError, "weights has the shape"),
        (lambda x: sb.average(x, 0, x[:, :2]), ValueError, "does not broadcast"),
        (lambda x: sb.average(x, 2, x[0]), IndexError, "axis 2 is out of range"),
        (lambda x: sb.average(x * 1j, 0, x), sb.DTypeError, "no complex dtype"),
        (lambda x: sb.average(x, 0, torch.ones(2)), TypeError, "weights is a Tensor"),
        (lambda x: sb.average(x, 0, x, out=x[0]), ValueError, "out overlaps"),
        (lambda x: sb.bincount(x[0]), sb.DTypeError, "integer dtype"),
        (lambda x: sb.bincount([[1]]), ValueError, "one dimension"),
        (lambda x: sb.bincount([1, -1]), IndexError, "index -1 at position 1"),
        (lambda x: sb.bincount([3], length=3), IndexError, "index 3 at position 0"),
        (lambda x: sb.bincount([1], x[0]), ValueError, "weights has the shape"),
        (lambda x: sb.bincount([2**40]), ValueError, "past the limit"),
        (lambda x: sb.bincount([1], minlength=-1), ValueError, "minlength"),
    ],
)
def test_bad_input(call, error, cause):
    with pytest.raises(error, match=cause):
        call(np.ones((2, 3)))
