"""Exact parts give one result however the inputs are dealt to shards."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from exact_reference import KINDS, of_last_axis, rows_of, softmax_family
from support import COMPLEX, FLOATS, assert_same_bits, at_offset, call_on, place, sample, to_numpy

import samebits as sb


def on_host(part):
    return part.moved(to_numpy)


def dealt(op, x, device, seed=0, **arguments):
    """Four parts along the last axis, of which one is empty."""
    owners = np.random.default_rng(seed).integers(0, 3, x.shape[-1])
    return [
        call_on(device, sb.partial, op, x[..., owners == i], -1, order="exact", **arguments)
        for i in range(4)
    ]


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX, ids=str)
@pytest.mark.parametrize("op", ["sum", "nansum", "mean", "nanmean"])
def test_any_deal_and_any_order_of_merges(op, dtype, device):
    for seed, kind in enumerate(KINDS):
        x = rows_of(kind, (5, 60), dtype)[::-1]
        stored = pickle.loads(pickle.dumps([on_host(p) for p in dealt(op, x, device, seed)]))
        a, b, c, d = (
            part.moved(lambda states, i=i: place(at_offset(states, i), device))
            for i, part in enumerate(stored)
        )
        merged = sb.merge([sb.merge([c, a]), d, b])
        assert_same_bits(merged.result(), of_last_axis(op, x), kind)
        whole = sb.partial(op, x, -1, offset=77, order="exact")
        assert pickle.dumps(on_host(merged)) == pickle.dumps(whole) and merged.spans == [(0, 60)]


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "uint64"])
def test_integers(dtype, device):
    x = sample((5, 60), dtype)
    assert_same_bits(sb.merge(dealt("mean", x, device)).result(), of_last_axis("mean", x))
    for result in (None, "int16", "bool"):
        assert_same_bits(
            sb.merge(dealt("sum", x, device, dtype=result)).result(), sb.sum(x, 1, dtype=result)
        )


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_logsumexp_takes_the_peak_of_all_shards(dtype, device):
    x = sample((5, 60), dtype)[::-1]
    peak = sb.amax(x, 1)
    parts = dealt("logsumexp", x, device, peak=peak)
    assert_same_bits(sb.merge(parts).result(), softmax_family("logsumexp", x))
    with pytest.raises(ValueError, match="needs peak"):
        dealt("logsumexp", x, device)
    with pytest.raises(ValueError, match="above its peak"):
        dealt("logsumexp", x, device, peak=np.array(0.0))
    with pytest.raises(ValueError, match="the parts have different peaks"):
        sb.merge([parts[0], dealt("logsumexp", x, device, peak=np.array(100.0))[1]])


def test_more_parts_than_one_launch_takes(device):
    x = rows_of("cancelling", (3, 200), "f4")
    parts = [sb.partial("sum", place(x[:, [i]], device), 1, order="exact") for i in range(200)]
    assert_same_bits(sb.merge(parts).result(), of_last_axis("sum", x))


def test_what_does_not_fit_is_refused():
    x = np.ones(4)
    with pytest.raises(ValueError, match="the parts do not match"):
        sb.merge([sb.partial("sum", x, order="exact"), sb.partial("sum", x, offset=4)])
    with pytest.raises(ValueError, match="var has no order exact"):
        sb.partial("var", x, order="exact")
    with pytest.raises(ValueError, match="only an exact part of logsumexp takes a peak"):
        sb.partial("sum", x, order="exact", peak=1.0)
    with pytest.raises(ValueError, match="damaged"):
        sb.partial("sum", x, order="exact").moved(lambda states: states[1:]).result()


def stored_cases():
    """Values of integer arithmetic, which no release of NumPy changes."""
    whole = np.arange(-20, 20).reshape(2, 20)
    x = np.ldexp(whole * 7919 % 1009 - 504.0, whole * 37 % 200 - 100)
    yield from (("mean", x.astype(dtype), {}) for dtype in ("float32", "float64"))
    yield "nansum", x + 1j * x[::-1], {}
    yield "sum", whole * 2**57, {}
    yield "logsumexp", (whole / 4).astype("float32"), {"peak": np.array([-0.25, 4.75])}


def test_stored_parts_of_format_3_still_merge():
    """Each stored part holds the columns from 7 on."""
    parts = pickle.loads(Path(__file__).with_name("exact_parts_v3.pickle").read_bytes())
    for part, (op, x, arguments) in zip(parts, stored_cases(), strict=True):
        first = sb.partial(op, x[:, :7], 1, order="exact", **arguments)
        assert_same_bits(sb.merge([part, first]).result(), getattr(sb, op)(x, 1, order="exact"), op)
