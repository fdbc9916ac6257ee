"""Special values, and inputs that other libraries have got wrong."""

import numpy as np
import pytest
from support import BFLOAT16, COMPLEX, FLOATS, OPS, assert_same_bits, check, run, sample

QUIET_NANS = dict(zip(FLOATS, [0x7E00, 0x7FC0, 0x7FC00000, 0x7FF8 << 48], strict=True))


def bits_of(x):
    return x.view(f"u{x.itemsize}")


def test_the_count_of_a_mean_is_not_held_in_the_input_type(device):
    for op in ("mean", "nanmean"):
        assert_same_bits(run(op, np.ones(65_520, np.float16), None, device), np.float16(1))


def test_a_widened_product_does_not_overflow(device):
    x = np.full(4, 100, np.float16)
    assert_same_bits(run("prod", x, None, device, dtype=np.float32), np.float32(1e8))
    assert_same_bits(run("prod", x, None, device), np.float16(np.inf))


def test_wide_types_never_pass_through_narrow_ones(device):
    assert run("sum", np.array([2**53 + 1, 1]), None, device) == 2**53 + 2
    assert run("sum", np.array([1, 1e-12]), None, device) == 1 + 1e-12
    assert run("sum", np.ones(20_000_000, np.float32), None, device) == 20_000_000


def test_a_sum_of_integers_wraps_and_their_mean_does_not(device):
    assert run("sum", np.array([2**63 - 1, 1]), None, device) == -(2**63)
    assert run("mean", np.array([2**62, 2**62]), None, device) == 2.0**62
    assert run("mean", np.array([2**62, 2**62]), None, device, dtype=np.float64) == 2.0**62
    assert run("mean", np.array([2**62, 2**62], np.uint64), None, device) == 2.0**62


def test_any_nonzero_byte_is_true(device):
    x = np.resize(np.array([2, 0, 255, 1], np.uint8), 64).view(bool)
    assert run("sum", x, None, device) == 48


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_sum_is_never_negative_zero_and_a_product_may_be(dtype, device):
    for length in (1, 2, 64, 1001):
        x = np.full((length, 16), -0.0, dtype)
        for op in OPS[:4]:
            assert not bits_of(run(op, x, 0, device)).any()
            assert not bits_of(run(op, x.T.copy(), 1, device)).any()
    assert_same_bits(run("prod", np.array([-0.0, 2], dtype), None, device), np.array(-0.0, dtype))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_nan_leaves_as_the_one_quiet_nan(dtype, device):
    odd_nan = np.full(1, -1, f"i{dtype.itemsize}").view(dtype)
    opposed = np.array([np.inf, -np.inf], dtype)
    cases = [("sum", odd_nan), ("prod", odd_nan), ("nanmean", odd_nan), ("nansum", opposed)]
    for op, x in [*cases, ("mean", opposed[:0])]:
        assert bits_of(run(op, x, None, device)) == QUIET_NANS[dtype], op


def test_nansum_keeps_a_nan_that_it_made_itself(device):
    x = np.zeros(2**21, np.float32)
    x[:2] = np.inf, -np.inf
    assert np.isnan(run("nansum", x, None, device))


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX, ids=str)
@pytest.mark.parametrize("op", OPS)
def test_mixtures_of_special_values(op, dtype, device):
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 6e4, 3e38, 1e-7, 1e-40, 1e-310]
    for length in (1, 2, 3, 5):
        with np.errstate(over="ignore"):
            parts = rng.choice(special, (400, length, 2))
            x = (parts.view(complex) if dtype.kind == "c" else parts)[..., 0].astype(dtype)
        check(op, x, 1, device)
        check(op, x.T.copy(), 0, device)


def test_a_signalling_nan_is_not_mistaken_for_padding(device):
    x = np.array([0x7F800001, 0, 0x40000000, 0], np.uint32).view(np.complex64)
    assert np.isnan(run("prod", x, None, device).real)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_half_value_widens_and_every_tie_rounds_to_even(dtype, device):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    check("prod", every, (), device)
    with np.errstate(all="ignore"):
        wide = np.sort(every[np.isfinite(every)].astype(np.float64))
        ties = np.append((wide[1:] + wide[:-1]) / 2, [65520, 1e30]).astype(np.float32)
    for x in (ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)):
        check("prod", x, (), device, dtype=dtype)


def test_narrowing_conversions_round_once(device):
    def convert(value, stored, dtype):
        return run("sum", np.array([value], stored), None, device, dtype=dtype).astype(np.float64)

    assert convert(1 + 2**-11 + 2**-40, np.float64, np.float16) == 1 + 2**-10
    assert convert(1 + 2**-8 + 2**-40, np.float64, BFLOAT16) == 1 + 2**-7
    assert convert(-(2**60 + 2**52 + 1), np.int64, BFLOAT16) == -(2**60 + 2**53)
    assert convert(2**60 + 2**36 + 1, np.int64, np.float32) == 2**60 + 2**37


def test_floats_become_integers_by_one_rule(device):
    x = np.array([np.nan, -2.9, 2.9, -np.inf, 2.0**63, np.inf])
    expected = np.array([0, -2, 2, -(2**63), -(2**63), -1])
    assert_same_bits(run("sum", x, (), device, dtype=np.int64), expected)


def test_subnormals_survive_a_caller_that_flushes_them():
    import torch

    x = sample(1000) * np.float32(1e-40)
    expected = run("sum", x, None, "cpu")
    assert 0 < abs(expected) < np.finfo(np.float32).tiny
    assert torch.set_flush_denormal(True)
    try:
        actual = run("sum", x, None, "cpu")
        still_flushing = not bits_of(x * np.float32(1.5)).astype(np.uint8).any()
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(actual, expected)
    assert still_flushing
