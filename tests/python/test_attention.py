"""The bits of attention and its gradients, against the reference and across equivalent calls."""

import attention_reference
import ml_dtypes
import numpy as np
import product_reference
import pytest
from attention_cases import (
    DTYPES,
    WAYS,
    assert_all_same,
    attend,
    differentiate,
    each_dtype,
    normal,
    operands,
    ways_to_hide,
)
from support import assert_same_bits, at_offset, sample
from test_hashes import digest, pinned_input, rows_of

import samebits as sb
from samebits.testing import instruction_set, routes


def chunk_of(dtype):
    return attention_reference.CONSTANTS[dtype.name][2]


@each_dtype
def test_the_references_chains_are_those_of_products(dtype):
    a, b = sample((5, 37), dtype), sample((37, 6), dtype, seed=1)
    found = attention_reference.chain(a.astype("f4")[:, None], b.astype("f4").T, dtype)
    assert_same_bits(found, product_reference.matmul(a, b, None, np.float32))


@each_dtype
@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_hide_keys(way, dtype, device):
    for steep, (queries, keys) in enumerate([(37, 70), (50, 45)]):
        arrays = operands(dtype, queries, keys, batch=2, value_size=16, steep=steep)
        arguments = ways_to_hide(dtype, 2, 2, queries, keys)[way]
        expected = attention_reference.attention(*arrays, **arguments)
        assert_all_same(differentiate(*arrays, device, **arguments), expected)
        assert_same_bits(attend(*arrays[:3], device, **arguments), expected[0])


@each_dtype
@pytest.mark.parametrize("steep", [False, True])
def test_several_chunks(steep, dtype, device):
    keys = 2 * chunk_of(dtype) + 40
    arrays = operands(dtype, 5, keys, size=8, steep=steep)
    for arguments in ({"causal": True}, {"causal": True, "window": chunk_of(dtype) + 3}):
        expected = attention_reference.attention(*arrays, **arguments)
        assert_all_same(differentiate(*arrays, device, **arguments), expected)


@pytest.mark.parametrize("size", [1, 15, 33, 40, 64, 80, 96, 128, 200, 256])
def test_head_sizes(size, device):
    dtype = DTYPES[size % 3]
    arrays = operands(dtype, 9, 35, size)
    assert_all_same(differentiate(*arrays, device), attention_reference.attention(*arrays))


@each_dtype
@pytest.mark.parametrize("window", [None, 100])
def test_decoding_and_chunks_equal_prefill(window, dtype, device):
    chunk = chunk_of(dtype)
    query, key, value, _ = operands(dtype, chunk + 130, chunk + 130, steep=window is None)
    settings = {"causal": True, "window": window}
    whole = attend(query, key, value, device, **settings)
    for edge in (16, 32, 64, 128, 192, 256, chunk, chunk + 128):
        for first, end in [
            (edge - 2, edge - 1),
            (edge - 1, edge),
            (edge, edge + 1),
            (edge - 15, edge + 2),
        ]:
            own, expected = query[..., first:end, :], whole[..., first:end, :]
            # The keys that a window has passed are gone.
            kept = slice(max(first - (window or end) + 1, 0), end)
            found = attend(own, key[..., kept, :], value[..., kept, :], device, **settings)
            assert_same_bits(found, expected, (first, end))
            found = attend(own, key, value, device, lengths=np.array([end]), **settings)
            assert_same_bits(found, expected, (first, end))


def padded(x, left, right, filler=np.nan):
    return np.pad(
        x.astype("f4"), [(0, 0), (0, 0), (left, right), (0, 0)], constant_values=filler
    ).astype(x.dtype)


@each_dtype
@pytest.mark.parametrize(("left", "right"), [(0, 9), (5, 0), (131, 70)])
def test_padding_may_hold_anything_however_it_is_hidden(left, right, dtype, device):
    length = 150
    arrays = operands(dtype, length, length, steep=True)
    alone = differentiate(*arrays, device, causal=True)
    expected = [padded(x, left, right, 0) for x in alone]
    position = np.arange(left + length + right)
    is_real = (position >= left) & (position < left + length)
    visible = is_real & is_real[:, None] & (position <= position[:, None])
    ways = [
        {"mask": visible},
        {"mask": is_real & is_real[:, None], "causal": True},
        {"mask": np.where(visible, 0, -np.inf).astype(dtype)},
        {"mask": np.where(visible, -0.0, float(ml_dtypes.finfo(dtype).min)).astype(dtype)},
        {"mask": np.where(visible, 0, np.finfo("f4").min).astype("f4")},
        *[{"starts": np.array([left]), "causal": True}] * (right == 0),
    ]
    for way in ways:
        found = differentiate(*(padded(x, left, right) for x in arrays), device, **way)
        assert_all_same(found, expected, list(way))


@each_dtype
def test_packed_sequences_equal_their_own_calls(dtype, device):
    ends = np.cumsum([7, 130, 1, 45, 200])
    query, key, value, _ = operands(dtype, ends[-1], ends[-1])
    document = np.searchsorted(ends, np.arange(ends[-1]), "right")
    whole = attend(query, key, value, device, mask=document == document[:, None], causal=True)
    for first, end in zip([0, *ends], ends, strict=False):
        own = (x[..., first:end, :] for x in (query, key, value))
        assert_same_bits(attend(*own, device, causal=True), whole[..., first:end, :])


@each_dtype
def test_a_sequence_is_the_same_in_any_batch_and_with_repeated_heads(dtype, device):
    arrays = operands(dtype, 70, 90, heads=(6, 2), batch=3)
    whole = differentiate(*arrays, device, causal=True)
    alone = differentiate(*(x[1:2] for x in arrays), device, causal=True)
    assert_all_same(alone, [x[1:2] for x in whole])
    query, key, value, _ = arrays
    repeated = (np.repeat(x, 3, axis=1) for x in (key, value))
    assert_same_bits(attend(query, *repeated, device, causal=True), whole[0])
    assert_same_bits(attend(query[2], key[2], value[2], device, causal=True), whole[0][2])
    crossed = attend(query[:, None], key[None], value[None], device, causal=True)
    assert_same_bits(crossed[range(3), range(3)], whole[0])


LAYOUTS = {
    "positions outside heads": lambda x: np.ascontiguousarray(x.swapaxes(1, 2)).swapaxes(1, 2),
    "column-major": np.asfortranarray,
    "reversed": lambda x: np.ascontiguousarray(x[::-1, ::-1, ::-1, ::-1])[::-1, ::-1, ::-1, ::-1],
    "reversed rows": lambda x: np.ascontiguousarray(x[:, :, ::-1])[:, :, ::-1],
    "a cache's slice": lambda x: np.concatenate([x, x], 2)[:, :, x.shape[2] :],
    "odd rows": lambda x: at_offset(x, 4, 4),
    "misaligned": lambda x: at_offset(x, 1, 3),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
def test_layouts(name, dtype, device):
    arrays, layout = operands(dtype, 40, 75, heads=(4, 2), batch=2), LAYOUTS[name]
    mask = ways_to_hide(dtype, 2, 4, 40, 75)["added"]["mask"]
    found = differentiate(*map(layout, arrays), device, layout, mask=layout(mask))
    assert_all_same(found, differentiate(*arrays, mask=mask))


@each_dtype
def test_a_query_that_sees_nothing_gives_zeros(dtype, device):
    arrays = operands(dtype, 20, 30)
    zeros = [np.zeros_like(x) for x in (arrays[3], *arrays[:3])]
    for way in (
        {"mask": np.zeros(1, bool)},
        {"lengths": np.array(-4)},
        {"starts": np.array(2**40)},
    ):
        assert_all_same(differentiate(*arrays, device, **way), zeros)


@pytest.mark.parametrize("empty", [{"queries": 0}, {"keys": 0}, {"batch": 0}, {"heads": (0, 0)}])
def test_empty_axes(empty, device):
    arrays = operands(DTYPES[1], **{"queries": 3, "keys": 5, **empty})
    zeros = [np.zeros_like(x) for x in (arrays[3], *arrays[:3])]
    mask = np.ones((1, arrays[1].shape[2]), bool)
    for way in ({}, {"mask": mask}):
        assert_all_same(differentiate(*arrays, device, **way), zeros)


@each_dtype
def test_large_scores_stay_finite(dtype, device):
    query, key, value, grad = operands(dtype, 20, 300)
    for scale in (1e3, 1e7, 1e30):
        found = differentiate(query, key, value, grad, device, scale=scale)
        best = (query.astype(float) @ key.astype(float).swapaxes(2, 3)).argmax(-1)
        assert np.isfinite(found[0].astype(float)).all()
        assert np.median(abs(found[0] - value[0, 0][best]).astype(float)) < 1e-6
        assert_same_bits(found[0], attention_reference.attention(query, key, value, scale=scale))


@each_dtype
def test_a_nan_score_gives_nan_to_its_query_alone(dtype, device):
    query, key, value, _ = operands(dtype, 300, 300)
    expected = attend(query, key, value, causal=True)
    key[0, 0, 200, 3] = query[0, 1, 5, 0] = np.nan
    expected[0, :, 200:] = expected[0, 1, 5] = np.nan
    assert_same_bits(attend(query, key, value, device, causal=True), expected)


@each_dtype
def test_threads_and_instruction_sets(dtype):
    arrays = operands(dtype, 210, 300, 40, steep=True)
    arguments = ways_to_hide(dtype, 1, 2, 210, 300)["added"]
    expected = differentiate(*arrays, **arguments)
    try:
        for threads, name in enumerate(sb.info()["instruction_sets"], 1):
            sb.set_num_threads(threads)
            with instruction_set(name):
                assert routes("attention", *arrays[:3]) == ["cpu_attention"]
                assert f"({name})" in sb.explain("attention", *arrays[:3])
                assert_all_same(differentiate(*arrays, **arguments), expected, name)
    finally:
        sb.set_num_threads(0)


@each_dtype
def test_the_error_is_near_that_of_rounding_the_result(dtype):
    query, key, value, _ = operands(dtype, 30, 3000, 64)
    mask = normal((30, 3000), dtype)
    scores = query.astype(float) @ key.astype(float).swapaxes(2, 3) / 8 + mask.astype(float)
    exact = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True) @ value.astype(float)
    error = np.linalg.norm(attend(query, key, value, mask=mask).astype(float) - exact)
    least = np.linalg.norm(exact.astype(dtype).astype(float) - exact)
    assert error < least * (25 if dtype == np.float32 else 1.6)


def pinned_digest(run, dtype, window):
    x = pinned_input("sum", dtype).reshape(-1)[: 4 * 1200 * 8].astype(float)
    # Exact operations alone bring the values to a range where many weights count.
    query, key, value, grad = (np.frexp(x)[0] * 4).astype(dtype).reshape(4, 1, 1, 1200, 8)
    arrays = (
        query[:, :, :40].reshape(1, 2, 20, 8),
        key,
        value,
        grad[:, :, :40].reshape(1, 2, 20, 8),
    )
    found = run(*arrays, causal=True, window=int(window))
    return digest(np.concatenate([x.reshape(-1) for x in found[:4]]))


@pytest.mark.parametrize("where", ["numpy", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pinned_hashes(where):
    def ours(*arrays, **arguments):
        return differentiate(*arrays, where, **arguments)

    run = attention_reference.attention if where == "numpy" else ours
    rows = rows_of("pinned_attention_hashes.csv")
    assert len(rows) == 6
    assert [[*row[:2], pinned_digest(run, *row[:2])] for row in rows] == rows
