"""The reference is checked before anything is checked against it."""

import runpy

import numpy as np
import pytest
import reference
from support import assert_same_bits, sample, shared_file


def test_five_inputs_join_as_the_contract_says():
    assert reference.scalar_tree("abcde", lambda a, b: f"({a}+{b})") == "(((a+b)+(c+d))+e)"


@pytest.mark.parametrize("length", [1, 2, 3, 5, 6, 7, 11, 64, 100, 1023, 1025])
def test_the_vector_tree_is_the_scalar_tree(length):
    x = sample((length, 20))
    assert_same_bits(reference.tree(x, np.add)[0], reference.scalar_tree(list(x), np.add))


@pytest.mark.parametrize("op", ["sum", "prod"])
def test_the_data_tells_orders_apart(op):
    x = sample((50, 50_000), op=op)
    tree = reference.reduce(op, x, 1)
    assert np.mean(tree != reference.reduce(op, x[:, ::-1], 1)) > 0.5
    assert np.mean(tree != reference.reduce(op, x, 1, order="inner_tree")) > 0.2


@pytest.mark.parametrize("op", ["sum", "nansum", "mean", "prod"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "int64"])
@pytest.mark.parametrize("order", ["tree", "inner_tree"])
def test_the_reference_agrees_with_the_oracle(op, dtype, order):
    oracle = runpy.run_path(shared_file("order/oracle.py"))["reduce"]
    x = sample((13, 3, 3001), dtype, op)
    if (op, dtype) == ("mean", "int64"):
        x >>= 20  # the oracle's own sum would wrap
    for axis in (None, 0, (2, 0), -1):
        assert_same_bits(reference.reduce(op, x, axis, order=order), oracle(op, x, axis, order))
