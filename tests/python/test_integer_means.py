"""The mean of integers comes from their exact sum, in dense, grouped and partial calls."""

import numpy as np
import pytest
from support import assert_same_bits, at_offset, place, sample

import samebits as sb

WIDE = ["int64", "uint64"]


def exact_means(rows):
    return np.array([float(sum(map(int, row))) / len(row) for row in rows])


def hard_rows(dtype, length):
    info = np.iinfo(dtype)
    rows = sample((8, length), dtype)
    rows[0], rows[1], rows[2] = info.max, info.min, 1_750_000_000_000_000_000
    rows[3] >>= 20  # a sum that fits 64 bits
    rows[4] = np.resize(np.array([info.max, info.min], dtype), length)
    # Sums that lie on a tie between two float64 values, and just above one.
    rows[5:7] = 2**62
    rows[5:7, 0] += 2 ** (9 + (length - 1).bit_length())
    rows[6, -1] += 1
    return rows


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("length", [1, 2, 6, 64, 4099])
def test_dense_and_partial_means(length, dtype, device):
    rows = hard_rows(dtype, length)
    expected = exact_means(rows)
    for op in ("mean", "nanmean"):
        for view in (rows, np.asfortranarray(rows), at_offset(rows, 3)):
            assert_same_bits(getattr(sb, op)(place(view, device), 1), expected)
        cut = length // 3
        shards = [(rows[:, :cut], 0), (rows[:, cut:], cut)]
        parts = [sb.partial(op, place(shard, device), 1, offset) for shard, offset in shards]
        assert_same_bits(sb.merge(parts).result(), expected)


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(("length", "width"), [(2, 1), (6, 1), (6, 5), (4099, 1), (4099, 5)])
def test_grouped_means_round_down(length, width, dtype, device):
    rows = hard_rows(dtype, length)
    expected = np.array([[sum(map(int, row)) // length] * width for row in rows], dtype)

    def spread(values):
        return place(values.reshape(-1, 1).repeat(width, 1), device)

    offsets = place(np.arange(9) * length, device)
    assert_same_bits(sb.segment_reduce(spread(rows), offsets, "mean"), expected)
    index = place(np.arange(8).repeat(length - 1), device)
    with_old = sb.index_reduce(spread(rows[:, 0]), 0, index, spread(rows[:, 1:]), "mean")
    assert_same_bits(with_old, expected)


@pytest.mark.parametrize("value", [2**31 - 1, -(2**31), 2**32 - 1, 2**64 - 2**10 - 1, -(2**63)])
def test_parts_of_2_to_the_48_values(value, device):
    """A part that holds the first 2^k values stands for the next 2^k too, since all are equal."""
    dtype = "i4" if abs(value) <= 2**31 else "u4" if value < 2**32 else "u8"
    part = sb.partial("mean", place(np.array([value], "i8" if value < -(2**31) else dtype), device))
    for bits in range(48):
        later = sb.Partial.__new__(sb.Partial)
        later.__setstate__({**part.__getstate__(), "spans": [(2**bits, 2 ** (bits + 1))]})
        part = sb.merge([part, later])
        assert float(part.result()) == float(value)


@pytest.mark.huge
def test_more_than_2_to_the_32_narrow_values(device):
    x = np.broadcast_to(np.full(4096, 2**31 - 1, np.int32), (2**20 + 1, 4096))
    assert float(sb.mean(place(x, device))) == 2**31 - 1
