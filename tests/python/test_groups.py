"""Scatter, index and segment reductions, against the dense reference applied to each slot."""

import numpy as np
import pytest
import reference
import torch
from support import DTYPES, assert_same_bits, at_offset, call_on, capturing, place, sample

import samebits as sb
import samebits.testing

REDUCTIONS = ["sum", "prod", "mean", "amax", "amin"]


@np.errstate(all="ignore")
def slot_value(op, sources, old=None):
    dtype = sources.dtype
    wide = np.float32 if dtype.kind not in "biu" and dtype.itemsize == 2 else dtype
    wide = (np.uint64 if dtype.kind == "u" else np.int64) if dtype.kind in "biu" else wide
    sources = sources.astype(wide)
    olds = [] if old is None else [np.asarray(old).astype(wide)]
    if op in ("amax", "amin"):
        return getattr(np, op)([*olds, *sources], axis=0).astype(dtype)
    tree = "prod" if op == "prod" else "sum"
    total = reference.reduce(tree, sources, 0)
    total = reference.reduce(tree, np.stack([*olds, total]), 0)
    count = len(sources) + len(olds)
    if op == "mean" and dtype.kind in "biu":
        total = reference.exact_sum(np.stack([*olds, *sources])[..., None]) // count
        total = total.astype(wide)[..., 0]
    elif op == "mean":
        total = reference.divide(total, count)
    return np.asarray(total).astype(dtype)


def by_rows(op, x, index, src, include_self=True):
    out = x.copy()
    order = np.argsort(index, kind="stable")
    slots, starts = np.unique(index[order], return_index=True)
    for slot, group in zip(slots, np.split(order, starts[1:]), strict=False):
        out[slot] = slot_value(op, src[group], x[slot] if include_self else None)
    return out


def skewed(count, slots, dtype=np.int64):
    return (slots ** np.random.default_rng(count).random(count) - 1).astype(dtype)


def on(device, *arrays):
    return [place(array, device) for array in arrays]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("op", REDUCTIONS)
def test_each_reduction_and_type(op, dtype, device):
    index = skewed(6000, 30)
    for width, include_self in [(3, True), (16, True), (8, False), (1, True), (1, False)]:
        x, src = sample((33, width), dtype, op, 1), sample((6000, width), dtype, op)
        arguments = (place(x, device), 0, *on(device, index, src), op)
        if dtype.kind == "c" and op not in ("sum", "mean"):
            with pytest.raises(TypeError, match="only the reductions sum and mean"):
                sb.index_reduce(*arguments)
        else:
            actual = sb.index_reduce(*arguments, include_self=include_self)
            assert_same_bits(actual, by_rows(op, x, index, src, include_self))


# Around the limits of each sort of a GPU; more slots than entries; hot slots.
@pytest.mark.parametrize(
    ("count", "slots", "sort"),
    [
        (0, 5, "no_sort"),
        (1, 1, "counting_sort"),
        (32, 1, "counting_sort"),
        (33, 1, "counting_sort"),
        (4097, 129, "counting_sort"),
        (8193, 8192, "counting_sort"),
        (16_384, 2, "counting_sort"),
        (50, 9000, "line_sort"),
        (4096, 4097, "line_sort"),
        (4097, 4098, "merge_sort"),
        (12_000, 8193, "merge_sort"),
        (16_385, 700, "merge_sort"),
        (65_536, 3, "merge_sort"),
        (65_537, 100_000, "radix_sort"),
        (70_001, 2, "radix_sort"),
    ],
)
@pytest.mark.parametrize("width", [1, 4])
def test_checked_unchecked_and_planned_calls_agree(count, slots, sort, width, device):
    index = skewed(count, slots + 1, np.int32)
    x, src = sample((slots, width), seed=1), sample((count, width))
    expected = by_rows("sum", x, index, src)
    entries, sources = on(device, index, src)
    for way, check in [(entries, True), (entries, False), (sb.ScatterPlan(entries, slots), True)]:
        target = place(x.copy(), device)
        with sb.testing.recorded_routes() as routes:
            result = sb.index_reduce(target, 0, way, sources, "sum", check=check, out=target)
        assert result is target
        assert_same_bits(target, expected)
        if device == "cuda" and way is entries:
            assert routes == [sort]


@pytest.mark.gpu
@pytest.mark.parametrize("slots", [1, 9, 2**9, 2**9 + 1, 2**18, 2**18 + 1, 2**27 + 1])
@pytest.mark.parametrize("count", [9 * 8192, 9 * 8192 + 1, 1100 * 8192 - 1])
def test_one_to_four_passes_of_the_radix_sort(count, slots):
    """The CPU's result is the reference. The sort carries words, narrower values or positions."""
    flat = np.random.default_rng(0).integers(slots, size=count)
    for index, dtype in [(flat, "f4"), (flat // 1000 * 1000, "f2"), (np.sort(flat), "f8")]:
        arrays = np.zeros(slots, dtype), 0, index, sample(count, dtype)
        with sb.testing.recorded_routes() as routes:
            result = call_on("cuda", sb.index_reduce, *arrays, "sum")
        assert routes == ["radix_sort"]
        assert_same_bits(result, sb.index_reduce(*arrays, "sum"), dtype)


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize("count", [299, 9000, 20_000, 70_000])
def test_single_elements_that_are_sorted_with_their_index(count, dtype, device):
    index = skewed(count, 300)
    x, src = sample(300, dtype, seed=1), sample(2 * count, dtype)[::2]
    actual = sb.index_reduce(place(x, device), 0, *on(device, index, src), "sum")
    assert_same_bits(actual, by_rows("sum", x, index, src))


@pytest.mark.parametrize("dtype", ["int8", "bfloat16", "float32", "complex128"])
@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_narrow_groups_of_every_length(width, dtype, device):
    # The CPU folds short groups of one length 64 at a time, and long ones in chunks of 512.
    lengths = [*range(75), *range(503, 522), 1024, 1025, 1543] + [1, 9, 32] * 66
    index = np.random.default_rng(0).permutation(np.repeat(np.arange(len(lengths)), lengths))
    x, src = sample((len(lengths), width), dtype, seed=1), sample((len(index), width), dtype)
    for op, include_self in [("sum", True), ("mean", False)]:
        arguments = (place(x, device), 0, *on(device, index, src), op)
        actual = sb.index_reduce(*arguments, include_self=include_self)
        assert_same_bits(actual, by_rows(op, x, index, src, include_self))


# Wide rows have the shortest chunks, so a hot slot needs two levels of them.
@pytest.mark.parametrize(("count", "width"), [(140_003, 17), (600_001, 36)])
def test_a_hot_slot_of_wide_rows(count, width, device):
    index = (np.arange(count) % 20 == 0).astype(np.int32)
    x, src = sample((2, width), seed=1), sample((count, width))
    actual = sb.index_reduce(place(x, device), 0, *on(device, index, src), "sum")
    assert_same_bits(actual, by_rows("sum", x, index, src))


@pytest.mark.gpu
@pytest.mark.huge
@pytest.mark.parametrize(
    ("count", "width", "dtype"),
    [
        (7_000_001, 1, "f4"),
        (2_200_000, 3, "f4"),
        (2_100_000, 2, "f8"),
        (2_100_000, 8, "f2"),
        (2_100_000, 13, "u1"),
    ],
)
def test_a_plan_for_narrow_rows_beyond_the_cache(count, width, dtype):
    x, src = sample((999, width), dtype, seed=1), sample((count, width), dtype)
    for index in (skewed(count, 999), np.sort(skewed(count, 999))):
        plan = sb.ScatterPlan(place(index, "cuda"), 999)
        actual = sb.index_reduce(place(x, "cuda"), 0, plan, place(src, "cuda"), "sum")
        assert_same_bits(actual, by_rows("sum", x, index, src))


@pytest.mark.parametrize("width", [1, 8, 36])
def test_layouts_and_axes(width, device):
    index = skewed(500, 20)
    x, src = sample((20, 3, width), seed=1), sample((500, 3, width))
    expected = by_rows("mean", x, index, src)
    changes = [
        lambda a: at_offset(a, 4),
        lambda a: at_offset(a, 1, 3),
        lambda a: a[::-1].copy()[::-1],
    ]
    for change in [*changes, np.asfortranarray]:
        for axis in (0, 1, -1):
            target, sources, wanted = (
                np.moveaxis(a, 0, axis) for a in (change(x), change(src), expected)
            )
            target, entries, sources = on(device, target, change(index), sources)
            assert_same_bits(sb.index_reduce(target, axis, entries, sources, "mean"), wanted)
            sb.index_reduce(target, axis, entries, sources, "mean", out=target)
            assert_same_bits(target, wanted)


# Many lines to a sorted tile, one, and lines that span tiles.
@pytest.mark.parametrize(
    ("op", "length"), [*zip(REDUCTIONS, [600, 90, 3, 4096, 600], strict=True), ("sum", 4500)]
)
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_an_elementwise_index_smaller_than_its_source(op, length, axis, device):
    shape, smaller = [5, 6, 7], [4, 6, 5]
    smaller[axis] = length
    index = np.random.default_rng(0).integers(0, shape[axis] - 1, smaller)
    x, src = sample(shape, op=op, seed=1), sample([n + 1 for n in smaller], op=op)
    expected = x.copy()
    lines, entries, sources = (np.moveaxis(a, axis, -1) for a in (expected, index, src))
    for at in np.ndindex(entries.shape[:-1]):
        lines[at] = by_rows(op, lines[at], entries[at], sources[at][:length])
    assert_same_bits(
        sb.scatter_reduce(place(x, device), axis, *on(device, index, src), op), expected
    )
    stock = torch.from_numpy(x).scatter_reduce(axis, *map(torch.from_numpy, (index, src)), op)
    np.testing.assert_allclose(expected, stock, rtol=1e-4, atol=1e-4)


def test_an_expanded_index(device):
    index = np.broadcast_to(np.arange(1280)[:, None] % 128, (1280, 24))
    x, src = np.zeros((128, 24), np.float32), np.ones((1280, 24), np.float32)
    assert_same_bits(sb.scatter_reduce(place(x, device), 0, *on(device, index, src), "sum"), x + 10)


@pytest.mark.parametrize("op", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["int16", "bfloat16", "float32"])
def test_segments(op, dtype, device):
    offsets = np.array([3, 3, 4, 36, 100, 100, 1124, 40_000, 40_001])
    src = sample((40_005, 8), dtype, op)
    for fill in (None, -7):
        empty = np.full(8, fill or (op == "prod"), dtype)
        parts = np.split(src, offsets)[1:-1]
        expected = np.stack([slot_value(op, part) if len(part) else empty for part in parts])
        assert_same_bits(sb.segment_reduce(*on(device, src, offsets), op, fill=fill), expected)
        assert_same_bits(
            sb.segment_reduce(*on(device, src.T.copy(), offsets), op, axis=1, fill=fill), expected.T
        )


def test_many_segments(device):
    src = sample(60_000)
    actual = sb.segment_reduce(*on(device, src, np.arange(0, 60_001, 3, dtype=np.int32)), "sum")
    assert_same_bits(actual, reference.reduce("sum", src.reshape(-1, 3), 1))


def test_inputs_that_other_libraries_have_got_wrong(device):
    def into_one(op, values, dtype):
        src = np.asarray(values, dtype)
        arrays = on(device, np.zeros(1, dtype), np.zeros(len(src), np.int32), src)
        return sb.scatter_reduce(arrays[0], 0, *arrays[1:], op, include_self=False)

    for op, values, dtype, expected in [
        ("amax", [np.nan, 5], "float32", np.nan),
        ("amin", [5, np.nan], "float64", np.nan),
        ("prod", [np.nan, 2], "float32", np.nan),
        ("amax", [-0.0, 0.0, -0.0], "float32", 0.0),
        ("amin", [0.0, -0.0, 0.0], "float16", -0.0),
        ("sum", [2**53 + 1, 1], "int64", 2**53 + 2),
        ("sum", [1, 1e-12], "float64", 1 + 1e-12),
        ("mean", [-3, -4], "int32", -4),
        ("mean", [0, 1] * 256, "bfloat16", 0.5),
    ]:
        assert_same_bits(into_one(op, values, dtype), np.array([expected], dtype), op)
    untouched = np.array([0xFFC12345, 0x80000000, 0], np.uint32).view(np.float32)
    x, index, src = on(device, untouched, np.array([2]), np.zeros(1, np.float32))
    assert_same_bits(sb.index_reduce(x, 0, index, src, "sum"), untouched)


@pytest.mark.huge
def test_a_slot_does_not_saturate(device):
    x, index, src = on(
        device, np.zeros(1, "f4"), np.zeros(20_000_000, "i4"), np.ones(20_000_000, "f4")
    )
    assert_same_bits(sb.index_reduce(x, 0, index, src, "sum"), np.array([20_000_000], "f4"))


@pytest.mark.huge
@pytest.mark.gpu
def test_offsets_past_2_to_the_31():
    src = torch.ones(2**31 + 64, dtype=torch.int8, device="cuda")
    src[-1] = 9
    offsets = torch.tensor([0, 2**31 + 5, 2**31 + 64], device="cuda")
    assert sb.segment_reduce(src, offsets, "amax").tolist() == [1, 9]
    rows = src.view(-1, 64)
    sb.index_reduce(
        rows, 0, torch.tensor([len(rows) - 1], device="cuda"), rows[:1].clone(), "sum", out=rows
    )
    assert src[-65:].tolist() == [1] + [2] * 63 + [10]


@pytest.mark.parametrize("count", [100, 20_000, 70_000])
def test_a_bad_entry_is_named_and_nothing_is_written(count, device):
    before, src = sample((5, 4), seed=1), place(sample((count, 4)), device)
    x = place(before.copy(), device)
    for value in (-1, 5, 2**32):
        index = skewed(count, 5)
        index[[77, 90]] = value
        with pytest.raises(IndexError, match=f"index {value} at position 77 is out of range"):
            sb.index_reduce(x, 0, place(index, device), src, "sum", out=x)
        with pytest.raises(IndexError, match="position 77"):
            sb.index_reduce(place(-before, device), 0, place(index, device), src, "sum", out=x)
        with pytest.raises(IndexError, match="position 77"):
            sb.ScatterPlan(place(index, device), 5)
        with pytest.raises(IndexError, match=r"position \(19, 1\)"):
            sb.scatter_reduce(x, 0, place(index.reshape(-1, 4), device), src, "sum", out=x)
    with pytest.raises(ValueError, match="offset 2 at position 3 is out of order"):
        sb.segment_reduce(src, place(np.array([0, 1, 3, 2, 4, 5]), device), "sum", out=x)
    with pytest.raises(IndexError, match=f"offset {count + 1} at position 5 is out of range"):
        sb.segment_reduce(src, place(np.array([0, 1, 2, 3, 4, count + 1]), device), "sum", out=x)
    assert_same_bits(x, before)


def test_bad_arguments():
    x, index, src = sample((5, 4)), np.zeros(3, np.int64), sample((3, 4))
    for arguments, error, message in [
        ((x, 0, index, src, "max"), ValueError, "reduce must be one of"),
        ((x, 2, index, src, "sum"), IndexError, "axis 2 is out of range"),
        ((x, 0, index * 1.0, src, "sum"), TypeError, "int32 or int64, not float64"),
        ((x, 0, index[:2], src, "sum"), ValueError, "2 entries but src has 3"),
        ((x, 0, index[None], src, "sum"), ValueError, "one dimension"),
        ((x, 0, index, src[:, :3], "sum"), ValueError, "outside the axis"),
        ((x, 0, index, src.astype(float), "sum"), TypeError, "src has the dtype float64"),
        ((x, 0, {0}, src, "sum"), TypeError, "the index must be .* not set"),
        ((x, 0, index, x[:3], "sum"), ValueError, "out overlaps src"),
        ((x, 0, sb.ScatterPlan(index, 4), src, "sum"), ValueError, "plan is for 4 slots"),
    ]:
        with pytest.raises(error, match=message):
            sb.index_reduce(*arguments, out=x)
    with pytest.raises(ValueError, match="must lie within"):
        sb.scatter_reduce(x, 0, np.zeros((4, 4), np.int64), src, "sum")
    assert_same_bits(x, sample((5, 4)))


@pytest.mark.parametrize("fill", [np.int64(300), -1, 1.5, np.nan, -np.inf])
def test_a_fill_that_the_dtype_cannot_hold(fill):
    with pytest.raises(ValueError, match="is not a value of the dtype uint8"):
        sb.segment_reduce(np.ones(2, np.uint8), np.array([0, 0]), "amax", fill=fill)


def test_a_plan_stands_for_an_index_shorter_than_its_source():
    plan = sb.ScatterPlan(np.array([0, 1]), 3)
    assert sb.scatter_reduce(np.zeros(3), 0, plan, np.ones(4), "sum").tolist() == [1, 1, 0]


def test_torch_and_jax(device):
    import jax

    arrays = sample((9, 4), seed=1), skewed(300, 9, np.int32), sample((300, 4))
    expected = by_rows("sum", *arrays)
    x, index, src = (torch.from_numpy(array).to(device) for array in arrays)
    assert_same_bits(
        sb.index_reduce(x, 0, sb.ScatterPlan(index, 9), src, "sum").cpu().numpy(), expected
    )
    x, index, src = (jax.device_put(array, jax.devices(device)[0]) for array in arrays)
    result = sb.index_reduce(x, 0, index, src, "sum")
    assert isinstance(result, jax.Array)
    assert_same_bits(np.asarray(result), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("count", [100, 20_000, 70_000])
def test_in_a_graph_a_bad_index_reduces_nothing_and_is_reported_later(count):
    arrays = sample((9, 4), seed=1), skewed(count, 9), sample((count, 4))
    x, index, src = (torch.from_numpy(array).cuda() for array in arrays)
    plan, graph = sb.ScatterPlan(index, 9), torch.cuda.CUDAGraph()
    with capturing(graph):
        results = [sb.index_reduce(x, 0, way, src, "sum") for way in (index, plan)]
    graph.replay()
    sb.check_indices()
    assert_same_bits(results[0].cpu().numpy(), by_rows("sum", *arrays))
    index[5] = 10**12
    graph.replay()
    with pytest.raises(IndexError, match=f"index {10**12} at position 5"):
        sb.check_indices()
    sb.check_indices()
    assert_same_bits(results[0].cpu().numpy(), arrays[0])
    assert_same_bits(results[1].cpu().numpy(), by_rows("sum", *arrays))


@pytest.mark.parametrize("dtype", DTYPES[:-2], ids=str)
@pytest.mark.parametrize("op", ["sum", "mean", "amin"])
def test_single_elements_need_no_sort_on_the_cpu(op, dtype):
    index = at_offset(skewed(9000, 300, np.int16), 1)[::-1]
    x, src = sample(600, dtype, seed=1)[::2], at_offset(sample(9000, dtype), 3)
    for include_self in (False, True):
        with sb.testing.recorded_routes() as routes:
            result = sb.index_reduce(x, 0, index, src, op, include_self=include_self)
        assert routes == ([] if op == "mean" and dtype.kind in "biu" else ["cpu_streamed_groups"])
        assert_same_bits(result, by_rows(op, x, index, src, include_self))
    index[-1], before = -3, x.copy()
    with pytest.raises(IndexError, match="index -3 at position 8999"):
        sb.index_reduce(x, 0, index, src, op, out=x)
    assert_same_bits(x, before)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
@pytest.mark.parametrize("op", ["sum", "amax", "amin"])
def test_integers_and_extrema_need_no_sort_on_the_gpu(op, dtype):
    is_float = dtype.startswith("float")
    sorts = {5: "line_sort", 9000: "counting_sort", 600_000: "radix_sort"}
    for count, slots in [(5, 9), (9000, 300), (600_000, 3), (600_000, 50_000)]:
        x, src = sample(2 * slots, dtype, seed=1)[::2], sample(count, dtype)
        if is_float:
            src[::997], src[1::5], src[2::5], x[::7] = -np.nan, 0.0, -0.0, -np.nan
        arrays = x, 0, skewed(count, slots, np.int32)[::-1], src
        with sb.testing.recorded_routes() as routes:
            result = call_on("cuda", sb.index_reduce, *arrays, op)
        assert routes == [sorts[count] if is_float and op == "sum" else "join_atomically"]
        assert_same_bits(result, sb.index_reduce(*arrays, op))
    arrays[2][7], out = slots, place(x, "cuda")
    with pytest.raises(IndexError, match=f"index {slots} at position 7"):
        call_on("cuda", sb.index_reduce, out, *arrays[1:], op, out=out)
    assert_same_bits(out, x)
