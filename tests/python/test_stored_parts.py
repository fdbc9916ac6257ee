"""Pickled parts open whole, whichever release wrote them and however their bytes arrive."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
import torch
from support import DTYPES, INTEGERS, OPS, assert_same_bits, at_offset, place, sample
from test_family import CALLS, as_list, data_for, takes
from test_hashes import pinned_input

import samebits as sb

STORED = [
    "sum",
    "nanmean",
    "prod",
    "amax",
    "aminmax",
    "min_with_index",
    "var_mean",
    "vector_norm",
    "logsumexp",
]


def stored_cases():
    return [
        (op, pinned_input(op, dtype)[0, :2]) for op in STORED for dtype in ("float32", "float64")
    ]


def test_stored_parts_of_format_1_still_merge():
    parts = pickle.loads(Path(__file__).with_name("parts_v1.pickle").read_bytes())
    for part, (op, x) in zip(parts, stored_cases(), strict=True):
        results = sb.merge([sb.partial(op, x[:, :37], 1), part]).result()
        for actual, wanted in zip(as_list(results), as_list(getattr(sb, op)(x, 1)), strict=True):
            assert_same_bits(actual, wanted, op)
    with pytest.raises(ValueError, match="format version 4"):
        part.__setstate__({**part.__getstate__(), "version": 4})


def mean_cases():
    """Three values of a shard fit a 64-bit sum, and all six of the 64-bit types do not."""
    for dtype in INTEGERS:
        top = np.iinfo(dtype).max // 4
        columns = [top, 7, -top if dtype.kind == "i" else 0]
        x = np.array([[c - (c > 0) * row for c in columns] for row in range(6)], dtype)
        yield from ((op, x) for op in ("mean", "nanmean"))
    yield "nanmean", np.arange(18).reshape(6, 3) * (1 + 0.5j)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_means_merge_without_wrapping(version):
    """Each stored part holds the rows from 3 on."""
    parts = pickle.loads(Path(__file__).with_name(f"means_v{version}.pickle").read_bytes())
    for part, (op, x) in zip(parts, mean_cases(), strict=True):
        merged = pickle.loads(pickle.dumps(sb.merge([part, sb.partial(op, x[:3])])))
        assert_same_bits(merged.result(), reference.reduce(op, x, 0), (op, x.dtype))


def test_sums_of_format_1_widen_on_their_own_device(device):
    sums = np.array([2**62, -5], np.int64)
    stored = sb.partial("mean", np.zeros((1, 2), np.int64)).__getstate__()
    del stored["device"]
    for states in (place(sums.view("u1"), device), torch.from_numpy(sums.view("u1")).to(device)):
        parts = [sb.Partial.__new__(sb.Partial) for _ in range(4)]
        for i, part in enumerate(parts):
            part.__setstate__({**stored, "version": 1, "spans": [(i, i + 1)], "states": states})
        assert sb.merge(parts).result().tolist() == [2.0**62, -5]
    with pytest.raises(ValueError, match="damaged"):
        parts[0].__setstate__({**stored, "version": 1, "states": states[:-1]})


def states_of(part):
    return part.__getstate__()["states"]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_byte_of_a_state_is_written(dtype, device, monkeypatch):
    from samebits._torch import tensors

    sb.sum(torch.ones(1))  # loads torch's adapter, which must not keep the context below

    def stored_bytes(op, x, arguments, dirt):
        def dirty(like, shape, strides, code):
            return torch.full(shape, dirt, dtype=torch.uint8, device=like.device)

        monkeypatch.setattr(tensors, "CONTEXT", sb._core.Context(dirty))
        parts = [sb.partial(op, x[a:b], 0, a, **arguments) for a, b in [(0, 203), (203, 330)]]
        return [states_of(part).cpu().numpy().tobytes() for part in (*parts, sb.merge(parts))]

    for op, arguments in [*((op, {}) for op in OPS), *CALLS]:
        if op in OPS or takes(op, dtype):
            raw = torch.from_numpy(data_for(op, (330, 3), dtype).view("u1"))
            x = raw.to(device).view(getattr(torch, dtype.name))
            assert stored_bytes(op, x, arguments, 0) == stored_bytes(op, x, arguments, 0xA5), op


def test_the_state_of_a_complex_nanmean_ends_in_zeros(device):
    part = sb.partial("nanmean", place(np.full((4, 50), 1 + 2j), device))
    expected = np.tile(np.array([(4, 8, 4, 0)], "f8, f8, i8, i8"), 50).view("u1")
    assert_same_bits(states_of(part), expected)


@pytest.mark.parametrize("offset", [0, 1, 4, 8])
def test_out_of_band_buffers_at_any_address(offset):
    x = sample((77, 3), "complex128")
    buffers = []
    stream = pickle.dumps(sb.partial("var", x[:30]), 5, buffer_callback=buffers.append)
    received = [at_offset(np.frombuffer(buffer.raw(), "u1"), offset) for buffer in buffers]
    assert len(received) == 1
    part = pickle.loads(stream, buffers=[memoryview(array).toreadonly() for array in received])
    assert_same_bits(part.result(), sb.var(x[:30], 0))
    assert_same_bits(sb.merge([part, sb.partial("var", x[30:], 0, 30)]).result(), sb.var(x, 0))


def test_states_may_be_any_view(device):
    x = sample((77, 3), "float64")
    part = sb.partial("sum", x)
    for view in (lambda a: at_offset(a, 3), lambda a: a[::-1].copy()[::-1]):
        moved = part.moved(lambda states, view=view: place(view(states), device))
        for whole in (moved, sb.merge([moved])):
            assert_same_bits(whole.result(), reference.reduce("sum", x, 0))


ON_A_SECOND_DEVICE = """
import pickle, jax, numpy as np, samebits as sb
second = jax.devices("cpu")[1]
x, index = (jax.device_put(np.arange(4, dtype=kind), second) for kind in ("f4", "i4"))
part, plan = pickle.loads(pickle.dumps((sb.partial("sum", x), sb.ScatterPlan(index, 4))))
assert part.result().devices() == {second}
assert sb.index_reduce(x, 0, plan, x, "sum").tolist() == [0, 2, 4, 6]
"""


def test_jax_parts_and_plans_come_back_on_their_device():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", ON_A_SECOND_DEVICE], env=os.environ | flags, check=True)


def test_a_jax_part_keeps_its_kind_of_device_and_opens_without_it(device):
    import jax

    for home in {jax.devices("cpu")[0], jax.devices(device)[0]}:
        part = sb.partial("sum", jax.device_put(np.ones(5, "f4"), home))
        assert pickle.loads(pickle.dumps(part)).result().devices() == {home}
    part.__setstate__({**part.__getstate__(), "device": ("gpu", 99)})
    assert part.result() == 5
