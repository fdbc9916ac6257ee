"""What matmul refuses, and the array libraries that it takes."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support import assert_same_bits, sample

import samebits as sb

A, B = sample((2, 3)), sample((3, 4), seed=1)
HUGE = np.broadcast_to(np.float32(1), (2**30, 1))


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"a": A.astype("i4"), "b": B.astype("i4")}, TypeError, "float64, not int32"),
        ({"a": A > 0}, TypeError, "float64, not bool"),
        ({"b": B.astype("c8")}, TypeError, "float64, not complex64"),
        ({"b": B.astype("f8")}, TypeError, "a is float32 but b is float64"),
        ({"b": torch.ones(3, 4)}, TypeError, "b is a Tensor"),
        ({"b": B.T}, ValueError, r"\(2, 3\) and b has \(4, 3\), but the summed axes"),
        ({"a": A[0, 0]}, ValueError, "at least one axis"),
        ({"a": sample((2, 2, 3)), "b": sample((3, 3, 4))}, ValueError, "batch axes must broadcast"),
        ({"a": HUGE, "b": HUGE.T}, ValueError, r"the result .* past the limit of 2\^48"),
        ({"a": HUGE, "b": HUGE[:4096].T, "leaf": 1}, ValueError, "leaf must be"),
        ({"bias": sample(3)}, ValueError, "bias has the shape .* does not broadcast"),
        ({"bias": sample((2, 2, 4))}, ValueError, "bias has the shape .* does not broadcast"),
        ({"bias": sample(4, "f2")}, TypeError, "bias must be float32 for these operands"),
        ({"bias": "1"}, TypeError, "bias must be a NumPy"),
        ({"out_dtype": "float64"}, TypeError, "float64"),
        ({"out_dtype": np.float16}, TypeError, "float16"),
        *(({"leaf": n}, ValueError, "positive multiple of 16") for n in (0, -16, 24, 2**64)),
        ({"leaf": 16.0}, TypeError, "leaf must be an integer"),
    ],
)
def test_bad_input_leaves_out_untouched(arguments, error, cause):
    out = np.full((2, 4), 7, np.float32)
    for given in (None, out):
        with pytest.raises(error, match=cause):
            sb.matmul(**{"a": A, "b": B, **arguments}, out=given)
    assert (out == 7).all()


def test_a_bad_out():
    square, halves = sample((3, 3)), sample((3, 3), "f2")
    before = square.copy()
    for arguments, error, cause in [
        ({"out": np.zeros((3, 4), "f4")}, ValueError, "out has the shape"),
        ({"out": np.zeros((3, 3))}, TypeError, "must be float32"),
        ({"out": np.broadcast_to(square[0], (3, 3))}, ValueError, "read-only"),
        ({"a": square, "out": square}, ValueError, "out overlaps a"),
        ({"b": square.T, "out": square}, ValueError, "out overlaps b"),
        ({"bias": square[0], "out": square}, ValueError, "out overlaps bias"),
        ({"a": halves, "b": halves, "out": square}, TypeError, "the result is float16"),
    ]:
        with pytest.raises(error, match=cause):
            sb.matmul(**{"a": before, "b": before, **arguments})
    assert_same_bits(square, before)


def test_out_is_refused_where_a_gradient_is_needed():
    with pytest.raises(ValueError, match="out cannot be used"):
        sb.matmul(torch.ones(2, 2, requires_grad=True), torch.ones(2, 2), out=torch.ones(2, 2))


@pytest.mark.parametrize("convert", [torch.from_numpy, jnp.asarray])
def test_each_library_gets_its_own_kind_of_array(convert):
    a, b, bias = (x.astype("f2") for x in (A, B, B[0]))
    result = sb.matmul(convert(a), convert(b), bias=convert(bias), out_dtype="float32")
    assert type(result) is type(convert(a))
    assert_same_bits(np.asarray(result), sb.matmul(a, b, bias=bias, out_dtype=np.float32))
