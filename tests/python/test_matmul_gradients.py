"""The gradients of matmul: their values, their bits and their memory."""

import weakref

import numpy as np
import product_reference
import pytest
import reference
import torch
from layer_calls import from_tensor, to_tensor
from product_cases import each_dtype
from support import FLOATS, assert_same_bits, sample
from test_layer_memory import with_peak

import samebits as sb


def gradients(arrays, upstream, device, **arguments):
    a, b, bias = leaves = [to_tensor(x, device).requires_grad_() for x in arrays]
    y = sb.matmul(a, b, bias=bias, **arguments)
    return [from_tensor(g) for g in torch.autograd.grad(y, leaves, to_tensor(upstream, device))]


@pytest.mark.parametrize(
    "shapes",
    [
        [(3,), (3,), ()],
        [(3,), (2, 3, 4), (2, 1)],
        [(2, 4, 3), (3,), (4,)],
        [(2, 2, 3), (3, 2), (2,)],
        [(2, 3), (2, 3, 2), (2, 2, 2)],
        [(2, 1, 2, 3), (3, 3, 2), (3, 1, 1)],
        [(0, 2, 3), (3, 2), (2,)],
        [(2, 0), (0, 2), (1,)],
    ],
    ids=str,
)
@pytest.mark.parametrize("transposed", [False, True])
def test_first_and_second_derivatives(shapes, transposed, device):
    arrays = [sample(shape, "f8", seed=seed) for seed, shape in enumerate(shapes)]
    leaves = [torch.from_numpy(x).to(device) for x in arrays]
    leaves = [x.mT.contiguous().mT if transposed and x.ndim > 1 else x for x in leaves]
    leaves = [x.requires_grad_() for x in leaves]

    def derivatives(function):
        first = torch.autograd.grad(function(*leaves).sin().sum(), leaves, create_graph=True)
        return *first, *torch.autograd.grad(sum(g.square().sum() for g in first), leaves)

    torch.testing.assert_close(
        derivatives(lambda a, b, bias: sb.matmul(a, b, bias=bias)),
        derivatives(lambda a, b, bias: a @ b + bias),
    )


@each_dtype
def test_the_bits_of_a_linear_layer(dtype, device):
    x, weight = sample((3, 13, 3), dtype), sample((35, 3), dtype, seed=1)
    bias, upstream = sample(35, dtype, seed=2), sample((3, 13, 35), dtype, seed=3)
    expected = [
        product_reference.matmul(upstream, weight),
        product_reference.matmul(x.reshape(39, 3).T, upstream.reshape(39, 35)),
        reference.reduce("sum", upstream, (0, 1)),
    ]
    # Neither the forward call's leaf nor a layout plays a part.
    for left, right in [(x, weight.T), (np.asfortranarray(x), weight.T.copy())]:
        found = gradients([left, right, bias], upstream, device, leaf=16)
        for pair in zip(found, expected, strict=True):
            assert_same_bits(*pair)
    alone = gradients([x[1, 5], weight.T, bias], upstream[1, 5], device)[0]
    assert_same_bits(alone, expected[0][1, 5])


def test_broadcast_axes_join_k_on_its_outside(device):
    a, b, upstream = sample((2, 1, 5, 2)), sample((3, 2, 7), seed=1), sample((2, 3, 5, 7), seed=2)
    of_a, of_b, _ = gradients([a, b, sample(7)], upstream, device)
    for i in range(2):
        expected = product_reference.matmul(np.hstack(upstream[i]), np.hstack(b).T)
        assert_same_bits(of_a[i, 0], expected)
    for j in range(3):
        expected = product_reference.matmul(np.vstack(a[:, 0]).T, np.vstack(upstream[:, j]))
        assert_same_bits(of_b[j], expected)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_float32_beside_halves(dtype, device):
    a, b, upstream = sample((40, 5), dtype), sample((5, 20), dtype, seed=1), sample((40, 20))
    total = reference.reduce("sum", upstream, 0)
    for bias in (sample(20), sample(20, dtype)):
        of_a, of_b, of_bias = gradients([a, b, bias], upstream, device, out_dtype="float32")
        assert_same_bits(of_a, sb.matmul(upstream.astype(dtype), b.T))
        assert_same_bits(of_b, sb.matmul(a.T, upstream.astype(dtype)))
        assert_same_bits(of_bias, total.astype(bias.dtype))
    halves = upstream.astype(dtype)
    of_bias = gradients([a, b, sample(20)], halves, device)[2]
    assert_same_bits(of_bias, reference.reduce("sum", halves, 0, dtype=np.float32))


def test_the_gradient_of_a_bias_has_one_nan_and_one_zero(device):
    a, b, bias = (sample(shape, FLOATS[1]) for shape in [(1, 2), (2, 40), (1, 40)])
    for value, expected in [(-np.nan, np.nan), (-0.0, 0.0)]:
        upstream = np.full((1, 40), value, "f4")
        of_bias = gradients([a, b, bias], upstream, device, out_dtype="float32")[2]
        assert_same_bits(of_bias, np.full_like(bias, expected))


def test_a_frozen_weight_does_not_keep_its_input():
    leaf = torch.ones(3, 4, requires_grad=True)
    x = leaf * 2
    alive = weakref.ref(x.untyped_storage())
    y = sb.matmul(x, torch.ones(4, 5))
    del x
    assert alive() is None
    y.sum().backward()
    assert (leaf.grad == 10).all()


@pytest.mark.parametrize(("tokens", "features"), [(2, 8192), (8192, 2)])
def test_a_linear_layer_copies_no_operand(tokens, features, device):
    """First the weight is the large array, and then the input."""
    x = torch.ones(2, tokens // 2, 2048, dtype=torch.bfloat16, device=device, requires_grad=True)
    weight = torch.ones(features, 2048, dtype=torch.bfloat16, device=device, requires_grad=True)
    large = max(x.nbytes, weight.nbytes)
    sb.set_num_threads(2)  # each thread has scratch of its own
    try:
        # The first round loads code and starts threads.
        for _ in range(2):
            x.grad = weight.grad = None
            y, forward = with_peak(lambda: sb.matmul(x, weight.T), device)
            _, backward = with_peak(lambda y=y: y.backward(y.detach()), device)
    finally:
        sb.set_num_threads(0)
    assert forward < large / 4
    assert backward < large * 1.25
