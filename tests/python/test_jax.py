"""Direct calls under JAX's transformations, against NumPy's results and torch's gradients."""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support import assert_same_bits, sample

import samebits as sb

X, Y = sample((6, 40)), sample((6, 40), seed=1)
ROW, HEADS = Y[0], sample((2, 4, 5, 16))
INDEX, GATHER = np.array([2, 0, 2, 5, 0, 2], "i4"), np.array([1, 1, 3, 0, 5, 4], "i4")
OFFSETS, MASK = np.array([1, 3, 3, 5], "i4"), sample(40, bool)
EACH = np.random.default_rng(0).integers(6, size=(5, 30), dtype="i4")
GAPS = np.where(sample(X.shape, bool, seed=2) & MASK, np.nan, X).astype("f4")
FACTORS, SHARES = sample(X.shape, op="prod"), (1 / (1 + np.exp(-X))).clip(0.01, 0.99)
PLAN = sb.ScatterPlan(INDEX, 6)

# Their gradients have the same bits in torch and in JAX.
FIXED = {
    "sum": (lambda x: sb.sum(x, 1), X),
    "mean": (lambda x: sb.mean(x, 0, keepdims=True), X),
    "masked mean": (lambda x, m: sb.mean(x, 1, where=m), X, MASK),
    "nanmean": (lambda x: sb.nanmean(x, 1), GAPS),
    "nanmax": (lambda x: sb.nanmax(x, 1), GAPS),
    "aminmax": (lambda x: sb.aminmax(x, 1), X.round()),
    "max_with_index": (lambda x: sb.max_with_index(x, 1), X),
    "logsumexp": (lambda x, m: sb.logsumexp(x, 1, where=m), X, MASK),
    "vecdot": (lambda x, y, m: sb.vecdot(x, y, where=m), X, ROW, MASK),
    "cumsum": (lambda x: sb.cumsum(x, 1), X),
    "cummax": (lambda x: sb.cummax(x, 1), X),
    "softmax": (sb.softmax, X),
    "exact log_softmax": (lambda x: sb.log_softmax(x, 0, order="exact"), X),
    "rms_norm": (sb.rms_norm, X, ROW),
    "layer_norm": (sb.layer_norm, X, ROW, Y[1]),
    "group_norm": (lambda x, w: sb.group_norm(x, 2, w), HEADS, ROW[:4]),
    "batch_norm": (lambda x, w: sb.batch_norm(x, weight=w, training=True), HEADS, ROW[:4]),
    "cross_entropy": (lambda x, t: sb.cross_entropy(x, t, label_smoothing=0.1), X, INDEX),
    "token_log_prob": (sb.token_log_prob, X, INDEX),
    "huber_loss": (sb.huber_loss, X, ROW),
    "binary_cross_entropy": (sb.binary_cross_entropy, SHARES, SHARES[::-1].copy()),
    "matmul": (lambda a, b, c: sb.matmul(a, b, bias=c), HEADS, X[:, :16].T.copy(), ROW[:6]),
    "matmul of a vector": (sb.matmul, X, ROW),
    "attention": (
        lambda q, k, m: sb.attention(q, k, k, mask=m, causal=True),
        *(HEADS, HEADS[:1, :2], X[:5, :5]),
    ),
    "bag sums": (
        lambda t, i, o, w: sb.embedding_bag(i, t, o, mode="sum", per_sample_weights=w),
        *(X, INDEX, OFFSETS - 1, ROW[:6]),
    ),
    "bag maxima": (lambda t, i: sb.embedding_bag(i, t, mode="max"), X, EACH),
    "index mean": (lambda x, s, i: sb.index_reduce(x, 0, i, s, "mean"), X, Y, INDEX),
    "planned amax": (lambda x, s: sb.index_reduce(x, 0, PLAN, s, "amax"), X, Y),
    "scatter": (
        lambda x, s, i: sb.scatter_reduce(x, 0, i, s, "sum", include_self=False),
        X,
        Y,
        EACH,
    ),
    "messages": (
        lambda x, s, i, g, w: sb.index_reduce(x, 0, i, s, "sum", gather=g, weights=w),
        *(X, Y, INDEX, GATHER, ROW[:6]),
    ),
    "segment positions": (lambda s, o: sb.segment_reduce(s, o, "min_with_index"), X, OFFSETS),
    "bincount": (lambda w, i: sb.bincount(i, w, length=7), ROW[:6], INDEX),
}
# Their gradients have element-wise steps of the library's own.
COMPOSED = {
    "prod": (lambda x: sb.prod(x, 1, initial=3), FACTORS * (X[2, 3] != X)),
    "var_mean": (lambda x: sb.var_mean(x, 1, correction=1), X),
    "nanstd": (lambda x: sb.nanstd(x, 1), GAPS),
    **{f"norm {p}": (lambda x, p=p: sb.vector_norm(x, 1, ord=p), X) for p in (1, 2, 3, -np.inf)},
    "average": (lambda x, w: sb.average(x, 1, w), X, abs(ROW)),
    "cumprod": (lambda x: sb.cumprod(x, 1), FACTORS),
    "logcumsumexp": (lambda x: sb.logcumsumexp(x, 0), X),
    "segment prod": (lambda s, o: sb.segment_reduce(s, o, "prod"), FACTORS, OFFSETS),
    "index logsumexp": (lambda x, s, i: sb.index_reduce(x, 0, i, s, "logsumexp"), X, Y, INDEX),
    "index_softmax": (lambda s, i: sb.index_softmax(s, i, 6), X, INDEX),
}
UNDIFFERENTIATED = {
    "argmax": (lambda x: sb.argmax(x, 1), X),
    "count_nonzero": (sb.count_nonzero, MASK),
    "bitwise_xor": (sb.bitwise_xor, INDEX),
    "mean of integers": (sb.mean, INDEX),
    "bfloat16": (lambda x: sb.sum(x, 0), X.astype("bfloat16")),
    "float8": (lambda x: sb.amax(x, 0), X.astype("float8_e4m3fn")),
    "empty": (lambda x: sb.sum(x, 0), X[:0]),
    "parts": (
        lambda x: sb.merge([sb.partial("var", x[2:], 0, 2), sb.partial("var", x[:2])]).result(),
        X,
    ),
}
CASES = FIXED | COMPOSED | UNDIFFERENTIATED


def case(name, device):
    if device != "cpu" and "planned" in name:
        pytest.skip("the plan is on the CPU")
    function, *arrays = CASES[name]
    return function, arrays, jax.device_put(arrays, jax.devices(device)[0])


def assert_same(results, wanted):
    for result, own in zip(jax.tree.leaves(results), jax.tree.leaves(wanted), strict=True):
        assert_same_bits(np.asarray(result), own.astype("i4") if own.dtype == "i8" else own)


@pytest.mark.parametrize("name", CASES)
def test_jit_and_vmap(name, device):
    function, arrays, inputs = case(name, device)
    assert_same(jax.jit(function)(*inputs), function(*arrays))
    # With the first array alone in a batch, and then with all.
    for varied in {1, len(arrays)}:
        others = [a if a is OFFSETS or "bag" in name else a[::-1] for a in arrays[:varied]]
        samples = (function(*arrays), function(*others, *arrays[varied:]))
        batch = [jnp.stack([x, y], -1) for x, y in zip(inputs, others, strict=False)]
        mapped = jax.vmap(function, [-1] * varied + [None] * (len(arrays) - varied))
        wanted = jax.tree.map(lambda *results: np.stack(results), *samples)
        assert_same(jax.jit(mapped)(*batch, *inputs[varied:]), wanted)


def inexact_results(function, *inputs):
    results = function(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    return [result for result in results if "int" not in str(result.dtype)]


@pytest.mark.parametrize("name", FIXED | COMPOSED)
def test_gradients(name, device):
    function, arrays, inputs = case(name, device)
    floats = [i for i, a in enumerate(arrays) if a.dtype.kind == "f"]
    tensors = [torch.tensor(a, requires_grad=a.dtype.kind == "f") for a in arrays]
    results = inexact_results(function, *tensors)
    grads = [sample(result.shape, seed=5) for result in results]
    wanted = torch.autograd.grad(results, [tensors[i] for i in floats], [*map(torch.tensor, grads)])

    def gradients(*inputs):
        pull_back = jax.vjp(lambda *own: inexact_results(function, *own), *inputs)[1]
        found = pull_back(grads_here)
        return [found[i] for i in floats]

    grads_here = jax.device_put(grads, jax.devices(device)[0])
    for run in (gradients, jax.jit(gradients)):
        for ours, theirs in zip(run(*inputs), wanted, strict=True):
            if name in FIXED:
                assert_same_bits(np.asarray(ours) + 0, theirs.numpy() + 0)
            else:
                assert np.allclose(ours, theirs, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["sum", "prod", "var", "std", "vector_norm", "cumsum", "vecdot"])
def test_complex_gradients_follow_jaxs_convention(name):
    x = jax.device_put(sample((3, 5), "c8", "prod") + X[:3, :5], jax.devices("cpu")[0])

    def gradient(module):
        function = getattr(jnp.linalg if module is jnp and "norm" in name else module, name)
        arguments = (lambda x: (x, x[0] * 2j)) if name == "vecdot" else lambda x: (x,)
        return jax.grad(lambda x: (function(*arguments(x), axis=-1) * (1 + 2j)).real.sum())(x)

    assert np.allclose(gradient(sb), gradient(jnp), rtol=1e-4, atol=1e-5)


def test_transformations_nest(device):
    x, w = jax.device_put([X, Y.T[:, :3]], jax.devices(device)[0])

    def loss(w, row):
        return sb.logsumexp(sb.matmul(sb.rms_norm(row), w))

    each = np.stack([jax.grad(loss)(w, row) for row in x])
    assert_same(jax.vmap(jax.grad(loss), (None, 0))(w, x), each)
    assert_same(jax.lax.scan(lambda c, row: (c, jax.grad(loss)(w, row)), 0, x)[1], each)
    for over_rows in (
        lambda w: jax.vmap(loss, (None, 0))(w, x),
        lambda w: jax.lax.map(jax.checkpoint(lambda row: loss(w, row)), x),
    ):
        total = jax.jit(jax.grad(lambda w, f=over_rows: sb.sum(f(w))))(w)
        assert np.allclose(total, each.sum(0), rtol=1e-4, atol=1e-5)
    assert_same(jax.vmap(jax.vmap(sb.sum))(x.reshape(6, 2, 20)), sb.sum(X.reshape(6, 2, 20), 2))
    second = [jax.jacrev(jax.grad(m.std))(x[0, :5]) for m in (sb, jnp)]
    assert np.allclose(*second, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("factors", [[0.0, 2, 3], [0.0, 0, 3], [0.0, 0, 0]])
def test_the_second_derivative_of_a_product_at_zero(factors):
    ours, theirs = (jax.jacrev(jax.grad(m.prod))(jnp.array(factors)) for m in (sb, jnp))
    assert np.array_equal(ours, theirs)


def test_numbers_and_constants():
    assert jax.grad(sb.sum)(2.0) == 1 and jax.grad(sb.mse_loss)(2.0, jnp.float32(5)) == -6
    index = jnp.array([2, 0, 2])
    assert jax.jit(lambda w: sb.bincount(index, w))(jnp.ones(3)).tolist() == [1, 0, 2]


def test_vmap_makes_one_call():
    program = jax.jit(jax.vmap(lambda x: sb.softmax(sb.sum(x, 0)))).lower(HEADS).as_text()
    assert program.count("custom_call") == 2 and "while" not in program


def test_shard_map():
    program = """
import jax, numpy as np, samebits as sb
from jax.sharding import NamedSharding, PartitionSpec as P
mesh = jax.make_mesh((4,), ("rows",))
rng = np.random.default_rng(0)
x, w = rng.standard_normal((8, 500), "f4"), rng.standard_normal((500, 3), "f4")
def layer(x, w):
    return sb.logsumexp(sb.matmul(x, w), 1)
sharded = jax.shard_map(layer, mesh=mesh, in_specs=(P("rows"), P()), out_specs=P("rows"))
inputs = jax.device_put([x, w], [NamedSharding(mesh, spec) for spec in (P("rows"), P())])
assert all(np.array_equal(f(*inputs), layer(x, w)) for f in (sharded, jax.jit(sharded)))
wanted = jax.grad(lambda x, w: layer(x, w).sum(), (0, 1))(x, w)
with jax.set_mesh(mesh):
    found = jax.jit(jax.grad(lambda x, w: sharded(x, w).sum(), (0, 1)))(*inputs)
assert np.array_equal(found[0], wanted[0]) and np.allclose(found[1], wanted[1], atol=1e-5)
"""
    variables = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | variables, check=True)


def test_subnormals_and_float64_are_kept():
    tiny = np.full(5, 1e-42, "f4")
    assert_same(jax.jit(sb.sum)(tiny), sb.sum(tiny))
    with jax.enable_x64(True):
        x = sample(1000, "f8")
        assert_same_bits(np.asarray(jax.jit(sb.var)(x)), sb.var(x))
        assert jax.jit(sb.argmax)(x).dtype == np.int64


@pytest.mark.parametrize(
    ("function", "error", "cause"),
    [
        (lambda x: sb.sum(x, 2), IndexError, "axis 2 is out of range"),
        (lambda x: sb.bitwise_or(x), sb.DTypeError, "cannot take the dtype float32"),
        (lambda x: sb.matmul(x, x), ValueError, r"\(6, 40\)"),
        (lambda x: sb.softmax(x, out=x), TypeError, "immutable"),
        (lambda x: sb.vecdot(x, X), TypeError, "y is a ndarray"),
        (lambda x: sb.ScatterPlan(x[0].astype(int), 9), TypeError, "ScatterPlan needs data"),
        (lambda x: sb.explain("sum", x), TypeError, "explain needs data"),
        (lambda x: sb.bincount(x[0].astype(int)), TypeError, "length"),
        (lambda x: sb.segment_reduce(x, jnp.array([0, 7]), "sum"), Exception, "offset 7 at"),
        (jax.grad(lambda x: sb.cross_entropy(x, x)), TypeError, "the target has no gradient"),
        (jax.grad(lambda x: sb.partial("sum", x[0]).result()), TypeError, "derivative of a part"),
        (jax.grad(lambda x: jax.grad(sb.logsumexp)(x)[0, 0]), TypeError, "fused gradient"),
    ],
)
def test_bad_input(function, error, cause):
    with pytest.raises(error, match=cause):
        jax.block_until_ready(jax.jit(function)(X))


@pytest.mark.parametrize("op", ["mean", "amax"])
def test_gradients_under_strict_promotion(op):
    with jax.numpy_dtype_promotion("strict"):
        assert jax.grad(getattr(sb, op))(jnp.ones(4)).tolist() == [0.25] * 4
