"""The CPU's bits do not depend on the instruction set, the threads or the caller's float mode."""

import functools
import itertools
import os
import subprocess
import sys

import formulas
import numpy as np
import pytest
import reference
import test_family
import torch
from support import OPS, assert_same_bits, at_offset, sample
from test_groups import by_rows, skewed

import samebits as sb
from samebits.testing import instruction_set, routes

# One long row, odd, short and interleaved rows, tall and wide columns, and a middle axis.
CASES = [
    ((1, 230_001), 1, "cpu_rows"),
    ((47, 4097), 1, "cpu_rows"),
    ((2501, 77), 1, "cpu_rows"),
    ((40_001, 5), 1, "cpu_columns"),
    ((70_001, 3), 0, "cpu_rows"),
    ((12_001, 17), 0, "cpu_columns"),
    ((41, 5003), 0, "cpu_columns"),
    ((5, 301, 130), 1, "cpu_columns"),
]
FAMILY = [("aminmax", {}), ("min_with_index", {}), ("count_nonzero", {}), ("var_mean", {})]
FAMILY += [("logsumexp", {}), ("vector_norm", {}), ("vector_norm", {"ord": 3}), ("amax", {})]


def calls_and_bits(dtype, scale=1):
    """Calls on inputs large enough for seven threads' worth of tasks, with the reference's bits."""
    integral = np.dtype(dtype).kind == "i"
    for shape, axis, route in CASES:
        x = sample(shape, dtype) * np.array(scale, dtype)
        assert routes("sum", x, axis) == [route]
        for op in OPS:
            data = sample(shape, dtype, op) if op == "prod" else x
            for order in ("tree", "inner_tree") if shape[axis] > 24_576 else ("tree",):
                yield (
                    functools.partial(getattr(sb, op), data, axis, order=order),
                    [reference.reduce(op, data, axis, order=order)],
                )
        for op, arguments in FAMILY:
            if (
                test_family.takes(op, x.dtype)
                and (op, dtype) != ("logsumexp", "float64")
                and not (arguments and dtype != "float32")
            ):
                yield (
                    functools.partial(getattr(sb, op), x, axis, **arguments),
                    formulas.reduce(op, x, axis, **arguments),
                )
        for op in () if integral or dtype == "float64" else ("softmax", "log_softmax"):
            yield functools.partial(getattr(sb, op), x, axis), [formulas.normalize(op, x, axis)]
    if not integral:
        weight = sample(130, dtype, seed=1)
        yield (
            functools.partial(sb.rms_norm, x, weight),
            [formulas.normalize("rms_norm", x, weight=weight)],
        )
    for count, width, slots in [(6000, 40, 90), (230_001, 1, 300), (9000, 2, 700)]:
        index, old = skewed(count, slots), sample((slots + 9, width), dtype)
        src = sample((count, width), dtype) * np.array(scale, dtype)
        for op in ("sum", "mean", "amin"):
            yield (
                functools.partial(sb.index_reduce, old, 0, index, src, op),
                [by_rows(op, old, index, src)],
            )


def check_all(cases, context):
    for call, expected in cases:
        for actual, wanted in zip(test_family.as_list(call()), expected, strict=True):
            assert_same_bits(
                actual, wanted, (context, call.func.__name__, call.args[0].shape, call.keywords)
            )


@pytest.fixture(autouse=True)
def default_threads():
    yield
    sb.set_num_threads(0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32"])
def test_every_instruction_set_and_thread_count(dtype):
    cases = list(calls_and_bits(dtype))
    for name in sb.info()["instruction_sets"]:
        for threads in (1, 2, 3, 7):
            sb.set_num_threads(threads)
            with instruction_set(name):
                assert (sb.info()["cpu"], sb.info()["threads"]) == (name, threads)
                check_all(cases, (name, threads))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_float_sums_of_rows_around_each_span(dtype):
    for length in (2**k + step for k in range(6, 15) for step in (-17, -1, 0, 1, 2**k // 2 + 3)):
        x = sample((70 if length < 3000 else 9, length), dtype, seed=length)
        expected = reference.reduce("sum", x, 1, dtype=np.float32)
        # The gaps between these rows hold NaN.
        for name, rows in itertools.product(sb.info()["instruction_sets"], (x, at_offset(x, 4, 8))):
            with instruction_set(name):
                assert_same_bits(sb.sum(rows, 1, dtype=np.float32), expected, (name, length))


def test_flush_to_zero_in_the_caller_and_its_threads():
    cases = list(calls_and_bits("float32", scale=1e-38))
    sb.set_num_threads(5)  # new threads inherit the caller's mode
    torch.set_flush_denormal(True)
    try:
        results = [call() for call, _ in cases]
        assert np.float32(1e-38) / np.float32(4) == 0
    finally:
        torch.set_flush_denormal(False)
    for result, (call, expected) in zip(results, cases, strict=True):
        for actual, wanted in zip(test_family.as_list(result), expected, strict=True):
            assert_same_bits(actual, wanted, call.func.__name__)


def test_threads_name_the_first_bad_entry():
    sb.set_num_threads(7)
    for first in (0, 400_000, 999_998):
        index = np.zeros(1_000_000, np.int32)
        index[first:] = -1
        with pytest.raises(IndexError, match=f"index -1 at position {first} is"):
            sb.ScatterPlan(index, 5)


def test_the_environment_sets_the_threads_and_a_fork_does_not_hang():
    program = """
import os, numpy as np, samebits as sb
x = np.arange(2.0**20)
total = sb.sum(x)
if os.fork() == 0:
    os._exit(0 if sb.sum(x) == total and sb.get_num_threads() == 1 else 1)
print(sb.get_num_threads(), os.wait()[1])
"""
    run = subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "OMP_NUM_THREADS": "3"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert run.stdout.split() == ["3", "0"]


def test_bad_settings():
    with pytest.raises(ValueError, match="from 0 to 1024, not -1"):
        sb.set_num_threads(-1)
    with pytest.raises(ValueError, match="no instruction set MMX"), instruction_set("MMX"):
        pass


@pytest.mark.parametrize("op", ["var", "vector_norm"])
def test_subnormal_squares_have_the_same_bits_on_every_instruction_set(op):
    """A result hides these sums, so the states are compared. The portable code just multiplies."""
    rng = np.random.default_rng(0)
    scales = 2.0 ** np.r_[58:94, -542:-506, -480:-420:8].repeat(16)[:, None]
    for x in (rng.standard_normal((len(scales), 13)), rng.integers(-9, 9, (len(scales), 13)) / 8):
        x = x * scales
        x[0] *= 2.0**20  # the loops change once a subnormal has been seen
        states = set()
        for name in sb.info()["instruction_sets"]:
            with instruction_set(name):
                parts = [sb.partial(op, x[:, :cut], 1, cut % 3) for cut in (1, 2, 13)]
                states.add(b"".join(part.__getstate__()["states"].tobytes() for part in parts))
                assert_same_bits(getattr(sb, op)(x, 1), formulas.reduce(op, x, 1)[0])
        assert len(states) == 1


def test_the_compiler_fused_no_complex_product():
    """GCC makes these instructions even with contraction off, and the library asks for none."""
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", sb._core.__file__])
    assert b"ret" in code
    assert b"vfmaddsub" not in code and b"vfmsubadd" not in code
