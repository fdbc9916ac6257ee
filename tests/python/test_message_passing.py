"""Grouped calls that gather and weigh their sources, and the grouped softmax."""

import hashlib

import formulas
import numpy as np
import pytest
import torch
from support import FLOATS, assert_same_bits, at_offset, place, sample, to_numpy
from test_groups import by_rows, on, skewed

import samebits as sb
from samebits.testing import instruction_set

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def graph(nodes, edges):
    return skewed(edges, nodes - 1), np.random.default_rng(1).integers(
        nodes, size=edges, dtype="i4"
    )


@each_float
@pytest.mark.parametrize("columns", [1, 3, 64])
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_weighted_messages(op, columns, dtype, device):
    index, gather = graph(30, 3000)
    x, weights = sample((30, columns), dtype), sample(3000, dtype, seed=1)
    messages = formulas.widened(x)[gather] * formulas.widened(weights)[:, None]
    wanted = by_rows(op, formulas.widened(x), index, messages).astype(dtype)
    rows, entries, *lists = on(device, at_offset(x, 1), index, gather, weights[::-1].copy()[::-1])
    keywords = dict(zip(("gather", "weights"), lists, strict=True))
    for by in (entries, sb.ScatterPlan(entries, 30)):
        assert_same_bits(sb.index_reduce(rows, 0, by, rows, op, **keywords), wanted)
    each = place(x[gather], device)
    assert_same_bits(sb.index_reduce(rows, 0, entries, each, op, weights=lists[1]), wanted)


@pytest.mark.parametrize("op", ["sum", "prod", "amax", "var", "logsumexp", "argmin"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_gather_stands_for_its_rows(op, axis, device):
    index, gather = graph(20, 500)
    x = sample((20, 20, 3), op=op)
    x, index, gather, rows = on(device, x, index, gather, x.take(gather, axis))
    wanted = to_numpy(sb.index_reduce(x, axis, index, rows, op))
    assert_same_bits(sb.index_reduce(x, axis, index, x, op, gather=gather), wanted)
    offsets = place(np.array([3, 90, 90, 480]), device)
    wanted = to_numpy(sb.segment_reduce(rows, offsets, op, axis=axis))
    assert_same_bits(sb.segment_reduce(x, offsets, op, axis=axis, gather=gather), wanted)


def test_an_exact_sum_gathers_too():
    (index, gather), x = graph(20, 500), sample((20, 5))
    wanted = sb.index_reduce(x, 0, index[::-1], x[gather[::-1]], "sum", order="exact")
    assert_same_bits(sb.index_reduce(x, 0, index, x, "sum", gather=gather, order="exact"), wanted)


@pytest.mark.parametrize("op", ["sum", "mean", "amax", "std", "max_with_index"])
def test_gradients_through_a_gather(op, device):
    torch.manual_seed(0)
    x, src, weights = (
        torch.randn(*s, dtype=torch.float64, device=device) for s in [(2, 4), (2, 5), (8,)]
    )
    index = torch.tensor([0, 2, 2, 0, 1, 2, 0, 1], device=device)
    gather = torch.tensor([3, 3, 0, 1, 4, 1, 4, 0], device=device, dtype=torch.int32)
    plan, offsets = sb.ScatterPlan(index, 4), index.new_tensor([1, 3, 3, 7])

    def function(x, src, weights):
        lists = {"gather": gather} | ({"weights": weights} if op in ("sum", "mean") else {})
        results = [
            sb.index_reduce(x, 1, index, src, op, **lists),
            sb.index_reduce(x, 1, plan, src, op, include_self=False, **lists),
            sb.segment_reduce(src, offsets, op, axis=1, **lists),
        ]
        return torch.cat([r[0] if op.endswith("index") else r for r in results], 1)

    inputs = [t.requires_grad_() for t in (x, src, weights)]
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_the_gradients_have_fixed_bits_and_store_no_row_for_an_edge():
    index, gather = graph(50, 200_000)
    x, weights, grad = sample((50, 128)), sample(200_000, seed=1), sample((50, 128), seed=2)
    inputs = [torch.from_numpy(a).requires_grad_() for a in (x, weights)]
    entries, rows = torch.from_numpy(index), torch.from_numpy(gather)
    with torch.profiler.profile(profile_memory=True) as profile:
        zeros = torch.zeros(50, 128)
        result = sb.index_reduce(
            zeros, 0, entries, inputs[0], "sum", gather=rows, weights=inputs[1]
        )
        result.backward(torch.from_numpy(grad))
    assert max(event.cpu_memory_usage for event in profile.events() if not event.cpu_children) < 2e7
    columns = grad[index, :3] * weights[:, None]
    assert_same_bits(inputs[0].grad.numpy()[:, :3], by_rows("sum", 0 * x[:, :3], gather, columns))
    assert_same_bits(inputs[1].grad.numpy(), sb.sum(grad[index] * x[gather], 1))


@each_float
@pytest.mark.parametrize("columns", [1, 3, 40])
@pytest.mark.parametrize("log", [False, True])
def test_softmax(log, columns, dtype, device):
    index, src = skewed(1500, 30), sample((1500, columns), dtype)
    src[5], src[6, 0], src[-1, -1] = -np.inf, np.nan, np.inf
    wanted = np.empty_like(src)
    for slot in np.unique(index):
        rows = index == slot
        wanted[rows] = formulas.normalize("log_softmax" if log else "softmax", src[rows], 0)
    assert np.isfinite(wanted.astype("f8")).any()
    entries, sources, turned = on(device, index, at_offset(src, 1, 3), src.T.copy())
    for name in sb.info()["instruction_sets"]:
        with instruction_set(name):
            assert_same_bits(sb.index_softmax(sources, entries, 30, log=log), wanted)
    assert_same_bits(sb.index_softmax(sources, entries * 999, 30_000, log=log), wanted)
    sb.index_softmax(turned, sb.ScatterPlan(entries, 30), axis=1, log=log, out=turned)
    assert_same_bits(turned, wanted.T)
    order = np.argsort(index, kind="stable")
    offsets = np.r_[0, np.cumsum(np.bincount(index, minlength=30))][1:-4]
    wanted = wanted[order]
    wanted[: offsets[0]] = wanted[offsets[-1] :] = 0
    assert_same_bits(sb.segment_softmax(*on(device, src[order], offsets), log=log), wanted)


def test_empty_calls(device):
    none, rows = on(device, np.empty(0, int), np.ones((2, 3)))
    assert sb.index_softmax(rows[:0], none, 4).shape == (0, 3)
    assert sb.segment_softmax(rows, place(np.array([1]), device)).tolist() == [[0] * 3] * 2
    assert sb.index_reduce(rows, 0, none, rows * 2, "sum", gather=none).tolist() == rows.tolist()


@pytest.mark.parametrize("log", [False, True])
def test_the_gradient_of_softmax(log, device):
    src = torch.randn(7, 2, dtype=torch.float64, device=device, requires_grad=True)
    index = torch.tensor([0, 2, 2, 0, 3, 2, 0], device=device)

    def function(src):
        by_plan = sb.index_softmax(src, sb.ScatterPlan(index, 4), log=log)
        return by_plan + sb.segment_softmax(src, index.new_tensor([1, 3, 3, 6]), log=log)

    assert torch.autograd.gradcheck(function, src) and torch.autograd.gradgradcheck(function, src)


def test_graph_attention_compiles_and_maps():
    index, gather = map(torch.from_numpy, graph(10, 60))
    heads, scores = (
        torch.randn(3, 10, 4, requires_grad=True),
        torch.randn(3, 60, requires_grad=True),
    )

    def attend(x, scores):
        weights = sb.index_softmax(scores, index, 10)
        return sb.index_reduce(
            torch.zeros_like(x), 0, index, x, "sum", gather=gather, weights=weights
        )

    def outcome(function):
        result = function(heads, scores)
        return result, *torch.autograd.grad(result.square().sum(), (heads, scores))

    wanted = outcome(lambda *inputs: torch.stack(list(map(attend, *inputs))))
    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    for function in (torch.vmap(attend), lambda *inputs: torch.stack(list(map(compiled, *inputs)))):
        assert all(map(torch.equal, outcome(function), wanted))
    each = torch.vmap(torch.func.grad(lambda *own: attend(*own).square().sum(), (0, 1)))
    assert all(map(torch.equal, each(heads, scores), wanted[1:]))


def test_pinned_hashes(device):
    index, gather = np.arange(5000) ** 2 % 37, np.arange(5000) ** 3 % 41
    x, scores = (np.arange(n, dtype="f4") % 113 / np.float32(17) for n in (41 * 6, 5000))
    x, scores, index, gather = on(device, x.reshape(41, 6), scores, index, gather)
    weights = sb.index_softmax(scores, index, 41)
    results = [weights, sb.index_reduce(x, 0, index, x, "sum", gather=gather, weights=weights)]
    results += [sb.index_reduce(x, 0, index, x, op, gather=gather) for op in ("std", "logsumexp")]
    results += [sb.average(scores, weights=weights), sb.nanvar(scores)]
    digest = hashlib.sha256(b"".join(to_numpy(result).tobytes() for result in results))
    assert digest.hexdigest()[:16] == "abae21f4701042f2"


@pytest.mark.parametrize(
    ("op", "keywords", "error", "cause"),
    [
        ("sum", {"gather": [0, 3]}, IndexError, "index 3 at position 1"),
        ("sum", {"gather": [0]}, ValueError, "2 entries but gather has 1"),
        ("sum", {"gather": [0.0, 1.0]}, sb.DTypeError, "gather must be of an integer dtype"),
        ("sum", {"gather": torch.zeros(2)}, TypeError, "gather is a Tensor"),
        ("sum", {"gather": [0, 1], "weights": [1.0]}, ValueError, "weights has the shape"),
        ("sum", {"gather": [0, 1], "weights": [1, 1]}, sb.DTypeError, "must share a real"),
        ("amax", {"gather": [0, 1], "weights": [1.0, 1]}, ValueError, "only sum and mean"),
    ],
)
def test_a_bad_gather_writes_nothing(op, keywords, error, cause):
    out = np.full(2, 7.0)
    with pytest.raises(error, match=cause):
        sb.index_reduce(np.ones(2), 0, [0, 1], np.ones(3), op, out=out, **keywords)
    assert out.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda x: sb.index_softmax(x, [0, 2], 2, out=x), IndexError, "index 2 at position 1"),
        (lambda x: sb.index_softmax(x, [0], 2, out=x), ValueError, "1 entries but src has 2"),
        (lambda x: sb.index_softmax(x, [0, 1], out=x), TypeError, "needs size"),
        (lambda x: sb.index_softmax(x, sb.ScatterPlan([0, 1], 2), 3), ValueError, "for 2 slots"),
        (lambda x: sb.index_softmax([1, 2], [0, 1], 2), sb.DTypeError, "real floating-point"),
        (lambda x: sb.index_softmax(x, [0, 1], 2, out=x[::-1]), ValueError, "overlaps"),
        (lambda x: sb.segment_softmax(x, [1, 0], out=x), ValueError, "out of order"),
    ],
)
def test_a_bad_softmax_writes_nothing(call, error, cause):
    x = np.full(2, 7.0)
    with pytest.raises(error, match=cause):
        call(x)
    assert x.tolist() == [7, 7]


@pytest.mark.gpu
def test_an_unchecked_bad_gather_reduces_nothing():
    x, index, gather = on("cuda", np.ones(2), np.array([0, 1]), np.array([0, 2**40]))
    assert sb.index_reduce(x, 0, index, x, "sum", gather=gather, check=False).tolist() == [1, 1]
    with pytest.raises(IndexError, match="at position 1"):
        sb.check_indices()
