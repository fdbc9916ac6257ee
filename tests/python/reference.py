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


class Masked:
    """Subtrees along the first axis, and for each whether it holds a selected input."""

    def __init__(self, states, selected):
        self.states, self.selected = states, selected

    def __len__(self):
        return len(self.states)

    def __getitem__(self, key):
        return Masked(self.states[key], self.selected[key])


def masked(fold, where):
    """`fold`, where a subtree without a selected input passes its neighbour up unchanged.

    The caller must replace the result of a line in which nothing is selected.
    """

    def masked_fold(x, join):
        def masked_join(a, b):
            one = np.where(a.selected, a.states, b.states)
            both = np.where(a.selected & b.selected, join(a.states, b.states), one)
            return Masked(both, a.selected | b.selected)

        selected = where.reshape(where.shape + (1,) * (x.ndim - where.ndim))
        return fold(Masked(x, selected), masked_join).states

    return fold if where is None else masked_fold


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
def reduce(op, x, axis=None, *, keepdims=False, dtype=None, order="tree", where=None):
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
    if where is not None:
        where = np.broadcast_to(where, x.shape).transpose(axes + kept)
        where = where.reshape(count, math.prod(shape)) if count else None
    x = x.transpose(axes + kept).reshape(count, math.prod(shape))

    selected = np.ones(x.shape, bool) if where is None and op.startswith("nan") else where
    if op.startswith("nan"):
        selected = selected & ~np.isnan(x)
        x = np.where(np.isnan(x), x.dtype.type(0), x)
    if selected is not None:
        count = np.count_nonzero(selected, axis=0)
    if len(x) == 0:
        x = np.full((1, x.shape[1]), op == "prod", x.dtype)
    fold = masked({"tree": tree, "inner_tree": inner_tree}[order], where)
    total = fold(x, times) if op == "prod" else fold(x, np.add) + x.dtype.type(0)
    if where is not None:
        total = np.where(where.any(0), total, x.dtype.type(op == "prod"))
    if "mean" in op:
        if is_integral(x.dtype):
            total = exact_sum(x if where is None else x * where).astype(np.float64)
        total = divide(total, count)
    return with_one_nan(total.astype(result_type)).reshape(shape)


@np.errstate(all="ignore")
def vecdot(x, y, axis=-1, *, keepdims=False, dtype=None, order="tree", where=None):
    dtype = np.dtype(np.promote_types(x.dtype, y.dtype) if dtype is None else dtype)
    x, y = (np.moveaxis(converted(v, dtype), axis, -1) for v in (x, y))
    accumulator = np.int64 if is_integral(dtype) else np.float32 if dtype.itemsize == 2 else dtype
    products = times(x.astype(accumulator).conj(), y.astype(accumulator))
    products = np.moveaxis(products, -1, axis)
    total = reduce("sum", products, axis, keepdims=keepdims, order=order, where=where)
    return with_one_nan(total.astype(dtype))
