"""The published bits of vecdot and of masked reductions, which can never change."""

import numpy as np
import pytest
import reference
from support import place, to_numpy
from test_family import as_list
from test_hashes import digest, pinned_input, rows_of
from test_where import expected_of

import samebits as sb


def pinned_digest(call, op, dtype, masked):
    """`call(op, operands, axis, where)` returns a list of NumPy arrays."""
    x = pinned_input(op, dtype)
    where = pinned_input("sum", "int64") % 7 < 4 if masked == "masked" else None
    operands, axes = ([x, x[::-1, ::-1, ::-1]], (0, 2)) if op == "vecdot" else ([x], (0, 2, None))
    return digest(np.concatenate([r.ravel() for a in axes for r in call(op, operands, a, where)]))


def by_reference(op, operands, axis, where):
    if op == "vecdot":
        return [reference.vecdot(*operands, axis, where=where)]
    return expected_of(op, *operands, axis, where=where)


ROWS = pytest.mark.parametrize(
    "row", rows_of("pinned_operand_hashes.csv"), ids=lambda row: "-".join(row[:3])
)


@ROWS
def test_pinned_hashes(row, device):
    def call(op, operands, axis, where):
        where = None if where is None else place(where, device)
        results = getattr(sb, op)(*(place(x, device) for x in operands), axis, where=where)
        return map(to_numpy, as_list(results))

    assert pinned_digest(call, *row[:3]) == row[3]


@ROWS
def test_the_reference_gives_them_too(row):
    assert pinned_digest(by_reference, *row[:3]) == row[3]
