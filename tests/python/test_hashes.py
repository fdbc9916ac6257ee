"""Bits that are published, and so can never change."""

import csv
import hashlib
import runpy
from pathlib import Path

import numpy as np
import pytest
from support import place, run, shared_file, to_numpy

import samebits as sb


def rows_of(name):
    return list(csv.reader(Path(__file__).with_name(name).read_text().splitlines()))[1:]


def digest(result):
    return hashlib.sha256(result.tobytes()).hexdigest()[:16]


def pinned_input(op, dtype):
    """Made by integer arithmetic alone, so that no generator or libm can change it."""
    k = np.arange(1, 2 * 6 * 7 * 1009 + 1, dtype=np.uint64).reshape(2, 6, 7, 1009)
    mixed = (k * k * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)
    if np.dtype(dtype).kind in "iu":
        return (mixed[0] >> 20 | 1).astype(dtype)
    real, imag = (mixed >> 11) * 2.0**-52
    x = real + 1j * imag if np.dtype(dtype).kind == "c" else real
    x = 1 + x / 32 if op == "prod" else x
    if op.startswith("nan"):
        x[k[0] % 11 == 0] = np.nan
    return x.astype(np.float32).astype(dtype) if np.dtype(dtype).itemsize == 2 else x.astype(dtype)


def pinned_digest(reduce, op, dtype, order):
    x = pinned_input(op, dtype)
    results = [reduce(op, x, axis, order=order) for axis in (None, 0, 1, 2, (0, 2))]
    return digest(np.concatenate([result.ravel() for result in results]))


@pytest.mark.parametrize("row", rows_of("pinned_hashes.csv"), ids=lambda row: "-".join(row[:3]))
def test_pinned_hashes(row, device):
    def reduce(op, x, axis, order):
        return run(op, x, axis, device, order=order)

    assert pinned_digest(reduce, *row[:3]) == row[3]


def formula_digest(call, op, dtype, parameter):
    x = pinned_input(op, dtype)
    arguments = (
        {"ord" if op == "vector_norm" else "correction": float(parameter)} if parameter else {}
    )
    axes = {"softmax": (0, 2), "log_softmax": (0, 2), "rms_norm": (None,)}.get(
        op, (None, 0, 2, (0, 2))
    )
    results = [call(op, x, *([] if axis is None else [axis]), **arguments) for axis in axes]
    return digest(np.concatenate([part.ravel() for result in results for part in result]))


@pytest.mark.parametrize(
    "row", rows_of("pinned_formula_hashes.csv"), ids=lambda row: "-".join(row[:3])
)
def test_pinned_hashes_of_the_formulas(row, device):
    def call(op, x, *axis, **arguments):
        result = getattr(sb, op)(place(x, device), *axis, **arguments)
        return map(to_numpy, result if isinstance(result, tuple) else [result])

    assert formula_digest(call, *row[:3]) == row[3]


def test_the_hashes_that_pytorch_publishes_for_inner_tree(device):
    published_input = runpy.run_path(shared_file("order/oracle.py"))["published_input"]
    rows = list(csv.DictReader(shared_file("order/inner_tree_hashes.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        x = published_input(row["op"], int(row["rows"]), int(row["columns"]))
        x = x.astype(np.float32).astype(row["dtype"])
        assert digest(run(row["op"], x, 1, device, order="inner_tree")) == row["sha256_16"], row
