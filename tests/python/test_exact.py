"""`order="exact"` for dense reductions, softmax and groups, against rational arithmetic."""

import contextlib

import numpy as np
import pytest
from exact_reference import KINDS, of_last_axis, rows_of, softmax_family
from reference import times
from support import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    assert_same_bits,
    at_offset,
    call_on,
    capturing,
    place,
    sample,
    to_numpy,
)

import samebits as sb
from samebits.testing import instruction_set, routes

SUMS = ["sum", "nansum", "mean", "nanmean"]
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
each_inexact = pytest.mark.parametrize("dtype", FLOATS + COMPLEX, ids=str)


@pytest.fixture
def exactly(device):
    return lambda op, *arguments, **keywords: to_numpy(
        call_on(device, getattr(sb, op), *arguments, **keywords, order="exact")
    )


@contextlib.contextmanager
def threads(count):
    sb.set_num_threads(count)
    try:
        yield
    finally:
        sb.set_num_threads(0)


@each_inexact
@pytest.mark.parametrize("kind", KINDS)
def test_rows_and_columns(kind, dtype, exactly, device):
    taken = set()
    for shape in [(40, 1), (40, 3), (33, 17), (9, 100), (2, 1500)]:
        x = rows_of(kind, shape, dtype)
        layouts = (x, np.asfortranarray(x), at_offset(x[:, ::-1], 1, 3))
        taken |= {routes("sum", place(y, device), 1, order="exact")[-1] for y in layouts}
        for op in SUMS:
            expected = of_last_axis(op, x)
            for name in sb.info()["instruction_sets"][: None if device == "cpu" else 1]:
                with instruction_set(name):
                    for y in layouts:
                        assert_same_bits(exactly(op, y, 1), expected, (op, shape, y.strides, name))
    assert taken == ({"cpu_exact_rows", "cpu_exact_columns"} if device == "cpu" else {"sum_wide"})


def test_long_columns_that_fill_the_digits_of_a_wide_sum(exactly):
    x = rows_of("any exponent", (6, 3000), "f4")
    x[:, 64:] = np.float32(2**24 - 1) * 2.0**95 * np.array([[1], [-1]] * 3)
    x[:, 64::8] = 2.0**-120
    x[0, -1], x[1, -1] = np.inf, np.nan
    columns = np.asfortranarray(np.tile(x, (2, 1)))
    assert sb.explain("mean", columns, 1, order="exact").endswith("cpu_exact_columns")
    assert_same_bits(exactly("mean", columns, 1), np.tile(of_last_axis("mean", x), 2))


def test_the_known_hard_cases(exactly):
    e = 2.0**-24
    assert exactly("mean", np.full(3, 3e38, "f4")) == np.float32(3e38)
    for values in ([1, e, e], [0, 1, e, e]):
        assert exactly("sum", np.array(values, "f4")) == 1 + 2 * e
    assert exactly("sum", np.array([1e308, 1e308, 5e-324, -1e308, -1e308])) == 5e-324
    assert_same_bits(exactly("mean", np.array([-5e-324, 0, 0])), np.float64(0))
    assert_same_bits(exactly("sum", np.full(2, -0.0)), np.float64(0))
    assert_same_bits(exactly("sum", np.empty((2, 0), "f4"), 1), np.zeros(2, "f4"))
    assert np.isnan(exactly("mean", np.empty(0))) and exactly("sum", np.empty((0, 3)), 1).size == 0
    assert exactly("logsumexp", np.empty(0)) == -np.inf


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
def test_means_near_a_tie(dtype, exactly):
    """Small whole numbers in the last places make many quotients exact halves, or nearly."""
    rng = np.random.default_rng(0)
    for count in (2, 3, 4, 6, 7):
        x = (1 + rng.integers(0, 9, (300, count + 1)) * np.finfo(dtype).eps).astype(dtype)
        x[:, 0] = rng.choice([0, 2.0**-90, -(2.0**-90)], 300)
        x[:, 1] *= 2
        assert_same_bits(exactly("mean", x, 1), of_last_axis("mean", x), count)


@pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)
@pytest.mark.parametrize("kind", ["normal", "cancelling"])
def test_shuffles_axes_and_threads(kind, dtype, exactly):
    x, rng = rows_of(kind, (300_000,), dtype), np.random.default_rng(0)
    expected = of_last_axis("sum", x)
    by_columns = of_last_axis("mean", x.reshape(-1, 10).T)
    for count in (1, 3):
        with threads(count):
            assert_same_bits(exactly("sum", rng.permutation(x)), expected)
            assert_same_bits(exactly("sum", x.reshape(30, 100, 100).T[::-1]), expected)
            assert_same_bits(exactly("mean", x.reshape(-1, 10), 0), by_columns)


@each_inexact
def test_masks_products_and_conversions(dtype, exactly):
    x, y = sample((35, 300), dtype, "nansum"), sample((35, 300), dtype, seed=1)
    where = np.random.default_rng(0).random(x.shape) < np.linspace(0, 1, 35)[:, None]
    wide = np.promote_types(dtype, np.float32)
    products = times(np.conj(y.astype(wide)), y[0].astype(wide))
    for layout in (np.ascontiguousarray, np.asfortranarray):
        for op in SUMS:
            found = exactly(op, layout(x), 1, where=layout(where))
            assert_same_bits(found, of_last_axis(op, x, where=where), op)
        for mask in (None, where):
            found = exactly("vecdot", layout(y), y[0], where=mask)
            expected = of_last_axis("sum", products, dtype, True if mask is None else mask)
            assert_same_bits(found, expected)
        for other in FLOATS if dtype in FLOATS else COMPLEX:
            converted = sb.sum(y, (), dtype=other)
            assert_same_bits(
                exactly("mean", layout(y), 1, dtype=other), of_last_axis("mean", converted)
            )


@pytest.mark.parametrize("dtype", [np.dtype(bool), *INTEGERS], ids=str)
def test_integers(dtype, exactly):
    x = sample((40, 77), dtype)
    for y in (x, np.asfortranarray(x)):
        assert_same_bits(exactly("sum", y, 1), sb.sum(x, 1))
        assert_same_bits(exactly("mean", y, 1), of_last_axis("mean", x))


@each_float
@pytest.mark.parametrize("op", ["logsumexp", "softmax", "log_softmax"])
def test_a_masked_position_changes_nothing(op, dtype, exactly):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((9, 700)) * np.arange(1, 28, 3)[:, None]).astype(dtype)
    expected = softmax_family(op, x)
    places = rng.permutation(2000)[:700]
    padded = np.full((9, 2000), -np.inf, dtype)
    padded[:, places] = x
    for y in (padded, np.asfortranarray(padded)):
        found = exactly(op, y, 1)
        assert_same_bits(found if op == "logsumexp" else found[:, places], expected)
    if op == "logsumexp":
        found = exactly(
            op, np.where(padded > -np.inf, padded, np.nan).astype(dtype), 1, where=padded > -np.inf
        )
        assert_same_bits(found, expected)
    odd = np.array([[1, np.inf], [-np.inf, -np.inf], [np.nan, 1]], dtype)
    assert_same_bits(exactly(op, odd, 1), getattr(sb, op)(odd, 1))


@each_inexact
@pytest.mark.parametrize("columns", [1, 3, 20, 260])
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_groups(op, columns, dtype, exactly, device):
    rng = np.random.default_rng(0)
    index = np.minimum(rng.geometric(0.5, 700 if columns == 1 else 40), 6)
    kind = "any exponent" if columns == 20 else "normal"
    src, x = rows_of(kind, (len(index), columns), dtype), sample((8, columns), dtype)
    members = [src[index == slot] for slot in range(8)]
    for include_self in (False, True):
        rows = (np.concatenate([own, x[i : i + include_self]]) for i, own in enumerate(members))
        expected = np.stack(
            [of_last_axis(op, each.T) if len(each) else x[i] for i, each in enumerate(rows)]
        )
        order = rng.permutation(len(index))
        for call, entries in [
            ("index_reduce", index[order]),
            ("index_reduce", sb.ScatterPlan(place(index[order], device), 8)),
            ("scatter_reduce", np.repeat(index[order, None], columns, 1)),
        ]:
            found = exactly(call, x, 0, entries, src[order], op, include_self=include_self)
            found_at = np.array([len(own) > 0 for own in members])
            assert_same_bits(found[found_at], expected[found_at], call)
            assert_same_bits(found[~found_at], x[~found_at], call)
    offsets = np.cumsum([0, *map(len, members)])
    found = exactly(
        "segment_reduce", np.asfortranarray(np.concatenate(members)), offsets, op, fill=7
    )
    filled = [
        of_last_axis(op, own.T) if len(own) else np.full(columns, 7, dtype) for own in members
    ]
    assert_same_bits(found, np.stack(filled))


def test_operations_without_the_order_are_refused(exactly):
    x, out = np.ones(3), np.full(3, 5.0)
    for op in ("prod", "var", "amax"):
        with pytest.raises(ValueError, match=f"{op} has no order exact"):
            exactly(op, x)
    with pytest.raises(ValueError, match="amax has no order exact"):
        sb.index_reduce(x, 0, [0, 1, 1], x, "amax", out=out, order="exact")
    with pytest.raises(ValueError, match="groups have no order inner_tree"):
        sb.index_reduce(x, 0, [0, 1, 1], x, "sum", out=out, order="inner_tree")
    assert out.tolist() == [5] * 3


@each_inexact
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.gpu
def test_a_gpu_shares_out_long_sums(kind, dtype):
    """Only some columns are hard, so that brackets and wide sums write side by side."""
    x = rows_of(kind, (72, 9000), dtype)
    x[::3] = rows_of("normal", (24, 9000), dtype)
    initial = {"initial": x[1, 2].item()} if kind == "normal" else {}
    for y, axis in [(x, 1), (x.T.copy(), 0), (x, 0), (x, None), (x.reshape(72, 90, 100), (0, 2))]:
        for op, more in (("sum", initial), ("mean", {})):
            found = call_on("cuda", getattr(sb, op), y, axis, order="exact", **more)
            assert_same_bits(found, getattr(sb, op)(y, axis, order="exact", **more), (op, axis))


@each_inexact
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("columns", [1, 6])
@pytest.mark.gpu
def test_a_gpu_shares_out_long_groups(columns, kind, dtype):
    """The lengths lie around those of a window, and the result replaces the old values."""
    lengths = [3, 512, 513, 0, 508, 1024, 1025, 40, 511, 5000, 513, 513]
    index = np.repeat(np.arange(len(lengths)), lengths)
    src = np.concatenate([rows_of(kind, (columns, n), dtype, n).T for n in lengths if n > 0])
    x = np.zeros((len(lengths), columns), dtype)
    x[::2] = sample((len(lengths) // 2, columns), dtype)
    order = np.random.default_rng(0).permutation(len(index))
    for op in ("sum", "mean"):
        out = place(x, "cuda")
        call_on(
            "cuda", sb.index_reduce, out, 0, index[order], src[order], op, out=out, order="exact"
        )
        assert_same_bits(out, sb.index_reduce(x, 0, index, src, op, order="exact"), op)
        arguments = src, np.cumsum([0, *lengths]), op
        found = call_on("cuda", sb.segment_reduce, *arguments, order="exact")
        assert_same_bits(found, sb.segment_reduce(*arguments, order="exact"), op)


@pytest.mark.gpu
def test_a_graph_replays_easy_and_hard_data():
    import torch

    x = torch.zeros(3, 70_000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with capturing(graph):
        total = sb.sum(x, 1, order="exact")
    for kind in ("cancelling", "normal", "cancelling", "any exponent"):
        values = rows_of(kind, tuple(x.shape), "f4")
        x.copy_(torch.from_numpy(values))
        graph.replay()
        assert_same_bits(total.cpu().numpy(), sb.sum(values, 1, order="exact"), kind)
