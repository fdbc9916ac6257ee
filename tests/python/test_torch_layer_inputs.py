"""Unusual input to torch's norms and losses goes as in stock torch, under a strict override too."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor

from samebits.torch import override

aten = torch.ops.aten
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
T = torch.tensor([0, 5, 2, 2])


def running(x):
    return x.new_zeros(x.shape[1]), x.new_ones(x.shape[1])


def updated(function, x, *more, **arguments):
    statistics = running(x)
    return function(x, *statistics, *more, **arguments), *statistics


def legit(x, mean, variance):
    return aten._native_batch_norm_legit(x, None, None, mean, variance, True, 0.1, 1e-5)[0]


def model(x):
    return F.cross_entropy(F.layer_norm(F.batch_norm(x, None, None, training=True), [6]), T)


def exported(x):
    module = nn.Sequential(nn.GroupNorm(2, 6), nn.LayerNorm(6))
    program = torch.export.export(module, (x,)).run_decompositions()
    assert "samebits" not in program.graph_module.code
    return program.module()


def many_axes(x):
    return x.detach().flatten().repeat(2**14)[: 2**17].view([2] * 17).permute(*range(16, -1, -1))


def nested(x, layout):
    return torch.nested.as_nested_tensor([x[:1], x[1:]], layout=layout)


def gradient(loss, x):
    return torch.autograd.grad(loss, x, create_graph=True)[0]


def inferred(x):
    with torch.inference_mode():
        return x * x


def l1_of_a_reused_buffer(x):
    target = x.detach().flip(0)
    loss = F.l1_loss(x, target)
    target.zero_()
    return loss


def evaluated_then_trained(x):
    module = nn.InstanceNorm1d(4, track_running_stats=True)
    return module.eval()(x[None]) + module.train()(x[None])


def gradients_of_many_axes(x):
    wide = many_axes(x).contiguous().requires_grad_()
    results = [wide.softmax(0), F.rms_norm(wide, [2], eps=1), wide.logsumexp(0, True)]
    return torch.autograd.grad(results, wide, [many_axes(x), many_axes(x), many_axes(x)[:1]])


# Each takes a 4 x 6 matrix of values between 0 and 1.
ACCEPTED = {
    "layer norm of all axes": lambda x: F.layer_norm(x, [4, 6]),
    "two axes without a weight": lambda x: F.layer_norm(x.view(2, 2, 6), [2, 6]),
    "a negative eps": lambda x: F.layer_norm(x, [6], eps=-1e-4),
    "an empty layer": lambda x: F.layer_norm(x[:, :0], [0]),
    "an expanded weight": lambda x: F.layer_norm(x, [6], x[0, 0].expand(6), x[1]),
    "a negated view": lambda x: F.layer_norm(torch._neg_view(x), [6]),
    "17 axes": lambda x: F.layer_norm(many_axes(x), [2] * 9),
    "native layer norm": lambda x: torch.native_layer_norm(x, [6], x[0], None, 1e-5),
    "native group norm": lambda x: torch.native_group_norm(x, None, None, 4, 6, 1, 2, 1e-5),
    "native batch norm": lambda x: torch.native_batch_norm(x, x[0], x[1], *running(x), True, 1, 1),
    "legit batch norm": lambda x: updated(legit, x),
    "an empty batch": lambda x: updated(F.batch_norm, x[:0], training=True),
    "an empty batch of groups": lambda x: F.group_norm(x[:0], 2, x[0], x[1]),
    "one element to a channel": lambda x: torch.batch_norm(
        x[:1], None, None, None, None, True, 0.1, 1e-5, False
    ),
    "a momentum above 1": lambda x: updated(F.batch_norm, x, training=True, momentum=1.5),
    "an unbatched instance": lambda x: nn.InstanceNorm1d(4)(x),
    "nested": lambda x: F.layer_norm(nested(x, torch.strided), [6], x[0], x[1]).unbind(),
    "jagged": lambda x: F.layer_norm(nested(x, torch.jagged), [6]).values(),
    "mkldnn": lambda x: F.batch_norm(
        x.detach().view(1, 4, 2, 3).to_mkldnn(), *running(x.T), torch.ones(4), torch.ones(4)
    ).to_dense(),
    "a subclass": lambda x: model(TwoTensor(x.detach(), x.detach() * 2)).b,
    "meta": lambda x: torch.tensor(F.group_norm(x.to("meta"), 2).shape),
    "make_fx": lambda x: make_fx(model)(x.detach() * x.detach())(x),
    "an export": lambda x: exported(x.detach())(x),
    "a trace": lambda x: torch.jit.trace(model, x.detach() * x.detach(), check_trace=False)(x),
    "a result changed in place": lambda x: F.group_norm(F.layer_norm(x, [6]).relu_(), 2).mul_(x),
    "byte targets": lambda x: F.nll_loss(x, T.byte()),
    "one row": lambda x: F.cross_entropy(x[0], T[1], reduction="none"),
    "one row with a list of targets": lambda x: F.nll_loss(x[0].detach(), T[1:2]),
    "no rows": lambda x: F.cross_entropy(x[:0], T[:0]),
    "no classes": lambda x: F.cross_entropy(x[:, :0], x[:, :0].detach(), reduction="sum"),
    "all ignored": lambda x: F.cross_entropy(x, T * 0, ignore_index=0, label_smoothing=0.1),
    "negative smoothing": lambda x: F.cross_entropy(x, T, label_smoothing=-0.1),
    "learned probabilities": lambda x: F.cross_entropy(x, x * x, x[0], label_smoothing=0.1),
    "wider probabilities": lambda x: F.cross_entropy(x, x.detach().double()),
    "the total weight": lambda x: aten.nll_loss_forward(x, T, x[0].detach(), 1, 2),
    "the older arguments": lambda x: F.nll_loss(x, T, size_average=False),
    "a wider target": lambda x: F.smooth_l1_loss(x, x.double() ** 2),
    "a narrower target": lambda x: F.mse_loss(x.detach(), x.detach().bfloat16()),
    "an integer input": lambda x: F.l1_loss(T, x[:, 0]),
    "integers alone": lambda x: F.l1_loss(T, T * 2, reduction="sum"),
    "complex": lambda x: F.l1_loss(x * 1j, x * x + 0j),
    "an input that broadcasts": lambda x: F.smooth_l1_loss(x[:, :1], x[0]),
    "an operator that broadcasts": lambda x: aten.mse_loss(x[:, :1], x[0], 0),
    "scalars": lambda x: F.huber_loss(x[0, 0], x[1, 1]),
    "no elements": lambda x: F.mse_loss(x[:0], x[:0]),
    "weighted squares": lambda x: F.mse_loss(x, x * x, weight=x.detach()),
    "a beta of 0": lambda x: aten.smooth_l1_loss(x, x * x, 1, 0.0),
    "out": lambda x: aten.mse_loss.out(x.detach(), x.detach() ** 2, 0, out=torch.empty(0)),
    "masked missing targets": lambda x: F.l1_loss(x, (x.detach() - 0.5).log(), reduction="none")[
        x > 0.5
    ],
    "a target that changes": l1_of_a_reused_buffer,
    "inference tensors": lambda x: (
        F.cross_entropy(x, inferred(x), label_smoothing=0.1) + F.l1_loss(x, inferred(x))
    ),
    "an update before the backward pass": evaluated_then_trained,
    "autocast of log-probabilities": torch.autocast("cpu")(lambda x: F.nll_loss(x.bfloat16(), T)),
    "logits unlike their targets": lambda x: F.binary_cross_entropy_with_logits(
        x.T, x.detach().view(6, 4), reduction="none"
    ).view(-1),
    "the gradient of images": lambda x: gradient(
        F.cross_entropy(x.view(2, 3, 2, 2), T.repeat(2).view(2, 2, 2) % 3), x
    ),
    "the gradient of a wide Huber loss": lambda x: gradient(
        F.huber_loss(x, x * x, delta=torch.inf), x
    ),
    "17 axes of a gradient": gradients_of_many_axes,
    "targets above 1": lambda x: F.binary_cross_entropy_with_logits(x, x.detach() * 3),
    "wider targets of logits": lambda x: F.binary_cross_entropy_with_logits(x, x.double()),
}
REFUSED = {
    "integer rows": lambda x: F.layer_norm(x.long(), [6]),
    "another shape": lambda x: F.layer_norm(x, [4]),
    "no shape": lambda x: F.layer_norm(x, []),
    "a short weight": lambda x: F.layer_norm(x, [6], x[0, :5]),
    "a wider weight": lambda x: F.layer_norm(x, [6], x[0].double()),
    "a narrower weight": lambda x: F.group_norm(x, 2, x[0].half(), x[1].half()),
    "unequal groups": lambda x: F.group_norm(x, 4),
    "no statistics": lambda x: F.batch_norm(x, None, None),
    "half of the statistics": lambda x: F.batch_norm(x, running(x)[0], None, training=True),
    "short statistics": lambda x: F.batch_norm(x, *running(x.T), training=True),
    "wider statistics": lambda x: F.batch_norm(x, *running(x.double())),
    "learned statistics": lambda x: F.batch_norm(x, x[0], x[1]),
    "one sample": lambda x: F.batch_norm(x[:1], *running(x), training=True),
    "no statistics of instances": lambda x: F.instance_norm(x[None], use_input_stats=False),
    "a target too large": lambda x: F.cross_entropy(x, T + 1),
    "a negative target": lambda x: F.nll_loss(x, T - 1),
    "int32 targets": lambda x: F.cross_entropy(x, T.int()),
    "too few targets": lambda x: F.cross_entropy(x, T[:3]),
    "too few weights": lambda x: F.nll_loss(x, T, x[0, :5].detach()),
    "wider weights": lambda x: F.cross_entropy(x, T, x[0].detach().double()),
    "learned weights": lambda x: F.cross_entropy(x, T, x[0]),
    "too much smoothing": lambda x: F.cross_entropy(x, T, label_smoothing=1.5),
    "ignored probabilities": lambda x: F.cross_entropy(x, x, ignore_index=1),
    "shapes that do not broadcast": lambda x: F.mse_loss(x, x.T),
    "integer squares": lambda x: F.mse_loss(T, T),
    "a negative beta": lambda x: F.smooth_l1_loss(x, x, beta=-1.0),
    "a delta of 0": lambda x: F.huber_loss(x, x, delta=0.0),
    "no probability": lambda x: F.binary_cross_entropy(x + 1, x.detach()),
    "a wider target": lambda x: F.binary_cross_entropy(x, x.detach().double()),
    "integer targets of logits": lambda x: F.binary_cross_entropy_with_logits(T, T),
}


def matrix():
    return torch.rand(4, 6, generator=torch.Generator().manual_seed(0)).requires_grad_()


@pytest.mark.parametrize("name", ACCEPTED)
def test_what_stock_accepts(name):
    if name == "a trace" and not hasattr(torch.jit, "trace"):
        pytest.skip("this torch has no TorchScript")

    def results_and_gradient():
        x = matrix()
        results = ACCEPTED[name](x)
        first = results[0] if isinstance(results, tuple) else results
        if first.requires_grad:
            first.sin().mean().backward()
        return results, x.grad

    stock = results_and_gradient()
    with override(strict=True):
        found = results_and_gradient()
    torch.testing.assert_close(found, stock, rtol=1e-4, atol=1e-5, equal_nan=True)


@pytest.mark.parametrize("name", REFUSED)
def test_what_stock_refuses(name):
    with pytest.raises((RuntimeError, ValueError, IndexError)) as stock:
        REFUSED[name](matrix())
    with override(strict=True), pytest.raises(stock.type) as ours:
        REFUSED[name](matrix())
    assert str(ours.value) == str(stock.value)
