"""The override gives the reference's bits, by our route, and leaves stock torch behind it."""

import subprocess
import sys

import formulas
import numpy as np
import pytest
import reference
import torch
import torch.nn.functional as F
from support import assert_same_bits, capturing, sample
from test_groups import by_rows, skewed

import samebits.torch
from samebits.torch import FallthroughError, override

X = sample((6, 3001, 5))
INDEX = skewed(3001, 40)
ROWS = X[0]
ZEROS = np.zeros((40, 5), "f4")
SCATTERED = by_rows("sum", ZEROS, INDEX, ROWS)
WEIGHT = sample(5, seed=1)
ON_DEVICE = {}


def first(op, axis, **arguments):
    return formulas.reduce(op, X, axis, **arguments)[0]


def zeros(x):
    return x.new_zeros(40, 5)


def index(x):
    return ON_DEVICE["index"]


def segments(x):
    return torch.tensor([1000, 2001], device=x.device)


# The operator in stats(), a program, and its bits.
PROGRAMS = [
    ("sum", lambda x: x.sum(), reference.reduce("sum", X)),
    ("sum", lambda x: x.sum(1, dtype=torch.float64), reference.reduce("sum", X, 1, dtype="f8")),
    ("mean", lambda x: x.mean(), reference.reduce("mean", X)),
    ("mean", lambda x: x.half().mean(1), reference.reduce("mean", X.astype("f2"), 1)),
    ("nansum", lambda x: x.nansum((0, 1)), reference.reduce("sum", X, (0, 1))),
    ("nanmean", lambda x: x.half().nanmean(1), reference.reduce("mean", X.astype("f2"), 1)),
    ("prod", lambda x: (x / 64 + 1).prod(1), reference.reduce("prod", X / 64 + 1, 1)),
    ("amax", lambda x: x.amax(1), first("amax", 1)),
    ("aminmax", lambda x: x.aminmax(dim=1).min, first("amin", 1)),
    ("max", lambda x: x.max(1).indices, first("argmax", 1)),
    ("argmin", lambda x: x.argmin(), first("argmin", None)),
    ("all", lambda x: x.all(1), first("all", 1)),
    ("count_nonzero", lambda x: x.count_nonzero(), first("count_nonzero", None)),
    ("var", lambda x: x.var(1), first("var", 1, correction=1)),
    ("std_mean", lambda x: torch.std_mean(x, 1, correction=0)[0], first("std", 1)),
    ("vector_norm", lambda x: x.norm(3, 1), first("vector_norm", 1, ord=3)),
    ("foreach_norm", lambda x: torch._foreach_norm([x, x[0]])[0], first("vector_norm", None)),
    ("logsumexp", lambda x: x.logsumexp(1), first("logsumexp", 1)),
    ("softmax", lambda x: x.softmax(1), formulas.normalize("softmax", X, 1)),
    ("log_softmax", lambda x: x.log_softmax(1), formulas.normalize("log_softmax", X, 1)),
    (
        "rms_norm",
        lambda x: F.rms_norm(x, [5], ON_DEVICE["weight"], 1e-6),
        formulas.normalize("rms_norm", X, weight=WEIGHT),
    ),
    (
        "index_add",
        lambda x: zeros(x).index_add_(0, index(x), x[0], alpha=3),
        by_rows("sum", ZEROS, INDEX, ROWS * 3),
    ),
    (
        "scatter_add",
        lambda x: zeros(x).scatter_add(0, index(x)[:, None].expand(-1, 5), x[0]),
        SCATTERED,
    ),
    (
        "scatter_reduce",
        lambda x: zeros(x).scatter_reduce_(0, index(x)[:, None].repeat(1, 5), x[0], "mean"),
        by_rows("mean", ZEROS, INDEX, ROWS),
    ),
    (
        "index_reduce",
        lambda x: zeros(x).index_reduce(0, index(x), x[0], "mean"),
        by_rows("mean", ZEROS, INDEX, ROWS),
    ),
    (
        "index_put",
        lambda x: zeros(x).index_put_((index(x) - 40,), x[0], accumulate=True),
        SCATTERED,
    ),
    (
        "segment_reduce",
        lambda x: torch.segment_reduce(x[0], "sum", lengths=segments(x)),
        np.stack([reference.reduce("sum", part, 0) for part in np.split(ROWS, [1000])]),
    ),
]

# The same for the gradient of a 40 x 5 table, with ROWS as the gradient of the program's result.
BACKWARDS = [
    ("index_add", lambda table: table.index_select(0, index(table)), SCATTERED),
    ("scatter_add", lambda table: table.gather(0, index(table)[:, None].expand(-1, 5)), SCATTERED),
    ("index_put", lambda table: table[index(table)], SCATTERED),
    ("embedding_dense_backward", lambda table: F.embedding(index(table), table), SCATTERED),
    (
        "sum",
        lambda table: table[0].expand(3001, 5) * 1,
        np.concatenate([reference.reduce("sum", ROWS, 0)[None], ZEROS[1:]]),
    ),
]


@pytest.fixture(autouse=True)
def fresh_state(request):
    device = request.getfixturevalue("device") if "device" in request.fixturenames else "cpu"
    ON_DEVICE.update(index=on(device, INDEX), weight=on(device, WEIGHT))
    samebits.torch.stats(reset=True)
    yield
    assert not samebits.torch.is_enabled()


def served():
    return samebits.torch.stats(reset=True)["served"]


def on(device, array):
    return torch.from_numpy(array).to(device)


def check(actual, expected, context=""):
    assert_same_bits(actual.detach().cpu().numpy(), expected, context)


def test_programs_get_the_references_bits(device):
    with override(strict=True):
        for name, program, expected in PROGRAMS:
            for x in (on(device, X), on(device, np.asfortranarray(X)).requires_grad_()):
                check(program(x), expected, name)
                assert name in served()
            with torch.inference_mode():
                check(program(on(device, X)), expected, name)


def test_backward_passes_are_ordered(device):
    with override(strict=True):
        for name, program, expected in BACKWARDS:
            table = on(device, ZEROS).requires_grad_()
            program(table).backward(on(device, ROWS))
            check(table.grad, expected, name)
            assert name in served()


@pytest.mark.parametrize(
    "function",
    [lambda x: x.softmax(-1), lambda x: x.log_softmax(-1), lambda x: F.rms_norm(x, [3001])],
)
def test_a_rows_gradient_does_not_depend_on_its_batch_or_layout(function, device):
    def gradient(x, grad):
        return torch.autograd.grad(function(x.requires_grad_()), x, grad)[0]

    x, grad = on(device, X[0].T), on(device, X[1].T)
    with override(strict=True):
        batch = gradient(x, grad)
        assert {"softmax_backward", "log_softmax_backward", "rms_norm"} & served().keys()
        check(gradient(x[2].detach().contiguous(), grad[2].contiguous()), batch[2].cpu().numpy())


def test_put_accumulates_in_order(device):
    with override(strict=True):
        x = torch.zeros(5, 8, device=device).T.put_(on(device, INDEX), on(device, ROWS[:, 0]), True)
    check(x, SCATTERED[:, 0].reshape(8, 5))


def test_the_composites_keep_torchs_manners(device):
    from torch.testing._internal.two_tensor import TwoTensor

    x = on(device, sample((2, 3, 4, 5))).contiguous(memory_format=torch.channels_last)
    large = torch.tensor([1e20, 2e20, -1e20], device=device, requires_grad=True)
    with override():
        assert F.rms_norm(x, [5]).stride() == x.stride()
        torch.testing.assert_close(F.rms_norm(TwoTensor(x, x), [5]).a, F.rms_norm(x, [5]))
        assert torch.autograd.grad(F.rms_norm(large, [3])[0], large)[0].all()
        with pytest.raises(RuntimeError, match="automatic differentiation"):
            torch.nanmean(large, 0, out=x.new_empty(()))
    assert samebits.torch.stats()["fell_through"] == {"rms_norm": 1}


def test_out_is_resized_and_converts(device):
    out = torch.empty(0, dtype=torch.float64, device=device)
    with override(strict=True):
        assert torch.sum(on(device, X), 1, out=out) is out
        check(out.clone(), reference.reduce("sum", X, 1, dtype="f8"))
        with pytest.warns(UserWarning, match="was resized"):
            torch.mean(on(device, X), 0, out=out)


def test_index_put_over_several_axes_and_masks(device):
    x, rows, columns = (
        on(device, X[:, :9].copy()),
        on(device, np.array([[0], [5], [0]])),
        on(device, np.array([4, -1])),
    )
    cases = [
        ((rows, None, columns), (3, 2, 9)),
        ((None, rows, columns), (6, 3, 2)),
        ((x[:, :, 0] > 0,), (5,)),
        ((None, None, columns), ()),
    ]
    for target in (x, x.permute(2, 1, 0).contiguous().permute(2, 1, 0)):
        for indices, shape in cases:
            values = on(device, sample(shape, seed=3))
            expected = torch.ops.aten.index_put(target, indices, values, True)
            with override(strict=True):
                torch.testing.assert_close(
                    torch.ops.aten.index_put(target, indices, values, True), expected
                )
            assert "index_put" in served()
    if device == "cpu":
        with override(), pytest.raises(IndexError, match="index 9 is out of bounds"):
            x.index_put_((torch.tensor(0), torch.tensor(9)), x[0, 0].clone(), accumulate=True)


def test_nesting_orders_and_exceptions(device):
    row = sample(100_000)
    x = on(device, row)
    stock = x.sum()
    with pytest.raises(ZeroDivisionError), override():
        with override(strict=True, order="inner_tree"):
            check(x.sum(), reference.reduce("sum", row, order="inner_tree"))
        check(x.sum(), reference.reduce("sum", row))
        x.to_sparse().sum(0)
        raise ZeroDivisionError
    assert served()["sum"] >= 2
    assert torch.equal(x.sum(), stock)
    assert not served()
    with pytest.raises(ValueError, match="order must be"):
        samebits.torch.enable(order="fast")


def test_what_is_not_covered_is_counted_or_refused(device):
    x, target = on(device, X[0, :4]), torch.ones(2, dtype=torch.complex64, device=device)
    where = torch.zeros(2, dtype=torch.int64, device=device)
    for name, program in [
        ("sum", lambda: x.to_sparse().sum(0).to_dense()),
        ("logsumexp", lambda: x.to(torch.complex64).logsumexp(0)),
        ("scatter", lambda: x[0].scatter(0, where, 2.0, reduce="add")),
        ("powsum", lambda: torch.ops.aten.linalg__powsum(x, 3)),
        ("rms_norm", lambda: torch.func.grad(lambda t: F.rms_norm(t, [5])[0, 0])(x)),
    ]:
        expected = program()
        with override():
            torch.testing.assert_close(program(), expected)
        assert samebits.torch.stats(reset=True)["fell_through"][name] >= 1
        with override(strict=True), pytest.raises(FallthroughError):
            program()
    with override(strict=True), pytest.raises(RuntimeError):
        target.scatter_reduce_(0, where, target * 2, "prod")
    assert target.tolist() == [1, 1]


def test_torch_compile_keeps_the_bits(device):
    def everything(x):
        return [program(x) for _, program, _ in PROGRAMS]

    def lookups(tables):
        return [program(table) for table, (_, program, _) in zip(tables, BACKWARDS, strict=True)]

    compiled = torch.compile(everything, fullgraph=True)
    tables = [on(device, ZEROS).requires_grad_() for _ in BACKWARDS]
    with override(strict=True):
        for mode in (torch.enable_grad, torch.inference_mode):
            with mode():
                results = compiled(on(device, X))
            for result, (name, _, expected) in zip(results, PROGRAMS, strict=True):
                check(result, expected, name)
            assert served().keys() >= {name for name, _, _ in PROGRAMS}
        torch.autograd.backward(
            torch.compile(lookups, fullgraph=True)(tables), [on(device, ROWS)] * len(tables)
        )
    for table, (name, _, expected) in zip(tables, BACKWARDS, strict=True):
        check(table.grad, expected, name)


def test_what_was_compiled_before_enable_is_compiled_again(device):
    def loss(x):
        return F.rms_norm(x, [3001, 5]).log_softmax(1).softmax(1)[:, :7].sum()

    def gradient(function):
        x = on(device, X).requires_grad_()
        return torch.autograd.grad(function(x), x)[0]

    compiled = torch.compile(loss)
    gradient(compiled)
    assert not served()
    with override(strict=True):
        actual = gradient(compiled)
        assert served().keys() >= {"rms_norm", "softmax_backward", "log_softmax_backward", "sum"}
        torch.testing.assert_close(actual, gradient(loss))


@pytest.mark.gpu
def test_no_call_waits_and_a_graph_replays_them():
    x, where, lengths = on("cuda", X), on("cuda", INDEX), torch.tensor([1000, 2001]).cuda()

    def program():
        return [
            x.var(1),
            x.softmax(1),
            zeros(x).index_add_(0, where, x[0]),
            zeros(x).index_put_((where,), x[0], accumulate=True),
            torch.ops.aten.embedding_dense_backward(x[0], where, 40, 39, False),
            torch.segment_reduce(x[0], "mean", lengths=lengths),
        ]

    graph = torch.cuda.CUDAGraph()
    with override(strict=True):
        expected = program()
        x.neg_()
        with capturing(graph):  # in which any wait is an error
            results = program()
    x.neg_()
    graph.replay()
    for result, wanted in zip(results, expected, strict=True):
        check(result, wanted.cpu().numpy())
    check(results[2], SCATTERED)


@pytest.mark.gpu
def test_a_bad_index_on_the_gpu_fails_an_assertion():
    program = """
import torch, samebits.torch
samebits.torch.enable()
x = torch.zeros(3, device="cuda")
x.index_add_(0, torch.tensor([0, 3], device="cuda"), x[:2].clone())
torch.cuda.synchronize()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "samebits: 3 at position 1" in run.stdout
    assert "device-side assert" in run.stderr
