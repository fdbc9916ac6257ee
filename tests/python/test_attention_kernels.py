"""Each GPU kernel of attention, forced, against the CPU, which the reference checks."""

import itertools
import warnings

import numpy as np
import pytest
from attention_cases import (
    DTYPES,
    WAYS,
    assert_all_same,
    attend,
    differentiate,
    operands,
    placed,
    ways_to_hide,
)
from support import assert_same_bits, place

import samebits as sb
from samebits.testing import forced_attention, other_tensor_cores, routes

pytestmark = pytest.mark.gpu

ROUTES = [*itertools.product(["wgmma", "mma", "portable"], DTYPES[:2]), ("fma", DTYPES[2])]
each_route = pytest.mark.parametrize(("route", "dtype"), ROUTES, ids=str)


def need(route):
    import torch

    major = torch.cuda.get_device_capability()[0]
    if (route == "wgmma" and major != 9) or (route == "mma" and major < 9):
        pytest.skip(f"this GPU has no {route} that follows the contract")


def routes_of(arrays, **arguments):
    return routes("attention", *(place(x, "cuda") for x in arrays[:3]), **placed(arguments, "cuda"))


def check(arrays, **arguments):
    expected = differentiate(*arrays, **arguments)
    context = (arrays[0].shape, arrays[2].shape, list(arguments))
    assert_all_same(differentiate(*arrays, "cuda", **arguments), expected, context)


@each_route
def test_lengths_around_each_edge(route, dtype):
    need(route)
    with forced_attention(route):
        for number, edge in enumerate((16, 64, 128, 256)):
            for queries, keys in [(edge - 1, edge + 1), (edge, edge), (edge + 1, edge - 1)]:
                arrays = operands(dtype, queries, keys, 40, heads=(1, 1), steep=number % 2)
                assert routes_of(arrays)[0] == route
                check(arrays, causal=queries != keys)


@pytest.mark.parametrize(("route", "dtype"), ROUTES[1::2] + ROUTES[-1:], ids=str)
@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_hide_keys_in_many_tiles(way, route, dtype):
    need(route)
    arrays = operands(dtype, 150, 420, 32, batch=2, steep=WAYS.index(way) % 2)
    arguments = ways_to_hide(dtype, 2, 2, 150, 420)[way]
    with forced_attention(route):
        before = ["summarize_mask"] * ("mask" in arguments)
        before += ["sort_queries"] * ("mask" in arguments or "window" in arguments)
        assert routes_of(arrays, **arguments)[: len(before) + 1] == [*before, route]
        check(arrays, **arguments)


@pytest.mark.parametrize(("route", "dtype"), ROUTES[::2], ids=str)
@pytest.mark.parametrize("splits", [False, True])
def test_chunks_in_one_block_and_in_many(splits, route, dtype):
    need(route)
    for queries, keys in [(1, 1025), (3, 2047), (70, 2100)]:
        arrays = operands(dtype, queries, keys, 32, batch=2, steep=queries == 3)
        ways = ways_to_hide(dtype, 2, 2, queries, keys)
        for way in ({"causal": True, "window": 1030}, ways["starts and lengths"], ways["sinks"]):
            with forced_attention(route, splits=splits):
                assert ("join_chunks" in routes_of(arrays, **way)) == splits
                assert_same_bits(attend(*arrays[:3], "cuda", **way), attend(*arrays[:3], **way))
    with forced_attention(route, splits=splits):
        check(arrays, causal=True)


@pytest.mark.parametrize(
    ("warps", "lines", "slots"), [(4, 16, 2), (4, 128, 3), (8, 32, 5), (12, 64, 0)]
)
def test_other_tiles(warps, lines, slots):
    need("wgmma")
    arrays = operands(DTYPES[1], 200, 330, 32, steep=True)
    with forced_attention("wgmma", warps=warps, lines=lines, slots=slots):
        plan = sb.explain("attention", *(place(x, "cuda") for x in arrays[:3]))
        assert f"tiles of {16 * warps} x {lines}," in plan
        check(arrays, causal=True)


@pytest.mark.parametrize(
    ("size", "value_size"),
    [(64, 64), (96, 96), (128, 128), (160, 72), (192, 128), (8, 224), (256, 256)],
)
def test_widths(size, value_size):
    for queries in (1, 140):
        arrays = operands(DTYPES[size // 32 % 2], queries, 300, size, value_size=value_size)
        check(arrays, causal=True)


@pytest.mark.parametrize(("route", "dtype"), ROUTES[1::2] + ROUTES[-1:], ids=str)
def test_a_block_takes_many_tasks(route, dtype):
    need(route)
    arrays = operands(dtype, 150, 250, 32, batch=3, steep=True)
    ways = ways_to_hide(dtype, 3, 2, 150, 250)
    for way in (ways["causal cache"] | {"lengths": np.array([200, 0, 90])}, ways["left padding"]):
        with forced_attention(route, blocks=2):
            assert ", blocks 2," in sb.explain("attention", *(place(x, "cuda") for x in arrays[:3]))
            check(arrays, **way)


def test_many_sections_of_blocks():
    """Five matrices of keys do not fit the cache together, and make a short last section."""
    arrays = operands(DTYPES[2], 3, 30000, 32, heads=(1, 1), batch=5)
    check(arrays)


def test_a_route_that_cannot_serve_is_refused():
    for route, dtype in [("fma", DTYPES[0]), ("mma", DTYPES[2])]:
        with forced_attention(route), pytest.raises(ValueError, match="forced route cannot serve"):
            attend(*operands(dtype, 3, 5)[:3], "cuda")


def test_other_tensor_cores_get_the_portable_kernel_or_their_own_bits():
    need("mma")
    query, key, value, _ = arrays = operands(DTYPES[0], 100, 100, 32)
    expected = attend(query, key, value, causal=True)
    with other_tensor_cores(), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert routes_of(arrays) == ["portable"]
        with pytest.warns(RuntimeWarning, match="use_native_tensor_cores"):
            assert_same_bits(attend(query, key, value, "cuda", causal=True), expected)
        sb.use_native_tensor_cores(True)
        try:
            assert routes_of(arrays) == ["mma"]
            native = attend(query, key, value, "cuda", causal=True)
            assert_same_bits(attend(query[:, :, -1:], key, value, "cuda"), native[:, :, -1:])
        finally:
            sb.use_native_tensor_cores(False)
    np.testing.assert_allclose(native.astype(float), expected.astype(float), atol=2e-3)
