"""The grouped forms of the other dense reductions, and the positions of extrema."""

import formulas
import numpy as np
import pytest
import reference
import torch
from support import DTYPES, FLOATS, assert_same_bits, at_offset, place, sample
from test_groups import on, skewed
from test_skipping_nan import PLAIN
from test_skipping_nan import expected as skipping_nan

import samebits as sb

OF_FLOATS = ["nansum", "nanmean", "nanprod", "nanmax", "nanmin", "var", "std", "nanvar", "nanstd"]
OF_FLOATS += ["vector_norm", "logsumexp"]
CASES = [(op, dtype) for op in OF_FLOATS for dtype in FLOATS[1:]]
CASES += [(f"bitwise_{op}", np.dtype("i2")) for op in ("and", "or", "xor")]
CASES += [("any", np.dtype(bool)), ("all", np.dtype(bool)), ("count_nonzero", np.dtype("i8"))]


def keywords_of(op):
    return {"correction": 1} if op[-3:] in ("var", "std") else {"ord": 3} if "norm" in op else {}


def dense(op, rows):
    if op in PLAIN:
        return skipping_nan(op, rows, 0, **keywords_of(op))
    if op.startswith("nan"):
        return reference.reduce(op, rows, 0)
    return formulas.reduce(op, rows, 0, **keywords_of(op))[0]


@pytest.mark.parametrize(("op", "dtype"), CASES, ids=str)
@pytest.mark.parametrize("columns", [1, 20])
def test_a_slot_has_the_bits_of_the_dense_call(op, dtype, columns, device):
    index = skewed(2000, 14)
    src = sample((2000, columns), dtype, "prod" if op == "nanprod" else op)
    if op == "nanprod":
        src[::7] = np.nan
    x = sample((15, columns), dtype, seed=1)
    wanted = x.copy()
    for slot in np.unique(index):
        wanted[slot] = dense(op, src[index == slot])
    x, entries, sources = on(device, x, index, src)
    keywords = keywords_of(op) | {"include_self": False}
    for by in (entries, sb.ScatterPlan(entries, 15)):
        assert_same_bits(sb.index_reduce(x, 0, by, sources, op, **keywords), wanted)
    each = place(np.repeat(index[:, None], columns, 1), device)
    assert_same_bits(sb.scatter_reduce(x, 0, each, sources, op, **keywords), wanted)
    offsets = np.r_[0, np.cumsum(np.bincount(index, minlength=15))]
    wanted[np.diff(offsets) == 0] = op == "nanprod"
    rows, offsets = on(device, at_offset(src[np.argsort(index, kind="stable")], 1), offsets)
    assert_same_bits(sb.segment_reduce(rows, offsets, op, **keywords_of(op)), wanted)


@pytest.mark.parametrize("op", ["var", "logsumexp", "vector_norm"])
@pytest.mark.parametrize("columns", [2, 20])
def test_the_old_value_joins_last_and_from_the_left(op, columns, device):
    """A mask that hides all but the first of 64 inputs makes that one the tree's left half."""
    x, src = sample((1, columns), "f8", seed=1), sample((37, columns), "f8")
    where = (np.arange(101) % 64 == 0) | (np.arange(101) >= 64)
    rows = np.concatenate([np.repeat(x, 64, 0), src])
    wanted = formulas.reduce(op, rows, 0, keepdims=True, where=where[:, None])[0]
    x, index, src = on(device, x, np.zeros(37, int), src)
    assert_same_bits(sb.index_reduce(x, 0, index, src, op), wanted)


def with_ties(shape, dtype):
    values = np.random.default_rng(0).choice(
        [-2, -0.0, 0.0, 1, 3, np.nan], shape, p=[0.3] * 3 + [0.04, 0.04, 0.02]
    )
    return (np.nan_to_num(values).astype(int) if dtype.kind in "biu" else values).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES[:-2], ids=str)
@pytest.mark.parametrize("op", ["max_with_index", "min_with_index"])
def test_positions(op, dtype, device):
    index, src = skewed(200, 40), with_ties((3, 200, 7), dtype)
    x = np.ones((3, 41, 7), dtype)
    values, positions = x.copy(), np.full(x.shape, -1)
    for slot in np.unique(index):
        (members,) = np.nonzero(index == slot)
        values[:, slot], places = formulas.reduce(op, src[:, members], 1)
        positions[:, slot] = members[places]
    x, entries, src = on(device, x, index, np.asfortranarray(src))
    each = place(np.broadcast_to(index[:, None], src.shape).copy(), device)
    for results in (
        sb.index_reduce(x, 1, entries, src, op, include_self=False),
        sb.index_reduce(x, 1, sb.ScatterPlan(entries, 41), src, op, include_self=False),
        sb.scatter_reduce(x, 1, each, src, op, include_self=False),
    ):
        assert_same_bits(results[0], values)
        assert_same_bits(results[1], positions)
    alone = sb.index_reduce(x, 1, entries, src, "arg" + op[:3], include_self=False)
    assert_same_bits(alone, positions)


def test_positions_with_old_values_segments_and_few_entries(device):
    x, index, src = on(device, np.array([5.0, 2, 0]), np.array([1, 0, 1]), np.array([1.0, 4, 2]))
    assert sb.index_reduce(x, 0, index, src, "argmax").tolist() == [-1, 2, -1]
    assert sb.segment_reduce(src, place(np.array([1, 1, 3]), device), "argmin").tolist() == [-1, 2]
    found = sb.index_reduce(place(np.zeros(999), device), 0, index * 900, src, "argmax").tolist()
    assert (found[0], found[900], found.count(-1)) == (1, 2, 997)


@pytest.mark.parametrize("op", [*OF_FLOATS, "max_with_index", "min_with_index"])
def test_gradients(op, device):
    torch.manual_seed(0)
    x, src = (torch.randn(n, 2, dtype=torch.float64, device=device) for n in (4, 9))
    index = torch.tensor([0, 2, 2, 0, 1, 2, 0, 1, 1], device=device)
    gaps = torch.zeros_like(src)
    gaps[0, 0] = torch.nan if op.startswith("nan") else 0
    offsets, keywords = index.new_tensor([1, 4, 4, 8]), keywords_of(op)

    def function(x, src):
        src, each = src + gaps, torch.stack([index, index.flip(0)], 1)[:8]
        results = [
            sb.index_reduce(x, 0, index, src, op, **keywords),
            sb.index_reduce(
                x, 0, sb.ScatterPlan(index, 4), src, op, include_self=False, **keywords
            ),
            sb.scatter_reduce(x, 0, each, src, op, **keywords),
            sb.segment_reduce(src, offsets, op, **keywords),
        ]
        return torch.cat([r[0] if op.endswith("index") else r for r in results])

    inputs = (x.requires_grad_(), src.requires_grad_())
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize(
    ("dtype", "op", "keywords", "error", "cause"),
    [
        ("i4", "var", {}, sb.DTypeError, "var needs floating-point sources"),
        ("i4", "logsumexp", {}, sb.DTypeError, "logsumexp of int32 gives float32"),
        ("f4", "any", {}, sb.DTypeError, "any of float32 gives bool"),
        ("f4", "bitwise_or", {}, sb.DTypeError, "cannot take the dtype float32"),
        ("c8", "std", {}, sb.DTypeError, "only the reductions sum and mean"),
        ("f4", "sum", {"correction": 1}, TypeError, "takes no correction"),
        ("f4", "logsumexp", {"order": "exact"}, ValueError, "no order exact"),
        ("f4", "argmax", {}, TypeError, "takes no out"),
        ("f4", "median", {}, ValueError, "reduce must be one of .*logsumexp.*argmax"),
    ],
)
def test_bad_input(dtype, op, keywords, error, cause):
    x = np.ones(2, dtype)
    with pytest.raises(error, match=cause):
        sb.index_reduce(x, 0, [0, 0], np.full(2, 3, dtype), op, out=x, **keywords)
    assert x.tolist() == [1, 1]
