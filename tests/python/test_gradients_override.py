"""The override's own derivatives leave the rest of autograd working."""

import pytest
import torch
from test_gradients import assert_near, gradient
from torch.autograd import forward_ad

import samebits.torch
from samebits.torch import _registry, override

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce", "ignore:There is a performance drop")


def slots(x):
    return torch.arange(x.shape[0], device=x.device) % 2


def scatter(reduce, **more):
    def program(x):
        index = slots(x)[:, None].expand_as(x)
        return (x[:3] * 2).scatter_reduce_(0, index, x, reduce, **more)

    return program


def segments(reduce, **more):
    def program(x):
        lengths = torch.tensor([[1, 0, 2], [2, 1, 0]] * 2, device=x.device)
        return torch.segment_reduce(x, reduce, lengths=lengths, axis=1, **more)

    return program


# Stock torch has forward-mode derivatives for these.
PROGRAMS = [
    lambda x: x.prod(),
    lambda x: x.prod(0, keepdim=True),
    lambda x: x.amin((0, 1)),
    lambda x: x.max(),
    lambda x: x.logsumexp(1),
    lambda x: x.var(0),
    lambda x: torch.stack(torch.std_mean(x, 1)),
    lambda x: x.norm(3, 1),
    lambda x: torch.stack(torch._foreach_norm([x, x[0]])),
    scatter("amax", include_self=False),
]
BACKWARD_ONLY = [
    lambda x: torch.ops.aten.norm(x),
    scatter("prod"),
    lambda x: (x[:3] * 2).index_reduce_(0, slots(x), x, "prod", include_self=False),
    lambda x: (x[:3] * 2).index_reduce(0, slots(x), x, "amin"),
    segments("prod", initial=3),
    segments("max", initial=0.25),
]


def values(device="cpu"):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(4, 3, dtype=torch.float64, generator=generator).to(device)


def test_first_and_second_derivatives(device):
    x = values(device).requires_grad_()
    with override(strict=True):
        for program in PROGRAMS + BACKWARD_ONLY:
            assert torch.autograd.gradcheck(program, x, fast_mode=True, check_batched_grad=True)
            assert torch.autograd.gradgradcheck(program, x, fast_mode=True)


def test_torch_func_and_forward_mode_agree_with_stock_torch():
    x = values()

    def derivatives(program):
        def loss(x):
            return program(x).sin().sum()

        with forward_ad.dual_level():
            dual = forward_ad.make_dual(x.clone().requires_grad_(), x.cos())
            tangent = forward_ad.unpack_dual(program(dual)).tangent
        return [
            tangent,
            torch.func.vmap(torch.func.grad(loss))(torch.stack([x, x + 1])),
            torch.func.jacrev(program)(x),
            torch.func.jvp(torch.func.grad(loss), (x,), (x.cos(),))[1],
            torch.func.grad(lambda x: torch.func.grad(loss)(x).square().sum())(x),
        ]

    # Stock torch cannot batch the norms of a list.
    programs = [p for p in PROGRAMS if "_foreach_norm" not in p.__code__.co_names]
    expected = [derivatives(program) for program in programs]
    with override(strict=True):
        torch.testing.assert_close([derivatives(program) for program in programs], expected)


def test_torch_func_gets_our_formulas(device):
    x = torch.full((2, 4), -1e9, device=device)
    with override(strict=True):
        assert_near(torch.func.vmap(torch.func.grad(lambda row: row.logsumexp(0)))(x), 0.25)
        assert_near(gradient(torch.func.vmap(lambda row: row.logsumexp(0)), x), 0.25)


def test_compiled_code_gets_our_formulas(device):
    def program(logits, factors, ties, halves):
        index = torch.zeros_like(ties, dtype=torch.int64)
        lengths = torch.full((1,), 3, device=ties.device)
        return (
            logits.logsumexp(0)
            + factors.prod()
            + ties.detach()[:1].clone().scatter_reduce_(0, index, ties, "amax", include_self=False)
            - 3 * torch.segment_reduce(ties, "max", lengths=lengths)
            + 1024 * halves.amax().float()
        )

    inputs = [torch.tensor(v, device=device) for v in ([-1e9] * 4, [1e30, 1e30, 0, 0], [6.0, 2, 6])]
    inputs.append(torch.ones(70_000, dtype=torch.float16, device=device))
    inputs = [x.requires_grad_() for x in inputs]
    with override(strict=True):
        compiled = torch.compile(program, fullgraph=True, dynamic=True, backend="aot_eager")
        gradients = torch.autograd.grad(compiled(*inputs), inputs)
    for actual, expected in zip(gradients, [0.25, 0, [-1, 0, -1], 1024 / 70_000], strict=True):
        assert_near(actual, expected)


def test_what_torch_does_not_save_may_be_overwritten():
    def program(x):
        logits = x.bfloat16()
        shares = logits.softmax(1)
        logits.zero_()
        return shares[:, 0] + x.var(1).mul_(2) + torch.var_mean(x, 1)[1].add_(1)

    expected = gradient(program, values())
    with override(strict=True):
        torch.testing.assert_close(gradient(program, values()), expected, atol=1e-2, rtol=0)
        with pytest.raises(RuntimeError, match="leaf Variable"):
            values().requires_grad_().index_reduce_(0, slots(values()), values(), "amax")


def test_subclasses_and_autocast():
    from torch.testing._internal.two_tensor import TwoTensor

    x = values().float()
    expected = gradient(lambda x: x.prod(1), x)
    with override(strict=True):
        pair = TwoTensor(x, x.clone()).requires_grad_()
        pair.prod(1).sum().backward()
        torch.testing.assert_close(pair.grad.a, expected)
        with torch.autocast("cpu"):
            torch.testing.assert_close(gradient(lambda x: x.prod(1), x), expected)


def test_an_index_of_pyg(pyg):
    index = pyg.Index([0, 0, 1, 1], dim_size=2)
    old, src = torch.tensor([4, 2.5]), torch.tensor([0.5, 4, -1, 2.5])
    with override(strict=True):
        for reduce in (old.scatter_reduce, old.index_reduce):
            actual = gradient(lambda s, f=reduce: f(0, index, s, "amax", include_self=False), src)
            assert actual.tolist() == [0, 1, 0, 1]


def test_a_failed_install_leaves_nothing_registered(monkeypatch):
    broken = [*_registry.kernels_with_keyset(), (torch.ops.aten.amax.default, "NoSuchKey", print)]
    monkeypatch.setattr(_registry, "kernels_with_keyset", lambda: broken)
    samebits.torch.stats(reset=True)
    with pytest.raises(RuntimeError) as failure:
        samebits.torch.enable()
    # The traceback keeps the library alive, so garbage collection has not done the cleaning.
    assert failure.traceback and not samebits.torch.is_enabled()
    assert values().requires_grad_().amax().grad_fn.name() == "AmaxBackward0"
    assert not samebits.torch.stats()["served"]


@pytest.mark.gpu
def test_no_backward_pass_waits():
    x = values("cuda").requires_grad_()
    with override(strict=True):
        results = [program(x).sum() for program in PROGRAMS + BACKWARD_ONLY]
        torch.cuda.set_sync_debug_mode("error")
        try:
            (actual,) = torch.autograd.grad(results, x)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        expected = sum(gradient(program, values()) for program in PROGRAMS + BACKWARD_ONLY)
    torch.testing.assert_close(actual.cpu(), expected)
