"""Direct calls on tensors that require grad."""

import functools

import pytest
import torch
from support import sample

import samebits as sb

DENSE = ["sum", "nansum", "mean", "nanmean", "prod", "amax", "amin", "aminmax", "max_with_index"]
DENSE += ["var", "std", "var_mean", "std_mean", "logsumexp"]
GROUPED = ["sum", "prod", "mean", "amax", "amin"]


def leaf(*shape, device="cpu", dtype=torch.float64, zeros=False):
    x = torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))
    return (x * (x.abs() > 0.4) if zeros else x).to(device).requires_grad_()


def check(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True, nondet_tol=1e-12)


@pytest.mark.parametrize("op", DENSE)
def test_dense_reductions(op, device):
    for axis, keepdims in [(None, False), (1, True), ((-1, 0), False)]:
        function = functools.partial(getattr(sb, op), axis=axis, keepdims=keepdims)
        check(function, leaf(3, 4, 2, device=device, zeros=op == "prod"))
    if op in ("sum", "mean", "prod", "var", "std_mean"):
        check(
            functools.partial(getattr(sb, op), axis=0),
            leaf(3, 2, device=device, dtype=torch.complex128),
        )


@pytest.mark.parametrize("order", [1, 2, 3.5, -1, float("inf")])
def test_norms(order, device):
    for dtype in (torch.float64, torch.complex128):
        check(lambda x: sb.vector_norm(x, 1, ord=order), leaf(3, 5, device=device, dtype=dtype))


def test_row_wise_operations(device):
    check(lambda x: sb.softmax(x, 0), leaf(4, 3, device=device))
    check(sb.log_softmax, leaf(4, 3, device=device))
    check(sb.rms_norm, leaf(2, 4, 3, device=device), leaf(3, device=device))


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("op", GROUPED)
def test_grouped_reductions(op, include_self, device):
    x, src = (leaf(3, n, device=device, zeros=op == "prod") for n in (4, 7))
    index = torch.tensor([0, 3, 0, 0, 1, 3, 0], device=device)
    for function, way in [
        (sb.index_reduce, index),
        (sb.index_reduce, sb.ScatterPlan(index.int(), 4)),
        (sb.scatter_reduce, index[:6].view(2, 3)),
    ]:
        check(
            lambda x, src, f=function, i=way: f(x, -1, i, src, op, include_self=include_self),
            x,
            src,
        )
    check(
        lambda src: sb.segment_reduce(src, torch.tensor([1, 1, 4, 6], device=device), op, axis=1),
        src,
    )


def test_in_place_and_without_grad_mode():
    x, src, index = leaf(3, 2), leaf(4, 2), torch.tensor([0, 2, 2, 0])

    def in_place(x, src):
        x = x * 1
        return sb.index_reduce(x, 0, index, src, "amax", out=x)

    check(in_place, x, src)
    with torch.no_grad():
        assert not sb.sum(x).requires_grad
    assert not sb.argmax(x).requires_grad
    assert "route" in sb.explain("sum", x)


def test_ties_nan_and_zero_go_as_in_torch():
    x = torch.tensor([[2, 2, 1], [0, 0, 0], [1, float("nan"), 3]], requires_grad=True)
    for op, rows in [("amax", 2), ("std", 2), ("nansum", 3), ("nanmean", 3), ("vector_norm", 2)]:
        stock = getattr(torch.linalg if op == "vector_norm" else torch, op)
        more = {"correction": 1} if op == "std" else {}
        ours, theirs = (
            torch.autograd.grad(f(x[:rows], dim=1, **more).sum(), x)[0]
            for f in (getattr(sb, op), stock)
        )
        torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("op", ["softmax", "rms_norm", "var"])
def test_gradients_do_not_depend_on_layout(op, device):
    x = torch.from_numpy(sample((7, 3001))).to(device)
    gradients = []
    for view in (x, x.T.contiguous().T):
        view.requires_grad_()
        y = sb.var(view, 1) if op == "var" else getattr(sb, op)(view)
        gradients += torch.autograd.grad(y, view, y.detach())
    assert torch.equal(*gradients)
