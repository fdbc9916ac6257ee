"""Test data, and running one call on either device with the same memory layout."""

import os
from pathlib import Path

import numpy as np
import pytest
import reference
from numpy.lib.array_utils import byte_bounds
from reference import BFLOAT16

import samebits as sb

OPS = ["sum", "nansum", "mean", "nanmean", "prod"]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]
COMPLEX = [np.dtype("complex64"), np.dtype("complex128")]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEX]


def shared_file(name):
    """Outside test data, which lies beside the checkout or in $SAMEBITS_SHARED."""
    path = Path(os.environ.get("SAMEBITS_SHARED", Path(__file__).parents[3] / "shared")) / name
    if not path.exists():
        pytest.skip(f"the outside test data {name} is absent")
    return path


def sample(shape, dtype="float32", op="sum", seed=0):
    """Values whose sums round at nearly every join, and whose products stay finite."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < (0.99 if op == "prod" else 0.5))
    if dtype.kind in "iu":
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        return np.asarray(values | 1 if op == "prod" else values)
    values = rng.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    if op == "prod":
        values = np.exp(values / 128) * rng.choice([-1, 1], shape)
    else:
        values = values * 2.0 ** rng.integers(-10, 4, shape)
    if op.startswith("nan"):
        values = np.where(rng.random(shape) < 0.1, np.nan, values)
    return np.asarray(values).astype(dtype)


def at_offset(x, offset=0, padding=0):
    """A copy `offset` bytes past a 16-byte boundary, with `padding` bytes after each line."""
    strides = [x.itemsize]
    for extent in x.shape[:0:-1]:
        strides.insert(0, strides[0] * extent + (padding if len(strides) == 1 else 0))
    # Every float in the gaps is NaN, so a result that includes one shows it.
    memory = np.full(strides[0] * len(x) + offset + 16, 0xFF, np.uint8)
    copy = np.ndarray(x.shape, x.dtype, memory, -memory.ctypes.data % 16 + offset, strides)
    copy[...] = x
    return copy


def place(x, device, unit=1):
    """The same view on `device`. On the GPU its allocation ends with its last `unit` of bytes."""
    if device == "cpu":
        return x
    import cupy

    if x.size == 0:
        return cupy.empty(x.shape, x.dtype)
    low, high = byte_bounds(x)
    low -= low % 16
    size = high - low + (low - high) % unit
    start = cupy.cuda.MemoryPointer(cupy.cuda.Memory(size), 0)
    if size > high - low:
        start.memset(0xFF, size)
    start.copy_from_host(low, high - low)
    return cupy.ndarray(x.shape, x.dtype, start + (x.ctypes.data - low), x.strides)


def to_numpy(x):
    if isinstance(x, np.ndarray):
        return x
    if x.size == 0:
        return np.empty(x.shape, x.dtype)
    reaches = [(extent - 1) * stride for extent, stride in zip(x.shape, x.strides, strict=True)]
    below = -sum(reach for reach in reaches if reach < 0)
    memory = np.empty(sum(map(abs, reaches)) + x.itemsize, np.uint8)
    (x.data - below).copy_to_host(memory.ctypes.data, memory.size)
    return np.ndarray(x.shape, x.dtype, memory, below, x.strides)


def assert_same_bits(actual, expected, context=""):
    actual, expected = to_numpy(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if actual.tobytes() != expected.tobytes():
        pairs = enumerate(zip(actual.flat, expected.flat, strict=True))
        wrong = [(i, a, b) for i, (a, b) in pairs if a.tobytes() != b.tobytes()]
        pytest.fail(f"{context}: {len(wrong)} of {actual.size} differ, first {wrong[:3]}")


def run(op, x, axis, device, **arguments):
    return to_numpy(getattr(sb, op)(place(x, device), axis, **arguments))


def check(op, x, axis, device, **arguments):
    """Asserts the reference's bits. A half result hides most rounding, so float32 is tried too."""
    context = f"{op} of {x.dtype} {x.shape}, strides {x.strides}, axis {axis}, {arguments}"
    expected = reference.reduce(op, x, axis, **arguments)
    assert_same_bits(run(op, x, axis, device, **arguments), expected, context)
    if x.dtype in FLOATS[:2] and "dtype" not in arguments:
        check(op, x, axis, device, dtype=np.float32, **arguments)


def call_on(device, function, *arguments, **keywords):
    """Calls it with each NumPy array placed on the device."""

    def placed(x):
        return place(x, device) if isinstance(x, np.ndarray) else x

    return function(*map(placed, arguments), **{name: placed(x) for name, x in keywords.items()})


def capturing(graph):
    """By default a call in any thread can end a capture, and XLA polls its streams from one."""
    import torch

    return torch.cuda.graph(graph, capture_error_mode="thread_local")
