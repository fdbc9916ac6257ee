"""The GPU's scans around the edges of packs, warps and tiles. The CPU's are the reference here."""

import re

import numpy as np
import pytest
import torch
from support import BFLOAT16, assert_same_bits, capturing, place, sample
from test_scans import REDUCTIONS

import samebits as sb

pytestmark = pytest.mark.gpu

CASES = [
    ("cumsum", np.dtype("f4")),
    ("cumsum", BFLOAT16),
    ("cumsum", np.dtype("c16")),
    ("cumprod", np.dtype("f8")),
    ("logcumsumexp", np.dtype("f4")),
    ("cummin", np.dtype("i1")),
]
each_case = pytest.mark.parametrize(("name", "dtype"), CASES, ids=str)


def check(name, x, axis):
    """Returns the route, the width of its packs, and the tiles in a line."""
    scan, placed = getattr(sb, name), place(x, "cuda")
    assert_same_bits(scan(placed, axis), scan(x, axis), (x.shape, axis))
    plan = re.search(r"route (\w+): width (\d+), tiles (\d+)", sb.explain(name, placed, axis))
    return plan[1], int(plan[2]), int(plan[3])


@each_case
def test_lengths_around_each_power_of_two(name, dtype):
    taken = set()
    for length in sorted({max(2**k + step, 1) for k in range(16) for step in (-8, -1, 0, 1, 8)}):
        lines = 8 * (1 + 3000 // length) + length % 2
        x = sample((lines, length), dtype, REDUCTIONS[name], length)
        for route, width, tiles in (check(name, x, 1), check(name, x.T.copy(), 0)):
            taken.add((route, width > 1, tiles > 1))
    for has_packs in {False, dtype.itemsize < 16}:
        assert ("scan_short_rows", has_packs, False) in taken
        assert {
            (r, has_packs, many) for r in ("scan_rows", "scan_columns") for many in (0, 1)
        } <= taken


@each_case
def test_a_vector_of_any_length_has_packs(name, dtype):
    for whole in (4096, 4096 + 31 * 8, 5 * 2**15 - 8, 5 * 2**15):
        for tail in (1, 3, 7):
            x = sample(whole + tail, dtype, REDUCTIONS[name], tail)
            assert check(name, x, 0)[:2] == check(name, x[:whole], 0)[:2]


def test_a_ragged_pack_leaves_what_follows_it():
    x = sample((3, 8192))
    placed = place(x, "cuda")
    lines = placed[:, :8189]
    assert "width 4," in sb.explain("cumsum", lines, 1, out=lines)
    sb.cumsum(lines, 1, out=lines)
    assert_same_bits(placed, np.hstack([sb.cumsum(x[:, :8189], 1), x[:, 8189:]]))


@each_case
def test_tiles_look_back_over_three_digits(name, dtype):
    x = sample(80 * 2**15, dtype, REDUCTIONS[name])
    for shape in [(-1,), (-1, 64), (-1, 5)]:
        assert check(name, x.reshape(shape), 0)[2] > 64


@pytest.mark.parametrize("dtype", [np.dtype("f2"), np.dtype("f4")], ids=str)
@pytest.mark.parametrize("length", [24, 40_000])
def test_a_reversed_scan_keeps_its_packs(length, dtype):
    x = sample((3, length), dtype)[:, ::-1]
    placed = place(x, "cuda")
    assert f"width {16 // dtype.itemsize}," in sb.explain("cumsum", placed, 1, out=placed)
    assert_same_bits(sb.cumsum(placed, 1, out=placed), sb.cumsum(x, 1))


@pytest.mark.huge
def test_a_line_past_32_bits():
    x = torch.ones(2**32 + 8, dtype=torch.uint8, device="cuda")
    sb.cumsum(x, 0, dtype=torch.uint8, out=x)
    assert torch.equal(x[:-8].view(-1, 256), torch.arange(1, 257).to(x).expand(2**24, -1))
    assert x[-8:].tolist() == list(range(1, 9))


def test_graphs_and_streams_have_boards_of_their_own():
    x = torch.zeros(3, 2**20, device="cuda")
    graph, streams = torch.cuda.CUDAGraph(), [torch.cuda.Stream() for _ in x]
    with capturing(graph):
        replayed = sb.cumsum(x, 1)
    for seed in range(3):
        values = torch.from_numpy(sample(tuple(x.shape), seed=seed))
        x.copy_(values)
        torch.cuda.synchronize()
        graph.replay()
        rows = []
        for row, stream in zip(x, streams, strict=True):
            with stream:
                rows.append(sb.cumsum(row))
        torch.cuda.synchronize()
        assert torch.equal(replayed.cpu(), sb.cumsum(values, 1))
        assert torch.equal(replayed, torch.stack(rows))
