"""Torch's scans under the override."""

import pytest
import torch

import samebits as sb
from samebits.torch import override, stats

each_scan = pytest.mark.parametrize("name", ["cumsum", "cumprod", "logcumsumexp"])


def sample(dtype=torch.float32):
    return 1 + torch.randn(5, 3000, generator=torch.Generator().manual_seed(0), dtype=dtype) / 100


@each_scan
def test_every_overload_has_the_direct_calls_bits(name, device):
    x, scan = sample().to(device), getattr(torch, name)
    expected = getattr(sb, name)(x, 1)
    assert not torch.equal(scan(x, 1), expected)
    stats(reset=True)
    with override(strict=True):
        found = [scan(x, 1), scan(x.T, 0).T, scan(x, 1, out=x.new_empty(0))]
        if name != "logcumsumexp":
            found += [getattr(x.clone(), f"{name}_")(1), scan(x.double(), 1, dtype=torch.float32)]
    assert all(torch.equal(y, expected) for y in found)
    assert stats() == {"served": {name: len(found)}, "fell_through": {}}


@each_scan
def test_gradients(name, device):
    x = sample(torch.float64)[:2, :9].to(device, copy=True).requires_grad_()
    with override(strict=True):
        assert torch.autograd.gradcheck(lambda y: getattr(torch, name)(y, 1), x)


def test_compiled_and_backward(device):
    def both(scan):
        x = sample().to(device).requires_grad_()
        result = scan(x, 1)
        return result, torch.autograd.grad(result, x, x.detach())[0]

    with override(strict=True):
        found = both(torch.cumsum) + both(torch.compile(lambda x, dim: x.cumsum(dim)))
    assert all(map(torch.equal, found, 2 * both(sb.cumsum)))
