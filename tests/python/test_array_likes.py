"""Lists, numbers, and the objects of pandas and xarray are read as `np.asarray` reads them."""

import array

import numpy as np
import pytest
import reference
import torch
from support import assert_same_bits, sample

import samebits as sb

X = sample((6, 40), "f8")
INDEX = np.array([2, 0, 2, 1, 0, 2])
# Each takes a function that converts a NumPy array.
CALLS = {
    "sum": lambda to: sb.sum(to(X), 1, where=to(X > 0)),
    "std_mean": lambda to: sb.std_mean(to(X), 0, ddof=1)[0],
    "vecdot": lambda to: sb.vecdot(to(X), to(np.arange(40))),
    "matmul": lambda to: sb.matmul(to(X), to(X.T), bias=to(X[:, 0])),
    "cumsum": lambda to: sb.cumsum(to(X)),
    "softmax": lambda to: sb.softmax(to(X)),
    "rms_norm": lambda to: sb.rms_norm(to(X), to(X[0])),
    "layer_norm": lambda to: sb.layer_norm(to(X), to(X)),
    "batch_norm": lambda to: sb.batch_norm(to(X), to(X[0]), to(abs(X[1]))),
    "cross_entropy": lambda to: sb.cross_entropy(to(X), to(INDEX)),
    "mse_loss": lambda to: sb.mse_loss(to(X), to(X[0])),
    "index_reduce": lambda to: sb.index_reduce(to(X[:3]), 0, to(INDEX), to(X), "sum"),
    "a plan": lambda to: sb.scatter_reduce(
        to(X[0]), 0, sb.ScatterPlan(to(INDEX), 40), to(X[1]), "mean"
    ),
    "segment_reduce": lambda to: sb.segment_reduce(to(X), to(np.array([0, 0, 6])), "sum", fill=3),
    "embedding_bag": lambda to: sb.embedding_bag(to(INDEX.reshape(2, 3)), to(X)),
    "partial": lambda to: sb.partial("var", to(X), ddof=1).result(),
}


def as_tuples(x):
    return tuple(map(as_tuples, x)) if x.ndim else x.item()


def as_pandas(x):
    pandas = pytest.importorskip("pandas")
    # Labels must play no part.
    return (pandas.Series if x.ndim == 1 else pandas.DataFrame)(x, index=range(len(x), 0, -1))


def as_xarray(x):
    return pytest.importorskip("xarray").DataArray(x)


@pytest.mark.parametrize("to", [np.ndarray.tolist, as_tuples, as_pandas, as_xarray])
@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_call(name, to):
    result = CALLS[name](to)
    assert type(result) is np.ndarray
    assert_same_bits(result, CALLS[name](np.asarray))


@pytest.mark.parametrize(
    "x", [3, 0.1, 2j, True, [], range(9), array.array("f", [0.1, 0.2]), memoryview(X[0])], ids=type
)
def test_numbers_and_buffers(x):
    assert_same_bits(sb.sum(x), reference.reduce("sum", np.asarray(x), None))


def test_xarray_reduces_by_name():
    xarray = pytest.importorskip("xarray")
    labelled = xarray.DataArray(X, dims=("run", "time"))
    assert labelled.reduce(sb.sum, "time").dims == ("run",)
    assert_same_bits(labelled.reduce(sb.sum, "time").values, sb.sum(X, 1))
    assert_same_bits(labelled.reduce(sb.std, ("run", "time"), ddof=1).values, sb.std(X, ddof=1))
    assert_same_bits(labelled.reduce(sb.max, "run", keepdims=True).values, X.max(0, keepdims=True))


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: sb.sum([[1.0], [2.0, 3.0]]), ValueError, "inhomogeneous"),
        (lambda: sb.sum(["a"]), sb.DTypeError, "unsupported dtype str"),
        (lambda: sb.sum([1, None]), sb.DTypeError, "unsupported dtype object"),
        (lambda: sb.sum(2**70), sb.DTypeError, "unsupported dtype object"),
        (lambda: sb.sum({1.0}), TypeError, "x must be .* not set"),
        (lambda: sb.sum([[1.0]], 0, out=[0.0]), TypeError, "out is a list, but only an array"),
        (lambda: sb.sum([[1.0]], 0, out=(np.zeros(1),)), TypeError, "out is a tuple"),
        (lambda: sb.softmax([1.0], out=(np.zeros(1),)), TypeError, "out is a tuple"),
        (lambda: sb.softmax(X[0], out=as_pandas(X[0].copy())), TypeError, "out is a Series"),
        (
            lambda: sb.batch_norm(X, X[0].tolist(), X[1].copy(), training=True),
            TypeError,
            "running_mean is a list",
        ),
    ],
)
def test_what_is_refused(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


def test_the_argument_that_is_out_of_place_is_named():
    x, index = torch.from_numpy(X), torch.from_numpy(INDEX)
    for call, message in [
        (lambda: sb.index_reduce(X, 0, index, x, "sum"), "x is a ndarray, .*: src is a Tensor"),
        (lambda: sb.index_reduce(x, 0, index, X, "sum"), "src is a ndarray, .*: x is a Tensor"),
        (lambda: sb.index_reduce(x, 0, [0] * 6, x, "sum"), "the index is a list, .*: x is a"),
        (lambda: sb.sum(X, where=x > 0), "where is a Tensor, .*: x is a ndarray"),
        (lambda: sb.layer_norm(x, None, X), "bias is a ndarray, .*: the input is a Tensor"),
        (lambda: sb.layer_norm(x, out=X), "out is a ndarray, .*: the input is a Tensor"),
    ]:
        with pytest.raises(TypeError, match=f"^{message}"):
            call()
