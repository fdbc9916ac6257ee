"""Bad input names its cause and leaves `out` as it was."""

import numpy as np
import pytest
import reference
from numpy.lib.stride_tricks import as_strided
from support import assert_same_bits, place, sample

import samebits as sb


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"axis": 2}, IndexError, "axis 2 is out of range for an array of 2 dimensions"),
        ({"axis": -3}, IndexError, "axis -3 is out of range"),
        ({"axis": 2**70}, IndexError, "index-sized"),
        ({"axis": (0, 0)}, ValueError, "axis 0 is repeated"),
        ({"axis": (1, -1)}, ValueError, "axis 1 is repeated"),
        ({"axis": 1.0}, TypeError, "axis must be .* not float"),
        ({"axis": True}, TypeError, "axis must be .* not bool"),
        ({"axis": ("0",)}, TypeError, "axis must be .* not str"),
        ({"axis": 1, "dim": 1}, TypeError, "both axis and dim"),
        ({"axis": 1, "order": "fast"}, ValueError, "order must be .* not 'fast'"),
        ({"axis": 1, "dtype": "U3"}, TypeError, "unsupported dtype"),
        ({"axis": 1, "dtype": np.int32}, TypeError, "mean needs a floating-point"),
        ({"axis": 1, "dtype": np.float64}, TypeError, "dtype float32 but the result is float64"),
        ({"axis": 0}, ValueError, r"shape \(3,\) but the result has \(4,\)"),
        ({"axis": 1, "keepdims": True}, ValueError, r"result has \(3, 1\)"),
    ],
)
def test_bad_arguments(arguments, error, message, device):
    before = sample(3, seed=1)
    out = place(before.copy(), device)
    with pytest.raises(error, match=message):
        sb.mean(place(sample((3, 4)), device), out=out, **arguments)
    assert_same_bits(out, before)


def test_out_over_the_input_is_refused(device):
    before = np.arange(1, 10, dtype=np.float32).reshape(3, 3)
    x = place(before.copy(), device)
    for out in (x[0], x[:, 2], x[2, ::-1]):
        with pytest.raises(ValueError, match="out overlaps the input"):
            sb.sum(x, 1, out=out)
    assert_same_bits(x, before)


def test_out_may_interleave_with_the_input(device):
    values = sample((1000, 9))
    table = place(values.copy(), device)
    sb.sum(table[:, 1:], 1, out=table[:, 0])
    values[:, 0] = reference.reduce("sum", values[:, 1:], 1)
    assert_same_bits(table, values)


def test_overlap_is_found_exactly_when_numpy_finds_it():
    rng = np.random.default_rng(0)
    memory = np.zeros(1000, np.uint8)
    seen = set()
    for _ in range(500):
        x = np.ndarray((3, 4), np.float16, memory, 500, rng.integers(-40, 40, 2).tolist())
        out = np.ndarray(3, np.float32, memory, rng.integers(400, 600), [rng.choice([-9, 4, 30])])
        shares = np.shares_memory(x, out)
        seen.add(shares)
        if shares:
            with pytest.raises(ValueError, match="overlaps the input"):
                sb.sum(x, 1, dtype=np.float32, out=out)
        else:
            sb.sum(x, 1, dtype=np.float32, out=out)
    assert seen == {True, False}


def test_out_that_overlaps_itself_is_refused(device):
    out = place(as_strided(np.zeros(1, np.float32), (3,), (0,)), device)
    with pytest.raises(ValueError, match="out overlaps itself"):
        sb.sum(place(sample((3, 4)), device), 1, out=out)


def test_complex_input_keeps_its_imaginary_part(device):
    with pytest.raises(TypeError, match="imaginary part"):
        sb.sum(place(sample(3, "complex64"), device), dtype=np.float32)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("1 2", "not str"),
        (None, "not NoneType"),
        (np.array(["a"]), "unsupported dtype"),
        (np.array([None]), "unsupported dtype object"),
        (np.zeros(2, "datetime64[s]"), "unsupported dtype datetime64"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), "mask"),
    ],
)
def test_what_is_not_a_numeric_array(x, message):
    with pytest.raises(TypeError, match=message):
        sb.sum(x)


def test_out_must_be_writable_and_native():
    x, out = sample((3, 4)), np.zeros(3, np.float32)
    with pytest.raises(TypeError, match="byte order"):
        sb.sum(x, 1, out=out.astype(out.dtype.newbyteorder()))
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        sb.sum(x, 1, out=out)


def test_input_past_a_limit_is_refused_at_once():
    one = np.ones(1, np.int8)
    with pytest.raises(ValueError, match=r"limit of 2\^48 elements"):
        sb.sum(np.broadcast_to(one, (2**30, 2**30)), 0)
    with pytest.raises(ValueError, match=r"17 reduced axes .* limit of 16"):
        sb.sum(sample((2,) * 17).T)


VALUES, INDEX = np.ones(9), np.zeros(9, np.int64)
# Each call has one array of a test's choosing, of float64 or int64.
VALUE_CALLS = {
    "sum": lambda a: sb.sum(a),
    "sum out": lambda a: sb.sum(np.broadcast_to(1.0, a.shape), (), out=a),
    "var_mean": lambda a: sb.var_mean(a),
    "softmax": lambda a: sb.softmax(a),
    "softmax in place": lambda a: sb.log_softmax(a, out=a),
    "rms_norm": lambda a: sb.rms_norm(a),
    "rms_norm weight": lambda a: sb.rms_norm(VALUES, a),
    "partial": lambda a: sb.partial("sum", a),
    "index_reduce x": lambda a: sb.index_reduce(a, 0, INDEX, VALUES, "sum"),
    "index_reduce src": lambda a: sb.index_reduce(VALUES, 0, INDEX, a, "sum"),
    "scatter_reduce in place": lambda a: sb.scatter_reduce(a, 0, INDEX, VALUES, "sum", out=a),
    "scatter_reduce src": lambda a: sb.scatter_reduce(VALUES, 0, INDEX, a, "sum"),
    "segment_reduce src": lambda a: sb.segment_reduce(a, INDEX, "sum"),
}
INDEX_CALLS = {
    "index_reduce index": lambda a: sb.index_reduce(VALUES, 0, a, VALUES, "sum"),
    "scatter_reduce index": lambda a: sb.scatter_reduce(VALUES, 0, a, VALUES, "sum"),
    "segment_reduce offsets": lambda a: sb.segment_reduce(VALUES, a, "sum"),
    "plan": lambda a: sb.ScatterPlan(a, 9),
}


def error_of(call, dtype, extent, stride):
    """The message. No traceback may hold the view, since pytest would read it to print it."""
    try:
        call(as_strided(np.zeros(1, dtype), (extent,), (stride,)))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "no error"


@pytest.mark.parametrize("name", [*VALUE_CALLS, *INDEX_CALLS])
@pytest.mark.parametrize(
    ("extent", "stride", "message"),
    [
        (2**50, 0, "limit of 2^48 elements"),
        (9, 2**54, "more than 2^56 bytes"),
        (9, 2**61, "more than 2^56 bytes"),  # a span that wraps to 0
        (9, -(2**63), "more than 2^56 bytes"),
        (9, -(2**52), "leaves the address space"),
    ],
)
def test_an_absurd_view_is_refused_wherever_it_stands(name, extent, stride, message):
    dtype = np.int64 if name in INDEX_CALLS else np.float64
    error = error_of((VALUE_CALLS | INDEX_CALLS)[name], dtype, extent, stride)
    assert error.startswith("ValueError") and message in error


@pytest.mark.parametrize(
    "call",
    [sb.softmax, lambda a: sb.sum(a, ()), VALUE_CALLS["index_reduce x"]],
    ids=["softmax", "sum", "index_reduce"],
)
def test_an_absurd_view_is_refused_before_its_output_is_made(call):
    assert "more than 2^56 bytes" in error_of(call, np.float64, 2**40, 2**30)


def test_an_absurd_view_is_refused_before_its_bytes_are_swapped():
    assert "more than 2^56 bytes" in error_of(sb.sum, ">f4", 9, 2**60)


def test_an_index_past_a_limit_is_refused_at_once():
    index, src = np.broadcast_to(INDEX[0], 2**31), np.broadcast_to(1.0, 2**31)
    for function in (sb.index_reduce, sb.scatter_reduce):
        with pytest.raises(ValueError, match=r"limit of 2\^31 - 1"):
            function(VALUES, 0, index, src, "sum")
    for size in (2**32, 2**63 - 1, 2**64):
        with pytest.raises(ValueError, match=r"limit of 2\^32 - 1"):
            sb.ScatterPlan(INDEX, size)


@pytest.mark.parametrize("stride", [-(2**63), 2**63 - 1])
@pytest.mark.parametrize("shape", [(1, 3), (0, 3), (3, 0)])
def test_a_stride_that_is_never_taken_may_be_anything(shape, stride):
    plain = sample(shape, "float64")
    odd = as_strided(plain, shape, (stride, 8 if plain.size else stride))
    index = INDEX[: len(plain)]
    for call in (
        lambda x: sb.sum(x, 0),
        lambda x: sb.sum(x, 1),
        lambda x: sb.softmax(x, 0),
        lambda x: sb.rms_norm(x),
        lambda x: sb.partial("sum", x).result(),
        lambda x: sb.index_reduce(x, 0, index, x, "sum"),
        lambda x: sb.scatter_reduce(x, 0, np.zeros(shape, np.int64), x, "sum"),
        lambda x: sb.segment_reduce(x, np.array([0, len(x)]), "sum"),
    ):
        assert_same_bits(call(odd), call(plain))
