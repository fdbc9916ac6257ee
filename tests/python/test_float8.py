"""Float8 inputs, which dense reductions read as float32 and every other call refuses."""

import formulas
import ml_dtypes
import numpy as np
import pytest
import reference
import torch
from support import OPS, assert_same_bits, at_offset, sample

import samebits as sb
import samebits.torch
from samebits.testing import instruction_set

each_format = pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])


def on(device, x):
    """As a tensor, since CuPy has no float8."""
    return torch.from_numpy(x.view("u1")).to(device).view(getattr(torch, x.dtype.name))


@each_format
def test_every_value(name, device):
    x = np.arange(256, dtype="u1").view(getattr(ml_dtypes, name))
    wanted = reference.with_one_nan(x.astype("f4"))
    for instructions in sb.info()["instruction_sets"]:
        with instruction_set(instructions):
            assert_same_bits(sb.amax(on(device, x), ()).cpu().numpy(), wanted)


@each_format
@pytest.mark.parametrize("op", [*OPS, "amax", "argmin", "var", "vector_norm", "logsumexp", "any"])
def test_reductions(op, name, device):
    x = (16 * sample((70, 1003), op=op) if op != "prod" else sample((70, 1003), op=op)).astype(name)
    for axis in (0, 1, None):
        wide = x.astype("f4")
        wanted = (
            reference.reduce(op, wide, axis) if op in OPS else formulas.reduce(op, wide, axis)[0]
        )
        assert_same_bits(getattr(sb, op)(on(device, x), axis).cpu().numpy(), wanted)
        assert_same_bits(getattr(sb, op)(at_offset(x, 1, 3), axis), wanted)


@each_format
def test_other_arguments(name):
    x = (16 * sample((9, 500))).astype(name)
    wide, where = x.astype("f4"), sample(500, bool)
    assert_same_bits(sb.vecdot(x, x[0], where=where), sb.vecdot(wide, wide[0], where=where))
    assert_same_bits(sb.average(x, 1, abs(x)), sb.average(wide, 1, abs(wide)))
    assert_same_bits(sb.sum(x, order="exact"), sb.sum(wide, order="exact"))
    assert_same_bits(sb.sum(x, 1, dtype="f2"), sb.sum(wide, 1, dtype="f2"))
    assert_same_bits(sb.vector_norm(x, ord=np.inf), abs(wide).max())
    assert_same_bits(sb.vecdot(x, np.ones(500, "i1")), sb.sum(wide, 1))
    assert_same_bits(sb.vecdot(on("cpu", x), torch.tensor(wide)).numpy(), sb.vecdot(wide, wide))
    tensor = on("cpu", x).requires_grad_()
    sb.amax(tensor, 1).sum().backward()
    assert tensor.grad.dtype == tensor.dtype and tensor.grad.float().sum() > 8


@each_format
def test_other_calls_refuse_it(name):
    x, index = np.ones((2, 2, 2), "f4"), np.zeros(2, int)
    narrow = x.astype(name)
    calls = [
        lambda: sb.sum(x, dtype=name),
        lambda: sb.amax(narrow, (), out=narrow.copy()),
        lambda: sb.softmax(narrow),
        lambda: sb.softmax(narrow, dtype="f4"),
        lambda: sb.softmax(x, dtype=name),
        lambda: sb.rms_norm(x, narrow[0, 0]),
        lambda: sb.layer_norm(narrow),
        lambda: sb.layer_norm(x, narrow),
        lambda: sb.mse_loss(x, narrow),
        lambda: sb.mse_loss(x, x, dtype=name),
        lambda: sb.cross_entropy(x, narrow),
        lambda: sb.cross_entropy(x[0], index, narrow[0, 0]),
        lambda: sb.matmul(narrow, narrow),
        lambda: sb.matmul(x, x, bias=narrow),
        lambda: sb.attention(narrow, narrow, narrow),
        lambda: sb.attention(x, x, x, mask=narrow),
        lambda: sb.cumsum(narrow, 0),
        lambda: sb.cummax(narrow, 0),
        lambda: sb.index_reduce(narrow, 0, index, narrow, "sum"),
        lambda: sb.segment_reduce(narrow, index, "amax", fill=0),
        lambda: sb.index_softmax(narrow, index, 1),
        lambda: sb.embedding_bag(index[None], narrow[0]),
        lambda: sb.partial("sum", narrow),
    ]
    for call in calls:
        with pytest.raises(sb.DTypeError, match=name):
            call()


def test_the_override_leaves_it_to_torch():
    def outcome(call):
        try:
            result = call(torch.ones(2, 3).to(torch.float8_e4m3fn))
            return result.dtype, result.float().tolist()
        except (RuntimeError, NotImplementedError) as error:
            return str(error)

    names = ("sum", "mean", "prod", "amax", "argmax", "any", "count_nonzero", "var", "logsumexp")
    calls = [lambda x, name=name: getattr(torch, name)(x, 1) for name in names]
    calls += [
        torch.linalg.vector_norm,
        lambda x: x.aminmax()[0],
        lambda x: x.sum(dtype=torch.float32),
    ]
    stock = list(map(outcome, calls))
    with samebits.torch.override():
        assert list(map(outcome, calls)) == stock
