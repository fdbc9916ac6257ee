"""Parts of shards merge into the bits of the whole."""

import itertools
import pickle

import formulas
import numpy as np
import pytest
import reference
import torch
from support import DTYPES, OPS, assert_same_bits, at_offset, place, sample
from test_family import CALLS, as_list, data_for, takes

import samebits as sb


def parts_of(op, x, axis, cuts, device, **arguments):
    shards = np.split(x, cuts, axis)
    return [
        sb.partial(op, place(shard, device), axis, offset, **arguments)
        for shard, offset in zip(shards, [0, *cuts], strict=True)
    ]


def check(op, x, axis, cuts, device, **arguments):
    parts = parts_of(op, x, axis, cuts, device, **arguments)
    np.random.default_rng(len(cuts)).shuffle(parts)
    whole = reference.reduce if op in OPS else formulas.reduce
    expected = whole(op, x, axis, **arguments)
    for actual, wanted in zip(
        as_list(sb.merge(parts).result()), [expected] if op in OPS else expected, strict=True
    ):
        assert_same_bits(actual, wanted, (op, x.dtype, x.shape, x.strides, cuts, arguments))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_operation_and_type(dtype, device):
    for op, arguments in [*((op, {}) for op in OPS), *CALLS]:
        if op in OPS or takes(op, dtype):
            x = sample((3, 1201), dtype, op) if op in OPS else data_for(op, (3, 1201), dtype)
            check(op, x, 1, [5, 5, 611, 1200], device, **arguments)


@pytest.mark.parametrize("op", ["sum", "max_with_index", "std_mean"])
def test_any_cuts_axis_and_layout(op, device):
    rng = np.random.default_rng(0)
    for shape, axis in [((200_003,), 0), ((2001, 300), 0), ((40, 5000), -1), ((4, 700, 9), 1)]:
        x = data_for(op, shape, "float32")
        for view in (x, np.asfortranarray(x), np.flip(np.flip(x).copy()), at_offset(x, 1)):
            cuts = sorted(rng.integers(0, shape[axis] + 1, rng.integers(0, 8)).tolist())
            check(op, view, axis, cuts, device, keepdims=len(cuts) % 2 == 0)


def test_every_pair_of_cuts_and_hundreds_of_parts(device):
    x = sample((19, 2))
    for cuts in itertools.combinations_with_replacement(range(20), 2):
        check("sum", x, 0, list(cuts), device)
    check("sum", sample((1000, 2), "bfloat16"), 0, list(range(3, 1000, 3)), device, dtype="float32")


def test_merging_as_chunks_arrive(device):
    x = sample((30_000, 4))
    parts = parts_of("sum", x, 0, list(range(97, 30_000, 97)), device)
    merged = parts[0]
    for part in parts[1:]:
        merged = sb.merge([merged, part])
        assert merged.nbytes <= 15 * x[0].nbytes
    assert_same_bits(merged.result(), reference.reduce("sum", x, 0))
    # Gaps may wait.
    merged = sb.merge([sb.merge(parts[i::3]) for i in (2, 0)])
    assert len(merged.spans) > 100
    assert_same_bits(sb.merge([*parts[1::3], merged]).result(), reference.reduce("sum", x, 0))


def test_nothing_at_all(device):
    empty = place(np.zeros((0, 3), "f4"), device)
    assert_same_bits(sb.partial("prod", empty, 0, 7).result(), np.ones(3, "f4"))
    assert sb.partial("amax", empty, 1).result().shape == (0,)
    with pytest.raises(ValueError, match="amax of an empty axis"):
        sb.merge([sb.partial("amax", empty)] * 2).result()


def test_gaps_overlaps_and_mismatches():
    x = sample((8, 3))
    first = sb.partial("sum", x)
    for other, message in [
        (sb.partial("sum", x, 0, 9), "no part holds the positions 8 up to 9"),
        (sb.partial("sum", x, 0, 7), "parts overlap"),
        (first, "parts overlap"),
        (sb.partial("mean", x, 0, 8), "do not match"),
        (sb.partial("sum", x[:, :2], 0, 8), "do not match"),
        (sb.partial("sum", x.astype("f2"), 0, 8), "do not match"),
        (sb.partial("sum", x.T, 1, 8), "do not match"),
    ]:
        with pytest.raises(ValueError, match=message):
            sb.merge([first, other]).result()
    for bad, error, message in [
        (lambda: sb.partial("sum", x, 0, 8).result(), ValueError, "positions 0 up to 8"),
        (
            lambda: sb.merge([sb.partial("var", x), sb.partial("var", x, 0, 8, correction=1)]),
            ValueError,
            "do not match",
        ),
        (lambda: sb.merge([]), ValueError, "no parts"),
        (lambda: sb.merge([first, x]), TypeError, "not a ndarray"),
        (lambda: sb.partial("median", x), ValueError, "op must be"),
        (lambda: sb.partial("sum", x, 0, -1), ValueError, "offset must be"),
        (lambda: sb.partial("sum", x, 0, 2**48), ValueError, "past the limit"),
        (lambda: sb.partial("sum", x, 2), IndexError, "axis 2"),
        (lambda: sb.partial("sum", torch.ones(2, requires_grad=True)), ValueError, "requires grad"),
        (lambda: first.moved(lambda states: states[:-1]).result(), ValueError, "damaged"),
    ]:
        with pytest.raises(error, match=message):
            bad()


def test_parts_travel_between_devices_and_libraries(device):
    import jax

    x = sample((5001, 3))
    expected = formulas.reduce("var", x, 0)[0]
    here = sb.partial("var", x[:1234]).moved(lambda states: torch.from_numpy(states).to(device))
    there = pickle.loads(
        pickle.dumps(sb.partial("var", torch.from_numpy(x[1234:]).to(device), 0, 1234))
    )
    assert_same_bits(sb.merge([there, here]).result().cpu().numpy(), expected)
    shard = jax.device_put(x, jax.devices(device)[0])
    assert_same_bits(
        np.asarray(sb.merge([sb.partial("argmin", shard)]).result()), x.argmin(0).astype("i4")
    )
