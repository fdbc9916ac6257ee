"""Bad calls of attention are refused by name, and write nothing."""

import numpy as np
import pytest
from attention_cases import differentiate, operands
from support import assert_same_bits

import samebits as sb


def ones(*shape, dtype="f4"):
    return np.broadcast_to(np.ones((), dtype), shape)


GOOD = {"query": ones(2, 4, 3, 8), "key": ones(2, 2, 5, 8), "value": ones(2, 2, 5, 6)}
LONG = 2**29 + 1


@pytest.mark.parametrize(
    ("changes", "error", "cause"),
    [
        ({"query": ones(3, 8)}, ValueError, r"query must have the axes \(..., heads, positions"),
        ({"key": ones(2, 2, 5, 7)}, ValueError, "the same head size, but have 8 and 7"),
        ({"value": ones(2, 2, 4, 6)}, ValueError, "the same length, but have 5 and 4"),
        ({"value": ones(2, 1, 5, 6)}, ValueError, "the same count of heads"),
        ({"query": ones(2, 3, 3, 8)}, ValueError, "3 heads are no multiple of the key's 2"),
        ({"query": ones(2, 0, 3, 8)}, ValueError, "0 heads are no multiple"),
        ({"query": ones(3, 4, 3, 8)}, ValueError, "batch axes .* do not broadcast"),
        ({"value": ones(2, 2, 5, 257)}, ValueError, "head size from 1 to 256, not 257"),
        ({"query": ones(2, 4, 3, 0)}, ValueError, "head size from 1 to 256, not 0"),
        ({"query": ones(2, 4, LONG, 8)}, ValueError, "at most 536870912 queries"),
        ({"key": ones(2, LONG, 8), "value": ones(2, LONG, 6)}, ValueError, "536870912 keys"),
        ({"query": ones(2**30, 2, 4, 3, 8)}, ValueError, "at most 1073741824 sequences"),
        ({"query": ones(2, 4, 3, 8, dtype="f8")}, TypeError, "bfloat16 and float32, not float64"),
        ({"key": ones(2, 2, 5, 8, dtype="f2")}, TypeError, "query is float32 but key is float16"),
        ({"mask": ones(3, 4, dtype=bool)}, ValueError, "mask has the shape .* does not broadcast"),
        ({"mask": ones(3, 5, dtype="i8")}, TypeError, "mask must be bool, float32 or of the"),
        ({"starts": ones(2)}, TypeError, "starts must be int32 or int64, not float32"),
        ({"lengths": ones(3, dtype="i4")}, ValueError, "lengths has the shape"),
        ({"window": 0}, ValueError, "window must be at least 1, not 0"),
        ({"window": 2.0}, TypeError, "window must be an integer or None, not float"),
        ({"scale": float("nan")}, ValueError, "scale must be a finite float32"),
        ({"scale": 1e40}, ValueError, "scale must be a finite float32"),
        ({"scale": "1"}, TypeError, "scale must be a real number or None, not str"),
        ({"causal": None}, TypeError, "causal must be True or False"),
        ({"mask": "all"}, TypeError, "mask must be a NumPy, torch"),
    ],
)
def test_bad_arguments(changes, error, cause):
    out = np.full((2, 4, 3, 6), 7, "f4")
    for target in (None, out):
        with pytest.raises(error, match=cause):
            sb.attention(**GOOD | changes, out=target)
    assert (out == 7).all()


def test_bad_outputs():
    with pytest.raises(ValueError, match="out has the shape"):
        sb.attention(**GOOD, out=np.empty((2, 4, 3, 8), "f4"))
    with pytest.raises(TypeError, match="out has the dtype float16"):
        sb.attention(**GOOD, out=np.empty((2, 4, 3, 6), "f2"))
    query, key, value, _ = operands("f4", 3, 5)
    with pytest.raises(ValueError, match="overlap"):
        sb.attention(query, key, value, out=query)


def test_at_most_four_batch_axes_may_stay_apart():
    query = np.asfortranarray(operands("f4", 3, 5, batch=32)[0].reshape(2, 2, 2, 2, 2, 2, 3, 24))
    key = operands("f4", 3, 5)[1]
    assert_same_bits(sb.attention(query[0], key, key), sb.attention(query.copy(), key, key)[0])
    with pytest.raises(ValueError, match="at most 4 batch axes that do not merge"):
        sb.attention(query, key, key)


def test_a_gradient_of_the_wrong_dtype():
    query, key, value, grad = operands("f4", 3, 5)
    with pytest.raises(TypeError, match="has the dtype float16 but must have float32"):
        differentiate(query, key, value, grad.astype("f2"))
