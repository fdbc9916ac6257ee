"""Attention on tensors: autograd, compilers, torch.func, graphs and memory."""

import attention_reference
import numpy as np
import pytest
import torch
from attention_cases import WAYS, differentiate, operands, ways_to_hide
from support import assert_same_bits, capturing

import samebits as sb


def on(device, x):
    return torch.from_numpy(x).to(device) if isinstance(x, np.ndarray) else x


def tensors(device, *arguments, **keywords):
    *leaves, grad = (on(device, x) for x in operands("f4", *arguments, **keywords))
    return [x.requires_grad_() for x in leaves], grad


def with_gradients(function, leaves, grad):
    result = function(*leaves)
    return [result.detach(), *torch.autograd.grad(result, leaves, grad.to(result.dtype))]


def assert_equal(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        wanted = wanted if isinstance(wanted, np.ndarray) else wanted.detach().cpu().numpy()
        assert_same_bits(actual.detach().cpu().numpy(), wanted)


def plainly(query, key, value, bias, scale=None):
    query, key, value, bias = (x.double() for x in (query, key, value, bias))
    key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    sees = (bias > -torch.inf).any(-1, keepdim=True)
    scores = query @ key.mT * (scale or query.shape[-1] ** -0.5) + bias.where(sees, 0)
    return scores.softmax(-1) * sees @ value


@pytest.mark.parametrize("way", WAYS)
def test_autograd_has_the_cores_bits_and_float64s_values(way, device):
    arguments = ways_to_hide("f4", 2, 4, 30, 50)[way]
    leaves, grad = tensors(device, 30, 50, heads=(4, 2), batch=2)
    given = {name: on(device, x) for name, x in arguments.items()}
    found = with_gradients(lambda *x: sb.attention(*x, **given), leaves, grad)
    assert_equal(
        found, differentiate(*operands("f4", 30, 50, heads=(4, 2), batch=2), **arguments)[:4]
    )
    scale = arguments.pop("scale", None)
    bias = on(device, attention_reference.biases((2, 4, 30, 50), **arguments).copy())
    for actual, exact in zip(
        found, with_gradients(lambda *x: plainly(*x, bias, scale), leaves, grad), strict=True
    ):
        torch.testing.assert_close(actual, exact.float(), atol=2e-5, rtol=2e-5)


def test_broadcast_operands_and_a_learned_mask(device):
    (query, key, value), grad = tensors(device, 20, 30, batch=3)
    bias = torch.randn(2, 1, 30, generator=torch.Generator().manual_seed(0)).to(device)
    leaves = [x.detach().requires_grad_() for x in (query, key[0], value[:1], bias)]
    found = with_gradients(lambda *x: sb.attention(*x[:3], mask=x[3]), leaves, grad)
    for actual, exact in zip(found, with_gradients(plainly, leaves, grad), strict=True):
        torch.testing.assert_close(actual, exact.float(), atol=2e-5, rtol=2e-5)
    on_cpu = [x.detach().cpu().requires_grad_() for x in leaves]
    assert_equal(
        found, with_gradients(lambda *x: sb.attention(*x[:3], mask=x[3]), on_cpu, grad.cpu())
    )


def test_a_broadcast_gradient_and_a_frozen_operand(device):
    (query, key, value), grad = tensors(device, 20, 30)
    expected = with_gradients(sb.attention, [query, key, value], torch.ones_like(grad))
    sb.attention(query, key.detach(), value).sum().backward()
    assert key.grad is None
    assert_equal([query.grad, value.grad], expected[1::2])


def test_gradients_keep_positions_outside_heads():
    leaves, grad = tensors("cpu", 20, 30, heads=(4, 2))
    views = [x.transpose(1, 2).contiguous().transpose(1, 2) for x in leaves]
    found = with_gradients(sb.attention, views, grad)
    assert all(x.transpose(1, 2).is_contiguous() for x in found)
    assert_equal(found, with_gradients(sb.attention, leaves, grad))


def test_what_autograd_refuses():
    leaves, grad = tensors("cpu", 3, 5)
    first = torch.autograd.grad(sb.attention(*leaves), leaves, grad, create_graph=True)[0]
    with pytest.raises(RuntimeError, match="attention has no second derivative"):
        first.sum().backward()
    with pytest.raises(ValueError, match="out cannot be used where a tensor requires grad"):
        sb.attention(*leaves, out=torch.empty_like(grad))
    with pytest.raises(ValueError, match="query must have the axes"):
        sb.attention(leaves[0][0, 0], *leaves[1:])


def windowed(query, key, value):
    lengths = torch.full(query.shape[:-3], 25, device=query.device)
    return sb.attention(query, key, value, causal=True, window=9, lengths=lengths)


def test_torch_compile(device):
    compiled = torch.compile(windowed, backend="aot_eager", fullgraph=True, dynamic=True)
    for queries in (20, 7):
        leaves, grad = tensors(device, queries, 30, batch=2)
        expected = with_gradients(windowed, leaves, grad)
        assert_equal(with_gradients(compiled, leaves, grad), expected)
    with torch.no_grad():
        assert_equal([compiled(*leaves)], expected[:1])


def test_torch_export():
    class Layer(torch.nn.Module):
        forward = staticmethod(windowed)

    leaves, grad = tensors("cpu", 20, 30, batch=2)
    exported = torch.export.export(Layer(), tuple(leaves)).module()
    assert_equal(with_gradients(exported, leaves, grad), with_gradients(windowed, leaves, grad))


def test_torch_func(device):
    leaves, grad = tensors(device, 20, 30, batch=3)
    expected = with_gradients(windowed, leaves, grad)
    assert_equal([torch.func.vmap(windowed)(*leaves)], expected[:1])

    def loss(query, key, value, weights):
        return (windowed(query, key, value) * weights).sum()

    assert_equal(torch.func.vmap(torch.func.grad(loss, (0, 1, 2)))(*leaves, grad), expected[1:])


@pytest.mark.gpu
def test_a_graph_follows_its_lengths_and_its_mask():
    query, key, value = (x.detach().bfloat16() for x in tensors("cuda", 1, 5000, 64, batch=2)[0])
    lengths = torch.tensor([5000, 5000], device="cuda")
    mask = torch.ones(2, 1, 1, 5000, dtype=torch.bool, device="cuda")

    def both():
        return sb.attention(query, key, value, lengths=lengths), sb.attention(
            query, key, value, mask=mask
        )

    both()
    graph = torch.cuda.CUDAGraph()
    with capturing(graph):
        results = both()
    for counts in ([1, 4097], [3000, 0], [1024, 1025]):
        lengths.copy_(torch.tensor(counts))
        mask.copy_(torch.arange(5000, device="cuda") < lengths[:, None, None, None])
        graph.replay()
        for i, count in enumerate(counts):
            alone = sb.attention(query[i].cpu(), key[i, :, :count].cpu(), value[i, :, :count].cpu())
            assert_equal([result[i].float() for result in results], 2 * [alone.float()])


@pytest.mark.gpu
def test_memory_is_linear_in_the_length():
    leaves = [
        torch.randn(1, 4, 32768, 64, device="cuda").bfloat16().requires_grad_() for _ in "qkv"
    ]
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with_gradients(lambda *x: sb.attention(*x, causal=True), leaves, leaves[0])
    # The result and three gradients, and twelve bytes for each query.
    assert torch.cuda.max_memory_allocated() - before < 4.2 * leaves[0].nbytes
