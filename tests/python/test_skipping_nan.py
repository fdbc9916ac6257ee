"""nanprod, nanmax, nanvar and their like, which treat NaN as a mask treats what it hides."""

import pickle

import formulas
import numpy as np
import pytest
import reference
import torch
from support import COMPLEX, FLOATS, assert_same_bits, at_offset, place, sample

import samebits as sb
from samebits.testing import instruction_set

PLAIN = {"nanprod": "prod", "nanmax": "amax", "nanmin": "amin", "nanvar": "var", "nanstd": "std"}
PLAIN |= {"nanargmax": "argmax", "nanargmin": "argmin"}
CASES = [
    (op, dtype)
    for op in PLAIN
    for dtype in FLOATS + (COMPLEX if op in ("nanprod", "nanvar", "nanstd") else [])
]


def with_gaps(shape, dtype, op):
    """The first row and column are all NaN, and the second ones have a long run of it."""
    x = sample(shape, dtype, PLAIN[op])
    x[np.random.default_rng(1).random(shape) < 0.3] = np.nan
    x[0] = x[:, 0] = x[1, : shape[1] // 2] = x[: shape[0] // 2, 1] = np.nan
    return x


def expected(op, x, axis, where=True, **keywords):
    selected = ~np.isnan(x) & where
    if op == "nanprod":
        return reference.reduce("prod", x, axis, where=selected)
    (result,) = formulas.reduce(PLAIN[op], x, axis, where=selected, **keywords)
    if op in ("nanmax", "nanmin"):
        result = np.where(selected.any(axis), result, np.array(np.nan, x.dtype))
    return result


@pytest.mark.parametrize(("op", "dtype"), CASES, ids=str)
def test_bits(op, dtype, device):
    keywords = {"correction": 1} if op in ("nanvar", "nanstd") else {}
    for shape in [(37, 5), (9, 2500)]:
        x = with_gaps(shape, dtype, op)
        for axis in (0, 1, None):
            wanted = expected(op, x, axis, **keywords)
            for y in (x, np.asfortranarray(x), at_offset(x, 1, 3)):
                for name in sb.info()["instruction_sets"] if device == "cpu" else ["portable"]:
                    with instruction_set(name):
                        result = getattr(sb, op)(place(y, device), axis, **keywords)
                    assert_same_bits(result, wanted, (shape, axis, y.strides, name))


@pytest.mark.parametrize("op", PLAIN)
def test_masks_and_shards(op, device):
    x = with_gaps((6, 700), "f4", op)
    where = sample(700, bool)
    masked = getattr(sb, op)(place(x, device), 1, where=place(where, device))
    assert_same_bits(masked, expected(op, x, 1, where))
    cuts = [(333, 700), (0, 5), (5, 333)]
    parts = [sb.partial(op, place(x[:, a:b], device), 1, a) for a, b in cuts]
    assert_same_bits(pickle.loads(pickle.dumps(sb.merge(parts))).result(), expected(op, x, 1))


@pytest.mark.parametrize("op", PLAIN)
def test_values_are_numpys(op):
    x = with_gaps((20, 30), "f8", op)[1:]
    assert np.allclose(getattr(sb, op)(x, 1), getattr(np, op)(x, 1), rtol=1e-13, atol=0)


def test_infinities_zeros_and_integers():
    x = np.array([[np.nan, -np.inf, np.nan], [-0.0, np.nan, 0.0]])
    assert sb.nanargmax(x, 1).tolist() == [1, 0]  # where NumPy's first is 0, a NaN
    assert_same_bits(sb.nanmax(x, 1), np.array([-np.inf, 0.0]))
    assert_same_bits(sb.nanmin(x, 1), np.array([-np.inf, -0.0]))
    integers = sample((4, 9), "i1")
    for op in ("nanprod", "nanmax", "nanargmin"):
        assert_same_bits(getattr(sb, op)(integers, 1), getattr(np, op)(integers, 1))
    with pytest.raises(ValueError, match="nanmax of an empty axis"):
        sb.nanmax(np.empty(0))
    assert sb.nanprod(np.empty(0)) == 1 and np.isnan(sb.nanvar(np.empty(0)))


@pytest.mark.parametrize("op", ["nanprod", "nanmax", "nanmin", "nanvar", "nanstd"])
def test_the_gradient_is_that_of_the_numbers_alone(op, device):
    x = torch.from_numpy(with_gaps((5, 12), "f8", op)).to(device).requires_grad_()
    getattr(sb, op)(x, 1).backward(x.new_ones(5))
    assert (x.grad[x.isnan()] == 0).all()
    for row, gradient in zip(x[1:], x.grad[1:], strict=True):
        numbers = row[~row.isnan()].detach().requires_grad_()
        stock = getattr(numbers, PLAIN[op])
        (stock(correction=0) if op in ("nanvar", "nanstd") else stock()).backward()
        assert torch.allclose(gradient[~row.isnan()], numbers.grad)
