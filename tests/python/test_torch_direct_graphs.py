"""Direct calls under torch.compile, torch.export and torch.func have the bits of eager ones."""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from layer_calls import from_tensor
from support import assert_same_bits, sample
from torch.fx.experimental.proxy_tensor import make_fx

import samebits as sb


def rows(x):
    return torch.arange(x.shape[0], device=x.device)


# Each takes a matrix, and a vector as long as its rows.
CALLS = {
    "sum": lambda x, w: sb.sum(x, 1, keepdims=True),
    "masked mean": lambda x, w: sb.mean(x, where=w > 0),
    "std_mean": lambda x, w: torch.stack(sb.std_mean(x, dim=(0,), ddof=1)),
    "max_with_index": lambda x, w: torch.mul(*sb.max_with_index(x, -1)),
    "vector_norm": lambda x, w: sb.vector_norm(x, 1, ord=float("inf"), dtype=torch.float64),
    "prod": lambda x, w: sb.prod(x, 0),
    "logsumexp": lambda x, w: sb.logsumexp(x, 1),
    "cumsum": lambda x, w: sb.cumsum(x, -1),
    "cummax": lambda x, w: sb.cummax(x),
    "vecdot": lambda x, w: sb.vecdot(x, w),
    "kept vecdot": lambda x, w: sb.vecdot(x.T, w, 0, keepdims=True),
    "softmax": lambda x, w: sb.softmax(x, 0),
    "rms_norm": lambda x, w: sb.rms_norm(x, w),
    "layer_norm": lambda x, w: sb.layer_norm(x, w, w),
    "group_norm": lambda x, w: sb.group_norm(x, 1, w),
    "batch_norm": lambda x, w: sb.batch_norm(x, weight=w, training=True),
    "cross_entropy": lambda x, w: sb.cross_entropy(x, rows(x), label_smoothing=0.1),
    "mse_loss": lambda x, w: sb.mse_loss(x, w, reduction="sum"),
    "index_reduce": lambda x, w: sb.index_reduce(x[:3], 0, rows(x) % 2, x, "amax"),
    "scatter_reduce": lambda x, w: sb.scatter_reduce(x, 0, (x > w).long(), x, "mean"),
    "segment_reduce": lambda x, w: sb.segment_reduce(x, rows(x) // 2 * 2, "sum", fill=7),
    "matmul": lambda x, w: sb.matmul(x, x.T, bias=x[:, 0]),
    "matrix times vector": lambda x, w: sb.matmul(x, w, bias=x[:, 0]),
    "vector times matrix": lambda x, w: sb.matmul(w, x.T),
}
# These have gradients with fixed bits, from one use of each input.
FIXED = ["sum", "logsumexp", "softmax", "rms_norm", "cross_entropy", "vector times matrix"]
each_call = pytest.mark.parametrize("name", CALLS)


@pytest.fixture(autouse=True)
def forget_compiled_code():
    yield
    torch.compiler.reset()


def inputs(*batch, m=6, n=37, device="cpu"):
    arrays = sample((*batch, m, n)), sample((*batch, n), seed=1)
    return [torch.from_numpy(x).to(device).requires_grad_() for x in arrays]


def upstream(y):
    return torch.from_numpy(sample(y.shape, seed=2)).to(y)


def check(actual, expected):
    assert_same_bits(from_tensor(actual), from_tensor(expected))


def check_with_gradients(name, function, leaves):
    results = function(*leaves), CALLS[name](*leaves)
    check(*results)
    gradients = (
        torch.autograd.grad(y, leaves, upstream(y), materialize_grads=True) for y in results
    )
    for pair in zip(*gradients, strict=True):
        (check if name in FIXED else torch.testing.assert_close)(*pair)


@each_call
def test_one_compiled_graph_serves_every_size(name, device):
    compiled = torch.compile(CALLS[name], fullgraph=True, dynamic=True, backend="aot_eager")
    check_with_gradients(name, compiled, inputs(device=device))
    with torch.compiler.set_stance("fail_on_recompile"):
        check_with_gradients(name, compiled, inputs(m=9, n=50, device=device))


@pytest.mark.parametrize("strict", [False, True], ids=["stock", "under the override"])
def test_inductor(strict, device):
    def model(x, w):
        hidden = sb.softmax(sb.rms_norm(x.bfloat16(), w), dtype=torch.float32)
        return sb.sum(sb.index_reduce(x[:2].detach(), 0, rows(x) % 2, hidden, "sum"), 1)

    leaves = inputs(device=device)
    expected = model(*leaves)
    with sb.torch.override(strict=True) if strict else torch.enable_grad():
        actual = torch.compile(model, fullgraph=True)(*leaves)
        gradients = [torch.autograd.grad(y, leaves, upstream(y)) for y in (actual, expected)]
    check(actual, expected)
    for pair in zip(*gradients, strict=True):
        check(*pair)


def test_each_public_function_gets_a_graph_of_its_own():
    x = inputs()[0].detach()
    names = ["sum", "mean", "amax", "amin", "var", "std", "prod", "nansum", "logsumexp", "argmax"]
    for name in [*names, "softmax", "log_softmax", "cumsum", "cumprod"]:
        function = getattr(sb, name)
        check(torch.compile(function, fullgraph=True, backend="eager")(x, 1), function(x, 1))
    compiled = torch.compile(lambda f, x: f(x), fullgraph=True, backend="eager")
    for function in (sb.sum, sb.mean, sb.softmax, sb.log_softmax):
        check(compiled(function, x), function(x))


def test_settings_may_change_between_compiled_calls():
    def model(x, ddof, eps):
        return sb.var(sb.rms_norm(x, eps=eps), 0, ddof=ddof)

    x, compiled = inputs()[0], torch.compile(model, fullgraph=True, backend="aot_eager")
    for ddof in range(3):
        check(compiled(x, ddof, ddof / 10), model(x, ddof, ddof / 10))


def test_a_compiled_call_raises_its_own_errors():
    x = inputs()[0]
    for function, error, cause in [
        (lambda x: sb.sum(x, 5), IndexError, "axis 5"),
        (lambda x: sb.softmax(x.long()), TypeError, "int64"),
        (lambda x: sb.vecdot(x, x[:2]), ValueError, "shape"),
        (lambda x: sb.matmul(x, x), ValueError, "summed axes"),
    ]:
        with pytest.raises(error, match=cause):
            torch.compile(function, backend="aot_eager")(x)


def test_an_extent_that_depends_on_data():
    def model(x):
        return sb.mean(x[x > 0]) + sb.var(x[x < 0])

    x = inputs()[0]
    results = torch.compile(model, fullgraph=True, backend="aot_eager")(x), model(x)
    check(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y, x) for y in results))


def test_compiled_training_updates_running_statistics():
    def step(x, mean, variance):
        return sb.batch_norm(x, mean, variance, training=True)

    x, eager, compiled = inputs()[0], torch.ones(2, 37), torch.ones(2, 37)
    check(torch.compile(step, fullgraph=True, backend="aot_eager")(x, *compiled), step(x, *eager))
    check(compiled, eager)
    assert (eager != 1).any()


def test_what_does_not_fit_a_graph_runs_beside_it():
    x, index = inputs()[0].detach(), torch.tensor([0, 1, 0, 1, 1, 0])
    plan, array = sb.ScatterPlan(index, 2), sample(50)
    for function in [
        lambda x: sb.index_reduce(x[:2], 0, plan, x, "sum"),
        lambda x: sb.sum(x, 1, out=torch.empty(6)),
        lambda x: sb.sum(x, 1, dtype=np.float64),
        lambda x: sb.embedding_bag(index.view(2, 3), x),
        lambda x: sb.layer_norm(x, eps=x.abs().mean()),
        lambda x: sb.segment_reduce(x, index[:1].repeat(2), "amax", fill=x.min()),
        lambda x: sb.partial("sum", x).result(),
        lambda x: x + sb.sum(array).item() + sb.sum([1, 2]).item(),
    ]:
        check(torch.compile(function, backend="aot_eager")(x), function(x))
    with pytest.raises(Exception, match="without a ScatterPlan"):
        torch.compile(lambda x: sb.index_reduce(x[:2], 0, plan, x, "sum"), fullgraph=True)(x)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, w):
        return self.function(x, w)


@each_call
def test_an_exported_program_is_differentiable(name, device):
    length = torch.export.Dim.DYNAMIC
    shapes, examples = ({1: length}, {0: length}), tuple(inputs(device=device))
    program = torch.export.export(Module(CALLS[name]), examples, dynamic_shapes=shapes)
    assert "samebits.call" in program.graph_module.code
    check_with_gradients(name, program.module(), inputs(n=50, device=device))


def test_strict_export_decompositions_and_make_fx():
    def model(x, w):
        return sb.sum(sb.layer_norm(x, w), 1)

    leaves = tuple(inputs())
    program = torch.export.export(Module(model), leaves, strict=True)
    for graph in (program.module(), program.run_decompositions().module(), make_fx(model)(*leaves)):
        assert "samebits" in graph.code
        others = [x.detach().flip(0) for x in leaves]
        check(graph(*others), model(*others))


def test_a_saved_program_opens_in_another_process():
    leaves, stored = tuple(x.detach() for x in inputs()), io.BytesIO()
    torch.export.save(torch.export.export(Module(CALLS["vecdot"]), leaves), stored)
    script = """
import io, sys, torch, samebits.torch
program = torch.export.load(io.BytesIO(sys.stdin.buffer.read()))
print(program.module()(*program.example_inputs[0]).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], input=stored.getvalue())
    assert printed.decode().strip() == str(CALLS["vecdot"](*leaves).tolist())


@each_call
@pytest.mark.parametrize("axes", [(0, 0), (1, None), (None, 0)], ids=str)
def test_vmap_gives_each_sample_its_own_bits(name, axes, device):
    batch = inputs(3, device=device)
    mapped = [t[0] if a is None else t.movedim(0, a) for t, a in zip(batch, axes, strict=True)]
    samples = [
        [t[0 if a is None else i] for t, a in zip(batch, axes, strict=True)] for i in range(3)
    ]
    results = (
        torch.vmap(CALLS[name], axes)(*mapped),
        torch.stack([CALLS[name](*s) for s in samples]),
    )
    check(*results)
    gradients = (
        torch.autograd.grad(y, batch, upstream(y), materialize_grads=True) for y in results
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@each_call
def test_gradients_for_each_sample(name, device):
    def loss(x, w):
        y = CALLS[name](x, w)
        return (y * upstream(y)).sum()

    batch = [t.detach().double().requires_grad_() for t in inputs(2, device=device)]
    gradient = torch.func.grad(loss, (0, 1))
    expected = torch.autograd.grad(sum(map(loss, *batch)), batch, materialize_grads=True)
    torch.testing.assert_close(gradient(batch[0][1], batch[1][1]), [g[1] for g in expected])
    torch.testing.assert_close(torch.vmap(gradient)(*batch), expected)


def test_a_batch_is_one_call_where_it_can_be():
    x, w = (t.detach() for t in inputs(3))
    for name in ("sum", "vecdot", "rms_norm", "index_reduce", "scatter_reduce", "matmul"):
        graph = make_fx(torch.vmap(CALLS[name], (0, None)))(x, w[0])
        assert graph.code.count("samebits.run") == 1, name


def test_transforms_nest_and_compile():
    x = inputs(2, 3)[0].detach()
    check(torch.vmap(torch.vmap(sb.var))(x), sb.var(x, (2, 3)))
    check(torch.vmap(sb.sum)(x.flatten()), x.flatten())
    assert torch.vmap(sb.sum)(x[:0]).shape == (0,)
    row = x[0, 0, 0, :5].double()
    hessians = (
        torch.func.jacrev(torch.func.grad(f))(row) for f in (sb.std, lambda x: x.std(False))
    )
    torch.testing.assert_close(*hessians)
    per_sample = torch.vmap(torch.func.grad(sb.logsumexp))
    compiled = torch.compile(per_sample, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(x), per_sample(x))


def test_a_call_that_vmap_does_not_touch_is_an_ordinary_one():
    table, index = inputs()[0], torch.tensor([[0, 1]])
    with torch.no_grad():
        scaled = torch.vmap(lambda row: row * sb.embedding_bag(index, table)[0])(table)
        check(scaled, table * sb.embedding_bag(index, table))


def test_what_a_transform_refuses():
    x = inputs()[0].detach()
    plan, index = sb.ScatterPlan(rows(x[0]), 37), torch.zeros(1, 2, dtype=torch.int64)
    for function, error, cause in [
        (lambda row: sb.sum(row, 1), IndexError, "axis 1 is out of range for an array of 1 dim"),
        (lambda row: sb.sum(row, -2), IndexError, "axis -2 is out of range"),
        (lambda row: sb.sum(row, out=torch.empty(())), ValueError, "out cannot be used"),
        (lambda row: sb.index_reduce(row, 0, plan, row, "sum"), TypeError, "pass its index"),
        (lambda row: sb.embedding_bag(index, row[None]), TypeError, "embedding_bag cannot"),
        (
            lambda row: sb.batch_norm(row[:, None], *torch.ones(2, 1), training=True),
            ValueError,
            "running statistics",
        ),
    ]:
        with pytest.raises(error, match=cause):
            torch.vmap(function)(x)
    with pytest.raises(ValueError, match="forward mode"):
        torch.func.jvp(sb.sum, (x,), (x,))
