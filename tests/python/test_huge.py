"""More than 2^32 elements."""

import numpy as np
import pytest
import reference
import torch
from support import assert_same_bits, run, sample

import samebits as sb
from samebits.testing import forced, routes

pytestmark = pytest.mark.huge


def test_a_broadcast_input(device):
    line = sample(2**16)
    x = np.broadcast_to(line, (2**16 + 3, 2**16))
    subtrees = np.full(len(x), reference.reduce("sum", line))
    assert_same_bits(run("sum", x, None, device), reference.reduce("sum", subtrees))
    if device == "cuda":
        with forced("rows"):  # reads every copy
            assert_same_bits(run("sum", x, None, device), reference.reduce("sum", subtrees))


@pytest.mark.gpu
@pytest.mark.parametrize("offset", [0, 1])
def test_real_memory_along_each_axis(offset):
    rows, columns = 2**16 + 5, 2**16
    x = torch.ones(offset + rows * columns, dtype=torch.float16, device="cuda")[offset:]
    x[-1] = 3
    assert sb.prod(x).item() == 3
    assert sb.prod(x.view(-1, 2**17 + 10)[:, 1:]).item() == 3
    for shape in [(rows, columns), (-1, 2), (2, -1), (-1, 4, 16)]:
        for axis in (0, 1):
            result = sb.prod(x.view(shape), axis).flatten()
            assert (result[-1].item(), result[:-1].min().item(), result[:-1].max().item()) == (
                3,
                1,
                1,
            )
    torch.manual_seed(0)
    x.normal_()
    subtrees = sb.sum(x.view(-1, 8192), 1, dtype=torch.float32).cpu().numpy()
    last = x[-8192:].cpu().numpy()
    assert_same_bits(subtrees[-1, ...], reference.reduce("sum", last, dtype=np.float32))
    assert_same_bits(
        sb.sum(x, dtype=torch.float32).cpu().numpy(), reference.reduce("sum", subtrees)
    )
    chained = sb.sum(x, dtype=torch.float32, order="inner_tree")
    assert_same_bits(chained.cpu().numpy(), np.cumsum(subtrees)[-1])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("batches", "axes", "route"),
    [(1, None, "general_rows"), (4, (1, 2), "tiles"), (8, None, "panels")],
)
def test_transposed_memory(batches, axes, route):
    """Tiles reach 2^31 inputs of an output, and panels 2^30 of a matrix."""
    torch.manual_seed(0)
    x = torch.randn(batches, 2**16 + 2, 2**16 // batches + 1, dtype=torch.float16, device="cuda").mT
    assert routes("sum", x, axes)[0] == route
    assert torch.equal(*(sb.sum(y, axes, dtype=torch.float32) for y in (x, x.contiguous())))
