"""`initial=`, which joins last and in the accumulator."""

from fractions import Fraction

import formulas
import numpy as np
import pytest
import reference
import torch
from support import DTYPES, assert_same_bits, place, sample

import samebits as sb


@np.errstate(all="ignore")
def joined_last(op, x, axis, initial, **keywords):
    dtype = reference.reduce(op, x, axis).dtype
    wide = np.float32 if dtype.itemsize == 2 else None
    tree = reference.reduce(op, x, axis, dtype=wide, **keywords)
    start = np.full(tree.shape, np.array(initial).astype(dtype)).astype(tree.dtype)
    return reference.reduce(op.removeprefix("nan"), np.stack([start, tree]), 0).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("op", ["sum", "nansum", "prod"])
def test_sums_and_products(op, dtype, device):
    x = sample((19, 700), dtype, op)
    initial = 1000 if dtype.kind in "biu" else 0.7 + 0.3j if dtype.kind == "c" else 0.7
    where = sample(x.shape, bool)
    for axis in (0, 1, None):
        result = getattr(sb, op)(place(x, device), axis, initial=initial)
        assert_same_bits(result, joined_last(op, x, axis, initial))
    result = getattr(sb, op)(place(x, device), 1, initial=initial, where=place(where, device))
    assert_same_bits(result, joined_last(op, x, 1, initial, where=where))


@pytest.mark.parametrize("dtype", DTYPES[:-2], ids=str)
@pytest.mark.parametrize("op", ["amax", "amin"])
def test_extrema(op, dtype, device):
    x = sample((40, 3), dtype)
    initial, where = x[7, 1], sample(x.shape, bool, seed=1)
    both = np.concatenate([x, np.full((40, 1), initial)], 1)
    function, on_device = getattr(sb, op), place(x, device)
    assert_same_bits(function(on_device, 1, initial=initial), formulas.reduce(op, both, 1)[0])
    assert_same_bits(
        function(on_device, 1, initial=initial, where=place(where, device)),
        formulas.reduce(op, both, 1, where=np.pad(where, [(0, 0), (0, 1)], constant_values=1))[0],
    )
    assert_same_bits(function(on_device[:, :0], 1, initial=initial), both[:, 3])


def test_special_values():
    assert_same_bits(sb.sum([-0.0], initial=-0.0), np.float64(0))
    assert np.isnan(sb.amax([1.0], initial=np.nan)) and sb.nanmax([np.nan], initial=2) == 2
    assert sb.nanprod([np.nan, 3], initial=2) == 6 and sb.prod(np.empty(0, "c8"), initial=2j) == 2j
    assert sb.amax(np.ones(2, "u8"), initial=2**64 - 1) == 2**64 - 1
    assert sb.sum([1.0], initial=sb.sum([2.0])) == 3 and sb.sum([1.0], initial=10**30) == 1e30


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_it_is_one_more_input_of_an_exact_sum(dtype):
    x = sample((3, 40_000), dtype)
    initial = -sb.sum(x[0], order="exact")
    residue = sum(map(Fraction, x[0].tolist())) + Fraction(initial.item())
    assert residue != 0
    assert sb.sum(x, 1, order="exact", initial=initial)[0] == np.array(float(residue), dtype)
    assert sb.sum(np.array([1 + 1j]), order="exact", initial=2 - 3j) == 3 - 2j


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x, out: sb.mean(x, initial=1), ValueError, "mean takes no initial"),
        (lambda x, out: sb.aminmax(x, initial=1), ValueError, "aminmax takes no initial"),
        (lambda x, out: sb.amax(x, initial=128, out=out), ValueError, "not a value of the dtype"),
        (lambda x, out: sb.amax(x, initial=-np.inf, out=out), ValueError, "not a value"),
        (lambda x, out: sb.amax(x, initial=0.5, out=out), ValueError, "not a value"),
        (lambda x, out: sb.amax(x, initial=1j, out=out), sb.DTypeError, "initial is complex"),
        (lambda x, out: sb.amax(x, initial=x, out=out), TypeError, "must be a number"),
    ],
)
def test_bad_input(call, error, cause):
    out = np.array(7, "i1")
    with pytest.raises(error, match=cause):
        call(np.ones(3, "i1"), out)
    assert out == 7


def test_gradients_and_graphs():
    x = torch.tensor([[2.0, 3.0], [5.0, 7.0]], requires_grad=True)

    def function(x):
        return sb.prod(x, 1, initial=10) + sb.amax(x, 1, initial=4) + sb.sum(x, 1, initial=0.5)

    for run in (function, torch.compile(function, backend="aot_eager", fullgraph=True)):
        assert run(x).tolist() == [69.5, 369.5]
        assert torch.autograd.grad(run(x).sum(), x)[0].tolist() == [[31, 21], [71, 52]]
