"""The contract in NumPy, written apart from the library and sharing no code with it."""

import functools
import math

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
BLOCK = 8192


def is_integral(dtype):
    return np.dtype(dtype).kind in "biu"


def complex_from(real, imag, dtype):
    result = np.empty(np.shape(real), dtype)
    result.real, result.imag = real, imag
    return result


def times(a, b):
    if a.dtype.kind != "c":
        return a * b
    # Spelled out, because NumPy's own complex product may fuse its multiplications.
    return complex_from(
        a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real, a.dtype
    )


def scalar_tree(items, join):
    """The definition: the left subtree is the largest power of two that leaves a right one."""
    if len(items) == 1:
        return items[0]
    left = 1 << (len(items) - 1).bit_length() - 1
    return join(scalar_tree(items[:left], join), scalar_tree(items[left:], join))


def tree(x, join):
    """scalar_tree along the first axis, with each perfect subtree done a level at a time."""
    left = 1 << len(x).bit_length() - 1
    if left < len(x):
        return join(tree(x[:left], join), tree(x[left:], join))
    while len(x) > 1:
        x = join(x[0::2], x[1::2])
    return x


def inner_tree(x, join):
    return functools.reduce(join, (tree(x[i : i + BLOCK], join) for i in range(0, len(x), BLOCK)))


def divide(total, count):
    if total.dtype.kind == "c":
        return complex_from(divide(total.real, count), divide(total.imag, count), total.dtype)
    return total / np.asarray(count).astype(total.dtype)


def with_one_nan(x):
    if x.dtype.kind == "c":
        return complex_from(with_one_nan(x.real), with_one_nan(x.imag), x.dtype)
    return x if is_integral(x.dtype) else np.where(np.isnan(x), np.array(np.nan, x.dtype), x)


def converted(x, dtype):
    if dtype == BFLOAT16 and x.dtype.itemsize > 2 and x.dtype != np.float32:
        # ml_dtypes would round twice, through float32.
        fraction, exponent = np.frexp(x.astype(np.longdouble))
        x = np.ldexp(np.rint(fraction * 256), exponent - 8).astype(np.float32)
    elif x.dtype == BFLOAT16:
        x = x.astype(np.float32)
    if x.dtype.kind == "f" and np.dtype(dtype).kind in "iu":
        x = x.astype(np.int64)
    return x.astype(dtype)


def exact_sum(x):
    """Of integers along the first axis, as Python's own, which have no limit."""
    high = (x >> 32).sum(0).astype(object)
    return high * 2**32 + (x & 0xFFFFFFFF).sum(0).astype(object)


@np.errstate(all="ignore")
def reduce(op, x, axis=None, *, keepdims=False, dtype=None, order="tree"):
    if dtype is not None:
        x = converted(x, dtype)
    result_type = x.dtype
    if is_integral(x.dtype):
        x = x.astype(np.uint64 if x.dtype.kind == "u" else np.int64)
        result_type = np.float64 if "mean" in op else x.dtype if dtype is None else dtype
    elif x.dtype.itemsize == 2:
        x = x.astype(np.float32)

    named = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    axes = sorted(a % x.ndim for a in named)
    kept = [a for a in range(x.ndim) if a not in axes]
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a in kept]
    count = math.prod(x.shape[a] for a in axes)
    x = x.transpose(axes + kept).reshape(count, math.prod(shape))

    if op.startswith("nan"):
        count = np.count_nonzero(~np.isnan(x), axis=0)
        x = np.where(np.isnan(x), x.dtype.type(0), x)
    if len(x) == 0:
        x = np.full((1, x.shape[1]), op == "prod", x.dtype)
    fold = {"tree": tree, "inner_tree": inner_tree}[order]
    total = fold(x, times) if op == "prod" else fold(x, np.add) + x.dtype.type(0)
    if "mean" in op:
        if is_integral(x.dtype):
            total = exact_sum(x).astype(np.float64)
        total = divide(total, count)
    return with_one_nan(total.astype(result_type)).reshape(shape)
