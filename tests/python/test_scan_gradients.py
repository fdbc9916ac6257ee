"""The gradients of scans."""

import pytest
import reference
import torch
from layer_calls import from_tensor, to_tensor
from support import FLOATS, assert_same_bits, sample
from test_layer_memory import with_peak
from test_scans import REDUCTIONS, each_scan

import samebits as sb


def gradient(function, x, upstream=None):
    x = torch.as_tensor(x).detach().requires_grad_()
    y = function(x)
    return torch.autograd.grad(y, x, torch.ones_like(y) if upstream is None else upstream)[0]


def by_torch(name, x, axis):
    result = getattr(torch, name)(x, axis)
    return result if isinstance(result, torch.Tensor) else result.values


@each_scan
@pytest.mark.parametrize(("shape", "axis"), [((), 0), ((0, 2), 0), ((2, 1), 1), ((2, 37, 3), 1)])
def test_the_values_are_torchs(name, shape, axis, device):
    x = torch.from_numpy(sample(shape, "f8", REDUCTIONS[name])).to(device)
    upstream = torch.from_numpy(sample(shape, "f8", seed=1)).to(device)
    torch.testing.assert_close(
        gradient(lambda x: getattr(sb, name)(x, axis), x, upstream),
        gradient(lambda x: by_torch(name, x, axis), x, upstream),
    )


@each_scan
def test_second_derivatives(name):
    inputs = [torch.from_numpy(sample((2, 7), "f8"))]
    if name in ("cumsum", "cumprod"):
        inputs += [torch.from_numpy(sample(5, "c16")), torch.tensor([2.0, 0, 3, 0, 5]).double()]
    for x in inputs:
        assert torch.autograd.gradcheck(lambda x: getattr(sb, name)(x, -1), x.requires_grad_())
        assert torch.autograd.gradgradcheck(lambda x: getattr(sb, name)(x, -1), x)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_that_of_cumsum_is_a_cumsum_from_the_end(dtype, device):
    upstream = sample((2, 1504), dtype)
    g = to_tensor(upstream, device)
    found = from_tensor(gradient(lambda x: sb.cumsum(x, 1), g, g))
    for i in (0, 1, 479, 480, 1503):
        assert_same_bits(found[:, i], reference.reduce("sum", upstream[:, i:][:, ::-1], 1))


def test_that_of_cumsum_needs_no_temporary(device):
    x = torch.ones(1024, 4096, dtype=torch.bfloat16, device=device, requires_grad=True)
    for _ in range(2):  # the first round loads code and starts threads
        y = sb.cumsum(x, 1)
        _, peak = with_peak(lambda y=y: torch.autograd.grad(y, x, y.detach()), device)
    assert peak < x.nbytes * 1.5


def test_large_and_infinite_logits():
    def of(values):
        return gradient(sb.logcumsumexp, torch.tensor(values))

    torch.testing.assert_close(of([-1e9] * 4), of([0.0] * 4))
    assert of([-torch.inf, -torch.inf, 1.0]).tolist() == [0, 0, 1]
    assert of([1.0, torch.inf, 5.0, torch.inf]).tolist() == [1, 2.5, 0, 0.5]


def test_factors_beside_a_zero():
    found = gradient(sb.cumprod, [0.0, 0.0, *[100.0] * 30])
    assert found.tolist() == [1, *[0] * 31]
    assert gradient(sb.cumprod, [1e-30, 1e-30, 1e30])[2] == 0
    torch.testing.assert_close(gradient(sb.cumprod, [1e-30, 1e-30, 1e30])[1], torch.tensor(1.0))


def test_the_latest_of_equal_extrema_gets_the_gradient():
    assert gradient(sb.cummax, [1.0, 3.0, 2.0, 3.0, 0.0]).tolist() == [1, 2, 0, 2, 0]
    assert gradient(sb.cummin, [1.0, torch.nan, 0.0]).tolist() == [1, 2, 0]


def test_halves_and_dtype():
    ones = torch.ones(3000, dtype=torch.bfloat16)
    assert gradient(sb.cummax, -torch.arange(3000.0).bfloat16(), ones)[0] == ones.sum()
    # The gradient is taken at the converted input, and has the input's own dtype.
    x = torch.tensor([1.001, 2.0])
    assert gradient(lambda x: sb.cumprod(x, dtype=torch.bfloat16), x).tolist() == [3, 1]
    assert gradient(lambda x: sb.cumsum(x, dtype=torch.bfloat16), ones.float())[0] == 3000
    assert gradient(lambda x: sb.cumsum(x, dtype=torch.complex64), x).tolist() == [2, 1]


def test_in_place():
    def in_place(x):
        y = x * 1
        return sb.cumprod(y, 0, out=y)

    assert gradient(in_place, [2.0, 3.0, 4.0]).tolist() == [16, 10, 6]
