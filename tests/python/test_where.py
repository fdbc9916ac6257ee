"""`where=` on the dense reductions."""

import functools
import itertools
import tracemalloc

import formulas
import jax.numpy as jnp
import numpy as np
import pytest
import reference
import torch
from support import DTYPES, OPS, assert_same_bits, at_offset, place, sample
from test_family import CALLS, as_list, data_for, takes
from test_routes import ROUTES

import samebits as sb
from samebits.testing import forced, routes

ALL_CALLS = [*((op, {}) for op in OPS), *CALLS]
# One for each kind of state. A GPU compiles a kernel for each operation, dtype and route.
FEW_CALLS = [
    ("mean", {}),
    ("prod", {}),
    ("max_with_index", {}),
    ("var_mean", {}),
    ("logsumexp", {}),
]
FORCED_ROUTES = ["rows", "columns", "general_rows", "general_columns"]


def mask(shape, share=0.6, seed=2):
    return np.asarray(np.random.default_rng(seed).random(shape) < share)


def hard_mask(shape, axis):
    """Of two axes. Its first lines select nothing, everything, one input, and a late run."""
    where = mask(shape)
    lines = np.moveaxis(where, axis, -1)
    lines[0], lines[1], lines[2], lines[3, :-37] = False, True, False, False
    lines[2, 70] = True
    return where


def values_for(op, shape, dtype):
    return sample(shape, dtype, op) if op in OPS else data_for(op, shape, np.dtype(dtype))


def poisoned(x, where):
    """With values that would show in any result, at the masked positions."""
    if x.dtype.kind in "biu":
        return x
    poison = np.resize(np.array([np.nan, np.inf, -np.inf]).astype(x.dtype), x.shape)
    return np.where(where, x, poison)


def expected_of(op, x, axis, **arguments):
    return (
        as_list(reference.reduce(op, x, axis, **arguments))
        if op in OPS
        else formulas.reduce(op, x, axis, **arguments)
    )


def check(op, x, axis, where, device, **arguments):
    actual = getattr(sb, op)(place(x, device), axis, where=place(where, device), **arguments)
    context = f"{op} of {x.dtype} {x.shape} {x.strides}, {axis}, mask {where.strides}, {arguments}"
    expected = expected_of(op, x, axis, where=where, **arguments)
    for got, wanted in zip(as_list(actual), expected, strict=True):
        assert_same_bits(got, wanted, context)


def test_a_masked_element_keeps_its_place(device):
    e = 2.0**-24
    x = place(np.array([1, 5, e, e], np.float32), device)
    assert float(sb.sum(x, where=place(np.array([True, False, True, True]), device))) == 1 + 2 * e
    assert float(sb.sum(np.array([1, e, e], np.float32))) == 1


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_operation_and_type(dtype, device):
    is_thorough = device == "cpu" or dtype == np.float32
    layouts = [((6, 1031), 1), ((300, 40), 0)] if is_thorough else [((6, 1031), 1)]
    calls = ALL_CALLS if is_thorough else [*FEW_CALLS, ("bitwise_and", {})]
    for (op, arguments), (shape, axis) in itertools.product(calls, layouts):
        if op in OPS or takes(op, dtype):
            where = hard_mask(shape, axis)
            check(
                op, poisoned(values_for(op, shape, dtype), where), axis, where, device, **arguments
            )


def test_selecting_everything_changes_nothing():
    for op, arguments in ALL_CALLS:
        x = values_for(op, (7, 333), "int32" if "bitwise" in op else "float32")
        masked = as_list(getattr(sb, op)(x, 1, where=np.True_, **arguments))
        for got, wanted in zip(masked, as_list(getattr(sb, op)(x, 1, **arguments)), strict=True):
            assert_same_bits(got, wanted, op)


def test_selected_values_that_look_like_padding(device):
    """A selected input wins over masked ones, also if it is the worst value there is."""
    where = np.array([False, False, True, False, True])
    for op, worst in [("max_with_index", -np.inf), ("min_with_index", np.inf)]:
        x = place(np.full(5, worst, np.float32), device)
        value, position = getattr(sb, op)(x, where=place(where, device))
        assert (float(value), int(position)) == (worst, 2)
    # Multiplying by a padding 1 + 0j would turn an infinite part into NaN.
    x = np.array([3, 3, complex(np.inf, -0.0)], np.complex64)
    assert_same_bits(sb.prod(place(x, device), where=place(where[:3], device)), x[2])


@pytest.mark.parametrize("axis", [None, 0, 2, (0, 2), ()])
def test_views_and_broadcast_masks(axis, device):
    x, where = sample((9, 14, 70)), mask((9, 14, 70))
    inputs = [x, x[::-1, :, ::-1], np.asfortranarray(x), at_offset(x, 1, 3)]
    inputs.append(np.broadcast_to(x[:, :1], x.shape))
    masks = [where, where[::-1, ::-1], np.asfortranarray(where), at_offset(where, 3, 1)]
    masks += [mask((9, 14, 140))[..., ::2], where[0, 0], where[:, :1], where[..., :1]]
    for view, selected in itertools.product(inputs, [*masks, np.array(False)]):
        check("mean", view, axis, selected, device, keepdims=True)
    if axis != ():
        for selected in masks:
            check("argmax", x[::-1], axis, selected, device)


def test_any_byte_that_is_not_zero_selects(device):
    x, raw = sample((4, 512)), sample((4, 512), "uint8") * mask((4, 512))
    actual = sb.mean(place(x, device), 1, where=place(raw.view(bool), device))
    assert_same_bits(actual, reference.reduce("mean", x, 1, where=raw != 0))


@pytest.mark.parametrize("order", ["tree", "inner_tree"])
def test_long_lines_with_empty_stretches(order, device):
    for shape, axis in [((2, 150_001), 1), ((70_001, 3), 0)]:
        where = mask(shape)
        np.moveaxis(where, axis, 0)[5000:40_000] = False
        for op in ("mean", "prod"):
            check(op, sample(shape, op=op), axis, where, device, order=order)
    check("var_mean", sample(shape), axis, where, device)


def test_dtype_and_out(device):
    x, where = sample((40, 300), "float16"), mask((40, 300))
    check("sum", x, 1, where, device, dtype=np.float32)
    check("sum", sample((40, 300), "float64"), 1, where, device, dtype=np.float16)
    # Outputs with different strides take a pass each.
    out = place(np.zeros(40, np.float16), device), place(np.zeros(80, np.float16)[::2], device)
    results = sb.aminmax(place(x, device), 1, where=place(where, device), out=out)
    assert results[0] is out[0] and results[1] is out[1]
    for got, wanted in zip(out, expected_of("aminmax", x, 1, where=where), strict=True):
        assert_same_bits(got, wanted)


def test_an_empty_axis_is_treated_as_without_a_mask(device):
    x, where = place(np.ones((3, 0), np.float32), device), place(np.ones(0, bool), device)
    assert_same_bits(sb.sum(x, 1, where=where), np.zeros(3, np.float32))
    assert sb.amax(x, 0, where=where).shape == (0,)
    with pytest.raises(ValueError, match="amax"):
        sb.amax(x, 1, where=where)


@pytest.mark.gpu
@pytest.mark.parametrize("route", FORCED_ROUTES)
def test_forced_routes(route):
    calls = [(op, "float32") for op, _ in FEW_CALLS] + [("sum", "bfloat16"), ("sum", "float64")]
    for (op, dtype), (shape, axes, offset) in itertools.product(calls, ROUTES[route][1]):
        x = at_offset(values_for(op, shape, dtype), offset * np.dtype(dtype).itemsize)
        where = at_offset(mask(shape), offset)
        with forced(route):
            assert routes(op, place(x, "cuda"), axes, where=place(where, "cuda"))[0] == route
            check(op, x, axes, where, "cuda")


def test_torch_and_jax(device):
    x, where = sample((30, 200)), mask(200)
    for op in ("sum", "var"):
        (expected,) = expected_of(op, x, 1, where=where)
        tensor, selected = (torch.from_numpy(a).to(device) for a in (x, where))
        assert_same_bits(getattr(sb, op)(tensor, dim=1, where=selected).cpu().numpy(), expected)
        actual = getattr(sb, op)(jnp.asarray(x), 1, where=jnp.asarray(where))
        assert_same_bits(np.asarray(actual), expected)
    nowhere = sb.argmax(jnp.asarray(x), where=jnp.zeros(200, bool))
    assert_same_bits(np.asarray(nowhere), np.int32(-1))


def test_explain_takes_a_mask_and_writes_nothing():
    x, out = np.ones((4, 50), np.float32), np.full(4, 7, np.float32)
    assert "sum of float32" in sb.explain("sum", x, 1, where=mask(50), out=out)
    assert out.tolist() == [7] * 4
    with pytest.raises(ValueError, match="where"):
        sb.explain("var_mean", x, 1, where=mask(4))


@pytest.mark.parametrize(
    ("where", "error"),
    [
        (np.ones(5, np.uint8), TypeError),
        (np.ones(4, bool), ValueError),
        (np.ones((2, 4, 5), bool), ValueError),
        ([1.0] * 5, TypeError),
        (torch.ones(5, dtype=torch.bool), TypeError),
    ],
)
def test_a_bad_mask_is_named_and_nothing_is_written(where, error):
    out = np.full(4, 7.0)
    with pytest.raises(error, match="where"):
        sb.sum(np.ones((4, 5)), 1, where=where, out=out)
    assert out.tolist() == [7] * 4


def test_out_must_not_overlap_the_mask():
    where = np.ones((4, 5), bool)
    with pytest.raises(ValueError, match="overlap"):
        sb.any(np.zeros((4, 5)), 0, where=where, out=where[0])
    assert where.all()


@pytest.mark.gpu
def test_the_mask_must_be_on_the_inputs_device():
    with pytest.raises(ValueError, match="where"):
        sb.sum(torch.ones(3, device="cuda"), where=torch.ones(3, dtype=torch.bool))


def peak_bytes(call, device):
    """The most that `call` holds at once from NumPy's allocator, or from torch's on a GPU."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def large(array, device):
    return torch.from_numpy(array).cuda() if device == "cuda" else array


def test_no_temporary_of_the_inputs_size(device):
    x, where = (large(np.ones((2048, 2048), kind), device) for kind in (np.float32, bool))
    for axis, selected in itertools.product((0, 1), (where, where[0])):
        assert (
            peak_bytes(functools.partial(sb.mean, x, axis, where=selected), device)
            < where.nbytes / 4
        )
