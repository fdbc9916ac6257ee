"""Gradients that are easy to get wrong, by direct calls and under the override."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import samebits as sb
from samebits.torch import override

INF, NAN = math.inf, math.nan
HALVES = [torch.float16, torch.bfloat16]
FLOATS = [*HALVES, torch.float32, torch.float64]
GROUPINGS = ["scatter", "index", "segment"]

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce")


class TorchCalls:
    """Torch's operators under the names and defaults of the direct calls."""

    def __getattr__(self, name):
        function = getattr(torch.linalg if name == "vector_norm" else torch, name)
        defaults = {"correction": 0} if name.startswith(("var", "std")) else {}
        return lambda x, axis, **more: function(x, dim=axis, **defaults, **more)

    scatter_reduce = staticmethod(torch.scatter_reduce)
    index_reduce = staticmethod(torch.index_reduce)

    def segment_reduce(self, src, offsets, reduce):
        return torch.segment_reduce(src, reduce.removeprefix("a"), offsets=offsets)

    def rms_norm(self, x, eps):
        return F.rms_norm(x, x.shape[-1:], eps=eps)


STOCK = TorchCalls()


@pytest.fixture(params=["direct", "override"])
def calls(request):
    if request.param == "direct":
        yield sb
    else:
        with override(strict=True):
            yield STOCK


def gradient(function, x, upstream=1):
    x = x.detach().requires_grad_()
    y = function(x)
    return torch.autograd.grad(y, x, torch.as_tensor(upstream, dtype=y.dtype).to(y).expand_as(y))[0]


def assert_near(actual, expected, ulps=4):
    """Within a few units in the last place, or one for a half type, which is rounded once."""
    info = torch.finfo(actual.dtype)
    rtol = info.eps * (1 if actual.dtype in HALVES else ulps)
    expected = torch.as_tensor(expected, dtype=torch.float64).cpu().to(actual.dtype)
    torch.testing.assert_close(
        actual.cpu(),
        expected.expand_as(actual),
        rtol=rtol,
        atol=info.tiny * info.eps,
        equal_nan=True,
    )


def first_of_two_groups(calls, grouping, reduce, src):
    """Every source goes to the first slot."""
    if grouping == "dense":
        return getattr(calls, reduce)(src, 0)
    if grouping == "segment":
        offsets = torch.tensor([0, len(src), len(src)], device=src.device)
        return calls.segment_reduce(src, offsets, reduce)[0]
    index = torch.zeros(len(src), dtype=torch.int64, device=src.device)
    function = getattr(calls, f"{grouping}_reduce")
    return function(src.new_zeros(2), 0, index, src, reduce, include_self=False)[0]


@pytest.mark.parametrize("grouping", ["dense", *GROUPINGS])
def test_counts_do_not_pass_through_a_half_type(calls, grouping, device):
    for dtype, count in [(torch.float16, 70_000), (torch.bfloat16, 257)]:
        src = torch.ones(count, dtype=dtype, device=device)
        for op in ("mean", "amax", "amin"):
            actual = gradient(
                lambda s, op=op: first_of_two_groups(calls, grouping, op, s), src, 1024
            )
            assert torch.equal(actual, torch.full_like(src, 1024 / count))


def test_dense_counts_of_ties_and_of_numbers(calls, device):
    x = torch.ones(70_000, dtype=torch.float16, device=device)
    functions = [lambda x: calls.nanmean(x, 0), lambda x: calls.vector_norm(x, 0, ord=INF)]
    functions += [lambda x: sb.aminmax(x)[1]] if calls is sb else [torch.max, torch.min]
    for function in functions:
        assert_near(gradient(function, x, 1024), 1024 / 70_000)


@pytest.mark.parametrize("grouping", ["scatter", "index"])
def test_an_old_value_ties_only_if_it_is_included(calls, grouping, device):
    values = torch.tensor([4, 2.5, 0.5, 4, -1, 2.5], device=device)
    index = torch.tensor([0, 0, 1, 1], device=device)
    reduce = getattr(calls, f"{grouping}_reduce")
    for included, expected in [(False, [0, 0, 0, 1, 0, 1]), (True, [0.5, 0.5, 0, 0.5, 0, 0.5])]:
        actual = gradient(
            lambda v, i=included: reduce(v[:2], 0, index, v[2:], "amax", include_self=i), values
        )
        assert actual.tolist() == expected


@pytest.mark.parametrize("grouping", ["dense", *GROUPINGS])
def test_ties_share_a_negative_gradient(calls, grouping, device):
    x = torch.tensor([6.0, 2, 6], device=device)
    actual = gradient(lambda x: first_of_two_groups(calls, grouping, "amax", x), x, -1)
    assert actual.tolist() == [-0.5, 0, -0.5]


def test_an_extremum_with_its_index_has_one_winner(device):
    x = torch.tensor([[1, 7], [7, NAN]], dtype=torch.float16, device=device)
    assert gradient(lambda x: sb.max_with_index(x, 0)[0], x, 3).tolist() == [[0, 0], [3, 3]]
    assert gradient(lambda x: sb.min_with_index(x[0, [0, 0]])[0], x).tolist() == [[1, 0], [0, 0]]


def test_logsumexp_of_large_and_infinite_values(calls, device):
    rows, expected = zip(
        ([-1e9] * 4, [0.25] * 4),
        ([3e38, 3e38, -3e38, 0], [0.5, 0.5, 0, 0]),
        ([-INF, 5, 5, -INF], [0, 0.5, 0.5, 0]),
        ([-INF] * 4, [0] * 4),
        ([INF, 1, INF, -INF], [0.5, 0, 0.5, 0]),
        ([NAN, 1, 2, 3], [NAN] * 4),
        strict=True,
    )
    x = torch.tensor(rows, device=device)
    assert_near(gradient(lambda x: calls.logsumexp(x.view(6, 2, 2), (1, 2)), x), expected)


def exact_products_of_others(values, upstream):
    def rounded(value):
        return float(value) if abs(value) < 2**1024 else INF if value > 0 else -INF

    def without(value):
        others = list(values)
        others.remove(value)
        finite = Fraction(upstream) * math.prod(Fraction(v) for v in others if math.isfinite(v))
        special = [v for v in others if not math.isfinite(v)]
        return math.prod(special, start=(finite > 0) - (finite < 0)) if special else rounded(finite)

    known = {value: without(value) for value in set(values)}
    return [known[value] for value in values]


@pytest.mark.parametrize("grouping", ["dense", *GROUPINGS])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_products_out_of_range_and_with_special_factors(calls, grouping, dtype, device):
    big = 1e200 if dtype == torch.float64 else 1e25
    for values, upstream in [
        ([100] * 30 + [0, 0], 1),
        ([big, big, 0, -1 / big, 1 / big], 1),
        ([big, big, 0], 1),
        ([1 / big, 1 / big, 0, big], 1),
        ([big, -big, 3], 1),
        ([1 / big, 1 / big, -3], 1),
        ([big**-0.8, big**-0.8, big, 3], 1),
        ([big, big, big], 0),
        ([big, big, 3], 2.0**-80),
        ([1.375] * 300 + [0.75] * 330, 1),
        ([INF, -2, 3], 1),
        ([-INF, 0, 3], 1),
        ([NAN, 2, 3], 1),
    ]:
        x = torch.tensor(values, dtype=dtype, device=device)
        actual = gradient(lambda x: first_of_two_groups(calls, grouping, "prod", x), x, upstream)
        assert_near(actual, exact_products_of_others(x.tolist(), upstream), ulps=256)
    x = torch.tensor([2, -3, 5, 7], dtype=dtype, device=device)
    actual = gradient(lambda x: first_of_two_groups(calls, grouping, "prod", x), x)
    assert actual.tolist() == [-105, 70, -42, -30]


@pytest.mark.parametrize("op", ["sum", "mean", "prod", "amax", "amin"])
def test_what_is_outside_every_segment_gets_zero(calls, op, device):
    outside = [NAN, INF, 0, 1e30, 1e30]
    x = torch.tensor([*outside, 2, 2, *outside], device=device)
    offsets = torch.tensor([5, 7], device=device)
    inside = {"sum": 1, "prod": 2}.get(op, 0.5)
    actual = gradient(lambda x: calls.segment_reduce(x, offsets, op), x)
    assert actual.tolist() == [0] * 5 + [inside] * 2 + [0] * 5


def closed_form(name, x, order=2):
    """The gradient of a line, in float64."""
    x = x.cpu().double().numpy()
    deviations = x - x.mean()
    if name == "vector_norm":
        return np.sign(x) * (np.abs(x) / np.linalg.norm(x, order)) ** (order - 1)
    if name == "prod":
        return x.prod() / x
    if name == "logsumexp":
        return np.exp(x - x.max()) / np.exp(x - x.max()).sum()
    return deviations / len(x) * (2 if name == "var" else 1 / x.std())


@pytest.mark.parametrize("dtype", FLOATS)
def test_std_and_norms_at_the_ends_of_the_range(calls, dtype, device):
    x = torch.tensor([1.75, -1.5, -1.75, -1.25, -1.5], dtype=torch.float64)
    info = torch.finfo(dtype)
    top = math.frexp(info.max)[1] - 1
    for scale in (1, 2.0**top, 2.0 ** (top // 2 + 4), info.tiny * info.eps * 4):
        scaled = (x * scale).to(device, dtype)
        assert_near(gradient(lambda x: calls.std(x, 0), scaled), closed_form("std", x), ulps=16)
        for order in (2, 3, 0.5, -2):
            actual = gradient(lambda x, p=order: calls.vector_norm(x, 0, ord=p), scaled)
            assert_near(actual, closed_form("vector_norm", x, order), ulps=16)


def test_variances_that_overflow_or_have_a_large_mean(calls, device):
    for values, dtype in [
        ([60_000, -60_000, 1000], torch.float16),
        ([3e38, -3e38, -3e38, -3e38, -3e38], torch.float32),
        ([1e8, 1e8 + 8, 1e8 + 8], torch.float32),
        ([256, 258, 258], torch.bfloat16),
    ]:
        x = torch.tensor(values, dtype=dtype, device=device)
        assert_near(gradient(lambda x: calls.var(x, 0), x), closed_form("var", x))
        assert_near(gradient(lambda x: calls.var_mean(x, 0)[0], x), closed_form("var", x))
    x = torch.tensor([INF, 1], device=device)
    assert gradient(lambda x: calls.std_mean(x, 0)[1], x).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("dtype", HALVES)
def test_a_rounded_output_costs_no_accuracy(calls, dtype, device):
    x = torch.tensor([10, 0.3, -1.7, 1.1], dtype=dtype, device=device)
    first = np.array([1.0, 0, 0, 0])
    p = closed_form("logsumexp", x)
    assert_near(gradient(lambda x: calls.logsumexp(x, 0), x, 64), 64 * p)
    assert_near(
        gradient(lambda x: calls.softmax(x, 0)[1], x, 64), 64 * p[1] * (first[[1, 0, 2, 3]] - p)
    )
    # Torch's formula gives 0 for the first element in bfloat16, where its probability rounds to 1.
    assert_near(gradient(lambda x: calls.softmax(x, 0)[0], x, 64), 64 * p[0] * (first - p))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rms_norm_of_a_row_whose_norm_overflows(calls, dtype, device):
    scale = 2.0 ** (math.frexp(torch.finfo(dtype).max)[1] - 1)
    x = torch.tensor([scale, -scale] * 2, dtype=dtype, device=device)
    actual = gradient(lambda x: calls.rms_norm(x, eps=1e-6)[0], x, 2.0**40)
    assert_near(actual, np.array([0.75, 0.25, -0.25, 0.25]) * 2.0**40 / scale)


def test_the_gradient_is_taken_at_the_converted_input(calls, device):
    x = torch.tensor([1.2345678, 2.7182818, -0.3333333], device=device)
    names = ["prod", "var", "std", "vector_norm", "logsumexp"] if calls is sb else ["prod"]
    for name in names:
        actual = gradient(lambda x, n=name: getattr(calls, n)(x, 0, dtype=torch.bfloat16), x)
        assert_near(actual, closed_form(name, x.bfloat16()), ulps=16)


def test_row_wise_operations_convert_their_input_first(device):
    x = torch.tensor([1.2345678, 2.7182818, -0.3333333], device=device)
    expected = gradient(lambda x: F.rms_norm(x, [3], eps=1e-6)[0], x.bfloat16().double())
    assert_near(gradient(lambda x: sb.rms_norm(x, dtype="bfloat16")[0], x), expected, ulps=32)
    for ours in (sb.softmax, sb.log_softmax):
        actual = gradient(lambda x, f=ours: f(x, dtype="bfloat16")[0], x)
        assert torch.equal(actual.bfloat16(), gradient(lambda x, f=ours: f(x)[0], x.bfloat16()))


def test_an_axis_may_be_an_array_and_may_change_later(device):
    x = torch.randn(3, 3, device=device, requires_grad=True)
    index, offsets = torch.tensor([[0, 2, 0], [0, 1, 3]], device=device)
    functions = [
        sb.mean,
        sb.var,
        sb.softmax,
        lambda x, axis: sb.index_reduce(x, axis, index, x, "amax"),
        lambda x, axis: sb.segment_reduce(x, offsets, "mean", axis=axis),
    ]
    cases = [(f, make(1)) for f in functions for make in (np.array, torch.tensor)]
    for function, axis in [*cases, (sb.var, [1])]:
        y = function(x, axis)
        axis[0 if isinstance(axis, list) else ...] = 0
        expected = gradient(lambda x, f=function: f(x, 1), x, y.detach())
        assert torch.equal(torch.autograd.grad(y, x, y.detach())[0], expected)


SOURCES, SLOTS = [2.0, 3, 3, 5], [1, 0, 0, 0]
BY_SLOT = {
    "sum": [1, 1, 1, 1],
    "mean": [1, 1 / 3, 1 / 3, 1 / 3],
    "prod": [1, 15, 15, 9],
    "amin": [1, 0.5, 0.5, 0],
}


def check_sources(reduce, device):
    src = torch.tensor(SOURCES, device=device)
    for op, expected in BY_SLOT.items():
        assert_near(gradient(lambda src, op=op: reduce(src, op), src), expected)


def into_slots(function, index):
    return lambda src, op: function(src.new_zeros(2), 0, index, src, op, include_self=False)


@pytest.mark.parametrize("name", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"])
def test_indices_and_offsets_of_any_integer_dtype(name, device):
    index, offsets = (torch.from_numpy(np.array(v, name)).to(device) for v in (SLOTS, [0, 1, 4]))
    check_sources(into_slots(sb.scatter_reduce, index), device)
    check_sources(into_slots(sb.index_reduce, index), device)
    check_sources(into_slots(sb.index_reduce, sb.ScatterPlan(index, 2)), device)
    check_sources(lambda src, op: sb.segment_reduce(src, offsets, op), device)


@pytest.mark.parametrize("origin", ["array", "subclass", "inference"])
def test_a_plan_of_any_origin(origin, device):
    class Tagged(torch.Tensor):
        pass

    with torch.inference_mode(origin == "inference"):
        index = torch.tensor(SLOTS, device=device)
        if origin == "array":
            index = pytest.importorskip("numpy" if device == "cpu" else "cupy").array(SLOTS)
        plan = sb.ScatterPlan(index.as_subclass(Tagged) if origin == "subclass" else index, 2)
        index[:] = 0
    check_sources(into_slots(sb.index_reduce, plan), device)
    src = torch.tensor(SOURCES, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda s: into_slots(sb.index_reduce, plan)(s, "prod"), src)


@pytest.mark.parametrize(
    ("values", "order"),
    [([1e-3] * 10_000, 0.1), ([1e-44, 100], 0.9), ([1e-30, 1e20], 0.5), ([1e-30, 1e20], 1.1)],
)
def test_norms_whose_ratios_leave_the_range(calls, values, order, device):
    x = torch.tensor(values, device=device)
    actual = gradient(lambda x: calls.vector_norm(x, 0, ord=order), x)
    assert_near(actual, closed_form("vector_norm", x, order))


def test_a_large_upstream_gradient_does_not_overflow_on_the_way(calls, device):
    for name, values, upstream in [
        ("std", [1e7, 1e7 + 1, 1e7 + 1], 1e33),
        ("var", [1e-30, 2e-30, 4e-30], 3e38),
    ]:
        x = torch.tensor(values, device=device)
        actual = gradient(lambda x, n=name: getattr(calls, n)(x, 0), x, upstream)
        assert_near(actual, closed_form(name, x) * upstream, ulps=16)


@pytest.mark.parametrize("name", ["vector_norm", "var", "logsumexp", "prod"])
def test_an_upstream_gradient_may_be_sparse(calls, name, device):
    x, first = torch.randn(3, 4, device=device), torch.tensor([0], device=device)
    actual, expected = (
        gradient(lambda x, s=sparse: getattr(calls, name)(x, 1).gather(0, first, sparse_grad=s), x)
        for sparse in (True, False)
    )
    assert torch.equal(actual, expected)


def test_sources_that_the_index_leaves_out_get_zero(calls, device):
    index, x = torch.tensor([0, 0], device=device), torch.zeros(2, device=device)
    for op, share in [("sum", 1), ("mean", 1 / 3)]:
        actual = gradient(lambda s, op=op: calls.scatter_reduce(x, 0, index, s, op), x.new_ones(3))
        assert_near(actual, [share, share, 0])


def test_a_distance_that_overflows(device):
    x = torch.full((2, 2), 60_000, dtype=torch.float16, device=device)
    with override(strict=True):
        assert_near(gradient(lambda x: torch.dist(x, x.new_zeros(2)), x), 0.5)
        assert_near(gradient(lambda zeros: torch.dist(x, zeros), x.new_zeros(2)), -1)
