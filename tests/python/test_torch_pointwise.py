"""The pointwise functions and the arithmetic that `cover="all"` serves."""

import math

import mpmath
import numpy as np
import pytest
import torch
from formulas import fma
from pointwise import EXACTLY, FUNCTIONS, largest_error
from test_hashes import digest, rows_of

import samebits as sb
import samebits.torch
from samebits.testing import instruction_set

HALVES = [torch.float16, torch.bfloat16]
each_function = pytest.mark.parametrize("name", FUNCTIONS)
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1, -1, 0.5, -2, 3, -3, 2.5, 1e30, -1e30]


def served(function, *arguments, **keywords):
    samebits.torch.stats(reset=True)
    with samebits.torch.override(strict=True, cover="all"):
        result = function(*arguments, **keywords)
    assert samebits.torch.stats()["served"]
    return result


def bits(x):
    return x.detach().cpu().contiguous().view(torch.uint8).numpy()


def spread(dtype):
    """Every 16-bit value, or float32 values of every size. Integer arithmetic alone makes them."""
    if dtype in HALVES:
        return torch.arange(-(2**15), 2**15).short().view(dtype)
    patterns = torch.arange(-(2**31), 2**31, 65_521).int().view(torch.float32)
    return torch.cat([patterns, torch.tensor(SPECIAL)]).to(dtype)


@each_function
def test_accuracy_and_signs_of_zeros(name, device):
    for dtype in (*HALVES, torch.float32):
        x = spread(dtype)
        found, exact = served(FUNCTIONS[name], x.to(device)).cpu(), EXACTLY[name](x.double())
        assert largest_error(found, exact) < (2 if name == "x ** 3" else 0.51), dtype
        assert torch.equal(found.signbit()[exact == 0], exact.signbit()[exact == 0]), dtype


PRECISELY = {
    **{name: getattr(mpmath, name) for name in ("exp", "expm1", "sin", "cos", "tanh", "erf")},
    "exp2": lambda x: 2**x,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "gelu": lambda x: x * mpmath.ncdf(x),
}


@pytest.mark.parametrize("name", PRECISELY)
def test_float64(name, device):
    rng = np.random.default_rng(0)
    most = 1020 if name in ("sin", "cos") else 3
    x = rng.standard_normal(400) * 2.0 ** np.append(
        rng.integers(-9, 3, 200), rng.integers(0, most, 200)
    )
    found = served(FUNCTIONS[name], torch.from_numpy(x).to(device)).cpu().numpy()
    with mpmath.workprec(120):
        errors = [
            abs(PRECISELY[name](mpmath.mpf(a)) - b) / np.spacing(abs(b))
            for a, b in zip(x, found, strict=True)
        ]
    assert max(errors) < 6


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.float64], ids=str)
def test_powers_of_two_are_exact(dtype, device):
    limits = torch.finfo(dtype)
    least = round(math.log2(limits.tiny) + math.log2(limits.eps))
    exponents = range(least, math.frexp(limits.max)[1])
    whole = torch.tensor(exponents, dtype=dtype, device=device)
    powers = torch.tensor([math.ldexp(1, n) for n in exponents], dtype=dtype, device=device)
    assert torch.equal(served(torch.exp2, whole), powers)
    assert torch.equal(served(torch.log2, powers), whole)
    assert served(torch.exp2, whole[[0, -1]] * 2).tolist() == [0, math.inf]


def pinned_digest(name, device):
    dtypes = [*HALVES, torch.float32] + [torch.float64] * (name not in ("x ** 1.7", "0.9 ** x"))
    results = [served(FUNCTIONS[name], spread(dtype).to(device)) for dtype in dtypes]
    return digest(np.concatenate([bits(result) for result in results]))


def test_pinned_hashes(device):
    rows = rows_of("pinned_pointwise_hashes.csv")
    for each in (
        sb.info()["instruction_sets"] if device == "cpu" else sb.info()["instruction_sets"][:1]
    ):
        with instruction_set(each):
            assert [[name, pinned_digest(name, device)] for name in FUNCTIONS] == rows, each


def test_the_special_cases_of_pow(device):
    x, y = torch.tensor(SPECIAL)[:, None], torch.tensor(SPECIAL)
    found, exact = (
        served(torch.pow, x.to(device), y.to(device)).cpu(),
        torch.pow(x.double(), y.double()),
    )
    assert largest_error(found, exact) < 0.51
    assert torch.equal(found.signbit()[~exact.isnan()], exact.signbit()[~exact.isnan()])


def sample(dtype, seed, device="cpu"):
    return torch.randn(37, 130, generator=torch.Generator().manual_seed(seed)).to(device, dtype)


@each_function
def test_gradients(name, device):
    def gradient(function, dtype, where, taken_as=None):
        x = (sample(dtype, 0) * 3).to(where, taken_as).requires_grad_()
        return torch.autograd.grad(function(x), x, sample(dtype, 1).to(x))[0].cpu()

    for dtype in (torch.bfloat16, torch.float32):
        found = served(gradient, FUNCTIONS[name], dtype, device)
        on_cpu = served(gradient, FUNCTIONS[name], dtype, "cpu")
        torch.testing.assert_close(found, on_cpu, rtol=0, atol=0, equal_nan=True)
    if name in ("tanh", "sigmoid", "silu", "gelu", "softplus"):
        assert samebits.torch.stats()["served"][f"{name}_backward"] == 1
    exact = gradient(EXACTLY[name], torch.float32, "cpu", torch.float64)
    torch.testing.assert_close(found, exact.float(), rtol=1e-5, atol=1e-6, equal_nan=True)


THIRD = np.float32(1 / 3)
# A call, and its formula in float32.
ARITHMETIC = {
    "a number added": (lambda a, b, c: a + 1 / 3, lambda a, b, c: a + THIRD),
    "from a number": (lambda a, b, c: 1 / 3 - a, lambda a, b, c: THIRD - a),
    "times a number": (lambda a, b, c: a * (1 / 3), lambda a, b, c: a * THIRD),
    "over a number": (lambda a, b, c: a / (1 / 3), lambda a, b, c: a / THIRD),
    "quotient": (lambda a, b, c: a / b, lambda a, b, c: a / b),
    "alpha": (lambda a, b, c: a.sub(b, alpha=1 / 3), lambda a, b, c: fma(-THIRD, b, a)),
    "in place": (lambda a, b, c: a.clone().add_(b, alpha=1 / 3), lambda a, b, c: fma(THIRD, b, a)),
    "addcmul": (lambda a, b, c: a.addcmul(b, c, value=1 / 3), lambda a, b, c: fma(THIRD, b * c, a)),
    "addcdiv": (lambda a, b, c: a.addcdiv(b, c, value=1 / 3), lambda a, b, c: fma(THIRD, b / c, a)),
    "lerp": (lambda a, b, c: a.lerp(b, 1 / 3), lambda a, b, c: fma(THIRD, b - a, a)),
    "far lerp": (lambda a, b, c: a.lerp(b, 0.75), lambda a, b, c: fma(np.float32(-0.25), b - a, b)),
    "foreach add": (
        lambda a, b, c: torch._foreach_add([a], [b], alpha=1 / 3)[0],
        lambda a, b, c: fma(THIRD, b, a),
    ),
    "foreach mul": (lambda a, b, c: torch._foreach_mul([a], 1 / 3)[0], lambda a, b, c: a * THIRD),
    "foreach div": (lambda a, b, c: torch._foreach_div([a], [1 / 3])[0], lambda a, b, c: a / THIRD),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_arithmetic(name, device):
    call, formula = ARITHMETIC[name]
    for dtype in (*HALVES, torch.float32):
        operands = [sample(dtype, seed, device) for seed in range(3)]
        with samebits.torch.override(strict=True, cover="all"):
            found = call(*operands)
        expected = torch.from_numpy(formula(*(x.float().cpu().numpy() for x in operands))).to(dtype)
        assert np.array_equal(bits(found), bits(expected)), dtype


@pytest.mark.parametrize("shape", [(1,), (1, 130), (37, 1), (2, 1, 65)], ids=str)
def test_in_place_with_an_axis_of_one(shape, device):
    x = sample(torch.float32, 0, device).flatten()[: math.prod(shape)].view(shape)
    assert torch.equal(served(torch.Tensor.sigmoid_, x.clone()), served(torch.sigmoid, x))
    assert torch.equal(served(x.clone().lerp_, -x, 0.3), served(x.lerp, -x, 0.3))


def test_layouts_out_and_promotion(device):
    x = sample(torch.float32, 0, device)
    expected = served(torch.tanh, x)
    assert served(torch.tanh, x.T).stride() == x.T.stride()
    assert torch.equal(served(torch.tanh, x[::2, 3::5]), expected[::2, 3::5])
    assert torch.equal(served(torch.tanh, x[:1].expand(9, -1))[8], expected[0])
    assert torch.equal(served(torch.Tensor.tanh_, x.clone()), expected)
    wider = served(torch.tanh, x, out=x.new_empty(0, dtype=torch.float64))
    assert torch.equal(wider, expected.double())
    whole = torch.arange(5, device=device)
    assert torch.equal(served(torch.exp, whole), served(torch.exp, whole.float()))
    with samebits.torch.override(strict=True, cover="all"):
        assert (whole**2 + 1).tolist() == [1, 2, 5, 10, 17]
        assert (whole * 0.5).dtype == (whole / 2).dtype == torch.float32
        assert (whole[1].half() * 2.5).dtype == torch.float16
        assert whole[4].to(torch.uint8) / 256 == 1 / 64
        assert whole[1:2].float() * 2**63 == 2.0**63
        with pytest.raises(RuntimeError, match="can't be cast to the desired output type"):
            whole.exp_()
        with pytest.raises(RuntimeError, match="must match the size"):
            torch.lerp(x, x[:2], 0.5)
