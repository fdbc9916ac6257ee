"""What docs/contract.md and docs/formulas.md say of padding, and of a zero in a product."""

import formulas
import numpy as np
import pytest
from support import FLOATS, assert_same_bits, run, sample

E = 2.0**-24
PADS = [("sum", 0), ("nansum", np.nan), ("nanmean", np.nan), ("prod", 1)]
PADS += [(op, mask) for op in ("logsumexp", "softmax", "log_softmax") for mask in (-np.inf, -1e9)]


def with_padding(op, x, position, count, pad, device):
    """The result for rows with padding before `position`, less the outputs of the padding."""
    result = run(op, np.insert(x, [position] * count, pad, axis=1), 1, device)
    return result if result.ndim == 1 else np.delete(result, np.s_[position : position + count], 1)


def rows_for(op, length, dtype="float32"):
    if "log" in op or op == "softmax":  # close enough together that every one counts
        return np.random.default_rng(0).standard_normal((200, length)).astype(dtype)
    return sample((200, length), dtype, op)


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize(("op", "pad"), PADS)
def test_padding_after_the_inputs_changes_nothing(op, pad, dtype, device):
    for length, count in [(1, 1), (37, 1), (37, 27), (64, 100), (1000, 333)]:
        x = rows_for(op, length, dtype)
        assert_same_bits(with_padding(op, x, length, count, pad, device), run(op, x, 1, device))


@pytest.mark.parametrize("position", [0, 50])
@pytest.mark.parametrize(("op", "pad"), PADS)
def test_padding_before_or_among_the_inputs_changes_the_rounding(op, pad, position, device):
    x = rows_for(op, 100)
    padded, alone = with_padding(op, x, position, 3, pad, device), run(op, x, 1, device)
    assert padded.tobytes() != alone.tobytes()
    np.testing.assert_allclose(padded, alone, rtol=1e-4, atol=1e-5)


def test_a_mask_keeps_its_place_in_the_tree(device):
    x = np.insert(rows_for("softmax", 100), [0, 0, 0, 50], -np.inf, axis=1)
    assert_same_bits(run("softmax", x, 1, device), formulas.normalize("softmax", x))


@pytest.mark.parametrize(
    ("op", "values", "expected"),
    [
        ("sum", [1, E, E], 1),
        ("sum", [1, E, E, 0], 1),
        ("sum", [0, 1, E, E], 1 + 2 * E),
        ("sum", [1, 0, E, E], 1 + 2 * E),
        ("prod", [1e30, 1e30, 0, 1], np.nan),
        ("prod", [0, 1, 1e30, 1e30], np.nan),
        ("prod", [1e30, 0, 1e30, 1], 0),
    ],
)
def test_worked_examples(op, values, expected, device):
    assert_same_bits(run(op, np.array(values, "f4"), None, device), np.float32(expected))


def test_of_several_axes_only_the_outermost_can_be_padded(device):
    x = sample((200, 7, 9))
    alone = run("sum", x, (1, 2), device)
    assert_same_bits(run("sum", np.pad(x, [(0, 0), (0, 2), (0, 0)]), (1, 2), device), alone)
    inner = run("sum", np.pad(x, [(0, 0), (0, 0), (0, 2)]), (1, 2), device)
    assert inner.tobytes() != alone.tobytes()


def test_a_one_changes_a_complex_product(device):
    x = np.array([complex(np.inf, 2), 1], "c8")
    assert_same_bits(run("prod", x[:1], None, device), x[0])
    assert_same_bits(run("prod", x, None, device), np.complex64(complex(np.inf, np.nan)))
