"""Which inputs the override serves, which it leaves to torch's errors, and at what cost."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from support import assert_same_bits, capturing, sample

import samebits.torch
from samebits.torch import _dense, override

# Views of a 12 x 14 x 16 tensor.
LAYOUTS = [
    lambda x: x,
    lambda x: x.permute(2, 0, 1),
    lambda x: x.permute(1, 0, 2),
    lambda x: x[1:, 2:9, 3:],
    lambda x: x[::2, 1::3, ::2].permute(2, 1, 0),
]


@pytest.fixture(autouse=True)
def fresh_counts():
    samebits.torch.stats(reset=True)


def accumulations(x, entries):
    """In-place programs for a tensor shaped as `x`, whose indices repeat and count from the end."""
    random = np.random.default_rng(entries)

    def values(*shape):
        return torch.from_numpy(sample(shape, seed=entries)).to(x)

    i, j, k = (torch.from_numpy(random.integers(-2, 2, entries)).to(x.device) for _ in range(3))
    mask = torch.zeros(x.shape[1:], dtype=torch.bool, device=x.device)
    mask[j, k] = True
    for indices, added in [
        ((i, j, k), values(entries)),
        ((i, j), values(entries, x.shape[2])),
        ((i, None, k[:, None]), values(entries, entries, 1)),
        ((None, j, k), values(entries)),
        ((None, mask), values(x.shape[0], 1)),
        ((i[:0], j[:0]), values(1)),
    ]:
        yield lambda t, indices=indices, added=added: torch.ops.aten.index_put_(
            t, indices, added, True
        )
    yield lambda t: t.put_(i * 37 + j, values(entries), accumulate=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.complex64])
@pytest.mark.parametrize("entries", [9, 70])
def test_accumulating_puts_give_the_same_bits_for_any_strides(dtype, entries, device):
    whole = torch.from_numpy(sample((12, 14, 16), seed=1)).to(device, dtype)
    whole[:, 5], whole[:, 6] = -0.0, -torch.nan  # which any arithmetic would change
    for layout in LAYOUTS:
        for program in accumulations(layout(whole), entries):
            actual, expected = whole.clone(), whole.clone()
            with override(strict=True):
                program(layout(actual))
                layout(expected).copy_(program(layout(whole).clone().contiguous()))
            assert torch.equal(actual.view(torch.uint8), expected.view(torch.uint8))
            if dtype != torch.float16:
                stock = program(layout(whole.clone()))
                torch.testing.assert_close(
                    layout(actual), stock, rtol=1e-3, atol=1e-2, equal_nan=True
                )


def test_a_put_into_an_unsigned_target_wraps(device):
    x, index = torch.zeros(9, 9, dtype=torch.uint16, device=device).T, torch.tensor([1, 1])
    with override(strict=True):
        x.index_put_((index, index), torch.tensor(40_000, dtype=torch.uint16), accumulate=True)
    assert x[1, 1].item() == 80_000 - 2**16


@pytest.mark.parametrize("layout", [torch.t, lambda x: x[1:, ::2]])
def test_a_few_values_take_little_memory_in_a_large_target(layout):
    x, index, values = layout(torch.zeros(2000, 2000)), torch.arange(10), torch.ones(10)
    with override(strict=True), torch.profiler.profile(profile_memory=True) as profile:
        x.index_put_((index, index), values, accumulate=True)
        x.put_(index, values, accumulate=True)
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 100_000
    assert (x[0, 0], x[9, 9], x[0, 9], x.sum()) == (2, 1, 1, 20)


@pytest.mark.gpu
def test_a_graph_replays_puts_into_a_transposed_target():
    x = torch.zeros(300, 200, device="cuda").T
    index, values = torch.tensor([7, -1, 7]).cuda(), torch.tensor([1.0, 2, 4]).cuda()

    def program():
        x.index_put_((index, index), values, accumulate=True)
        x.put_(index, values, accumulate=True)

    graph = torch.cuda.CUDAGraph()
    with override(strict=True):
        program()
        with capturing(graph):  # in which any wait is an error
            program()
    graph.replay()
    assert (x[7, 7], x[0, 7], x[-1, -1], x.sum()) == (10, 10, 8, 28)


def outcome(program):
    try:
        return program().tolist()
    except Exception as error:
        return type(error), str(error)


def assert_as_stock(program):
    expected = outcome(program)
    for strict in (False, True):
        with override(strict):
            assert outcome(program) == expected
    assert not samebits.torch.stats()["fell_through"]


@pytest.mark.parametrize("bad", [(40, 0), (0, 30), (-41, 0), (1, -31), (2**62, 2**62)])
def test_a_bad_index_raises_torchs_error_for_any_strides(bad):
    x, indices = torch.zeros(30, 40).T, tuple(torch.tensor([entry]) for entry in bad)
    assert_as_stock(lambda: x.index_put_(indices, torch.ones(1), accumulate=True))
    assert_as_stock(lambda: x.put_(torch.tensor([1200 + abs(bad[0])]), torch.ones(1), True))
    assert_as_stock(lambda: x.put_(torch.tensor([-1201]), torch.ones(1), True))
    assert not x.any()


def test_values_that_share_the_targets_memory(device):
    index = torch.tensor([1, 0, 1], device=device)
    for program in [
        lambda x: x[:, 0].index_put_((index,), x[:3, 1], accumulate=True),
        lambda x: x[:, 0].put_(index, x[:3, 1], accumulate=True),
        lambda x: x[0].index_put_((index,), x[1, :3], accumulate=True),
    ]:
        assert_as_stock(lambda p=program: p(torch.arange(36, device=device).view(6, 6)))
    for program in [
        lambda x: x.T.index_put_((index, index), x[0, :3], accumulate=True),
        lambda x: x.T.put_(index, x[0, :3], accumulate=True),
        lambda x: x[0].put_(x[0, :2], index[:2], accumulate=True),
    ]:
        with override(), pytest.raises(RuntimeError, match="single memory location"):
            program(torch.arange(36, device=device).view(6, 6))


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32"]
)
def test_index_dtypes_are_torchs(dtype, device):
    x = torch.tensor([1.0, 2, 4], device=device)
    index = torch.tensor([1, 1, 1], device=device).to(getattr(torch, dtype))
    for program in [
        lambda: x.scatter_add(0, index, x),
        lambda: x.scatter_reduce(0, index, x, "amax"),
        lambda: x.index_add(0, index, x),
        lambda: x.index_reduce(0, index, x, "prod"),
        lambda: x.index_put((index,), x, accumulate=True),
        lambda: x.put(index, x, accumulate=True),
        lambda: torch.segment_reduce(x, "sum", lengths=index, unsafe=True),
        lambda: torch.ops.aten.embedding_dense_backward(x[:, None], index, 2, -1, False),
    ]:
        assert_as_stock(program)


def test_bad_arguments_raise_torchs_errors():
    x, index = torch.ones(3), torch.tensor([0, 1, 1])
    for program in [
        lambda: x.sum(2),
        lambda: x.softmax(-2),
        lambda: x[:0].amax(),
        lambda: torch.ops.aten.var.correction(x, correction=1j),
        lambda: torch.linalg.vector_norm(x, 1j),
        lambda: torch._softmax_backward_data(x, x, 3, torch.float32),
        lambda: x.scatter_reduce(0, index, x, "median"),
        lambda: x.index_reduce(0, index, x, "median"),
        lambda: x.index_add(0, index[:2], x),
        lambda: x.index_put((index,), x[:2], accumulate=True),
        lambda: x.index_put((index,), x.double(), accumulate=True),
        lambda: torch.ones(3, 3).index_put((index, index[:2]), x, accumulate=True),
        lambda: torch.segment_reduce(x, "sum"),
        lambda: torch.segment_reduce(x, "median", lengths=index),
        lambda: torch.segment_reduce(x, "sum", lengths=index, axis=1),
        lambda: torch.ops.aten.embedding_dense_backward(x[0], index, 2, -1, False),
    ]:
        assert type(outcome(program)) is tuple
        assert_as_stock(program)


@pytest.mark.parametrize("kind", [TypeError, ValueError, IndexError])
def test_a_bug_in_a_handler_is_no_refusal(kind, monkeypatch):
    def broken(*args):
        raise kind("a bug")

    monkeypatch.setattr(_dense, "_reduce", broken)
    with override(), pytest.raises(kind, match="a bug"):
        torch.ones(3).amax()


def test_pygs_indices(device, pyg):
    edges = torch.from_numpy(np.random.default_rng(0).integers(0, 5, (2, 3001))).to(device)
    x, zeros = torch.from_numpy(sample(3001)).to(device), torch.zeros(5, device=device)
    expected = samebits.index_reduce(zeros, 0, edges[1], x, "sum").cpu().numpy()
    edge_index = pyg.EdgeIndex(edges, sparse_size=(5, 5))
    with override(strict=True):
        for index in (edge_index[1], pyg.Index(edges[1], dim_size=5)):
            table = zeros.clone().requires_grad_()
            for result in [
                zeros.index_add(0, index, x),
                zeros.scatter_add(0, index, x),
                zeros.scatter_reduce(0, index, x, "sum"),
                zeros.index_put((index,), x, accumulate=True),
                zeros.put(index, x, accumulate=True),
                torch.autograd.grad(table[index], table, x)[0],
                torch.autograd.grad(table.index_select(0, index), table, x)[0],
            ]:
                assert_same_bits(result.cpu().numpy(), expected)
        both = x.expand(2, -1)
        result = zeros.expand(2, -1).scatter_add(1, edge_index, both)
        assert_same_bits(result[1].cpu().numpy(), expected)
        assert torch.equal(
            zeros.index_put((edge_index,), both, True), zeros.index_put((edges,), both, True)
        )


def test_bfloat16_needs_no_ml_dtypes():
    program = """
import sys
sys.modules["ml_dtypes"] = None  # which makes its import fail
import torch, samebits.torch

x = torch.tensor([1, 2, 4], dtype=torch.bfloat16, requires_grad=True)
index, lengths = torch.tensor([0, 2, 2]), torch.tensor([2, 0, 1])

def results():
    for name in "sum nansum mean nanmean prod amax amin var std norm".split():
        yield getattr(x, name)()
    yield from (x.logsumexp(0), x.softmax(0), x.log_softmax(0), torch.rms_norm(x, [3]))
    yield from (x.index_add(0, index, x), x.index_put((index,), x, True), x.put(index, x, True))
    for reduce in ("prod", "mean", "amax", "amin"):
        yield from (x.scatter_reduce(0, index, x, reduce), x.index_reduce(0, index, x, reduce))
    for reduce in ("sum", "prod", "mean", "max", "min"):
        yield torch.segment_reduce(x, reduce, lengths=lengths)

expected = list(results())
with samebits.torch.override(strict=True):
    for actual, wanted in zip(results(), expected, strict=True):
        torch.testing.assert_close(actual, wanted, equal_nan=True)
        actual.sum().backward()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
