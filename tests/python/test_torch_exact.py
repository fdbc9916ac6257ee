"""`order="exact"` on tensors: gradients, the override, and compiled code."""

import pytest
import torch

import samebits as sb
from samebits.torch import override, stats

NAMES = ["softmax", "log_softmax", "logsumexp", "sum", "mean"]


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def shuffle(count):
    return torch.randperm(count, generator=torch.Generator().manual_seed(5))


def with_gradient(function, x, grad):
    leaf = x.detach().requires_grad_()
    result = function(leaf)
    return result.detach(), torch.autograd.grad(result, leaf, grad)[0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_gradients_follow_a_shuffle(name, dtype, device):
    def direct(y):
        return getattr(sb, name)(y, 1, order="exact")

    def stock(y):
        return getattr(torch, name)(y, 1)

    x, order = (randn(40, 999) * 3).to(dtype), shuffle(999)
    grad = randn(*stock(x).shape, seed=1).to(dtype)
    on_cpu = with_gradient(direct, x, grad)
    x, grad = x.to(device), grad.to(device)
    result, gradient = with_gradient(direct, x, grad)
    assert torch.equal(result.cpu(), on_cpu[0])
    # A mean's gradient is torch's division, which on a GPU multiplies by the reciprocal.
    assert name == "mean" or torch.equal(gradient.cpu(), on_cpu[1])

    def shuffled(t):
        return t[:, order] if t.ndim == 2 else t

    expected = shuffled(result), shuffled(gradient)
    assert all(map(torch.equal, with_gradient(direct, x[:, order], shuffled(grad)), expected))
    with override(strict=True, order="exact"):
        assert all(map(torch.equal, with_gradient(stock, x[:, order], shuffled(grad)), expected))
    precise = with_gradient(stock, x.double(), grad.double())[1]
    assert (gradient - precise).norm() < 8 * torch.finfo(dtype).eps * precise.norm()
    if dtype is torch.float64:
        assert torch.autograd.gradgradcheck(direct, x[:2, :5].clone().requires_grad_())


def test_the_gradient_of_logsumexp_beside_infinities_and_masks(device):
    x = torch.tensor(
        [[torch.inf, 1, torch.inf], [-torch.inf] * 3, [0, torch.nan, 0], [1, 2, torch.nan]],
        device=device,
    )
    where = (
        torch.tensor([True, True, True] * 2 + [True, False, True] + [True] * 3)
        .view(4, 3)
        .to(device)
    )
    found, expected = (
        with_gradient(
            lambda y, order=order: sb.logsumexp(y, 1, where=where, order=order), x, x.new_ones(4)
        )
        for order in ("exact", "tree")
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


def test_broadcast_factors_and_gathers_sum_exactly(device):
    x, y, order = randn(999, 8).to(device), randn(8, seed=1).to(device), shuffle(999)
    index = torch.arange(999, device=device) % 7

    def gradients(rows, entries):
        for_factor = with_gradient(lambda w: sb.vecdot(rows, w, order="exact"), y, rows[:, 0])[1]
        with override(strict=True, order="exact"):
            for_table = with_gradient(lambda table: table[entries], x[:7], rows)[1]
            lengths = torch.tensor([999], device=device)
            return for_factor, for_table, torch.segment_reduce(rows, "mean", lengths=lengths)

    assert all(map(torch.equal, gradients(x, index), gradients(x[order], index[order])))


def test_products_keep_the_tree():
    x = 1 + randn(999) / 100
    with override(strict=True, order="exact"):
        assert x.prod() == sb.prod(x)
        assert x.scatter_reduce(0, torch.zeros(999).long(), x, "amax")[0] == x.max()


def test_compiled_code_follows_the_order():
    def mean_square(y):
        return (y * y).mean(1)

    x, compiled = randn(64, 999), torch.compile(mean_square, fullgraph=True)
    for order in ("tree", "exact"):
        with override(strict=True, order=order):
            stats(reset=True)
            assert torch.equal(compiled(x), sb.mean(x * x, 1, order=order))
            assert stats()["served"] == {"mean": 1}
