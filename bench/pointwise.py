"""Measures the override's pointwise functions over every float32, and times them beside a copy."""

import argparse
import functools
import math
from collections.abc import Callable

import torch
from timing import microseconds
from torch import Tensor
from torch.nn import functional

import samebits.torch

Function = Callable[[Tensor], Tensor]

FUNCTIONS: dict[str, Function] = {
    **{name: getattr(torch, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log1p")},
    **{name: getattr(torch, name) for name in ("sqrt", "rsqrt", "sin", "cos")},
    **{name: getattr(torch, name) for name in ("tanh", "erf", "sigmoid")},
    **{name: getattr(functional, name) for name in ("silu", "gelu", "softplus")},
    "gelu_tanh": functools.partial(functional.gelu, approximate="tanh"),
    "x ** 3": lambda x: x**3,
    "x ** 1.7": lambda x: x**1.7,
    "0.9 ** x": lambda x: 0.9**x,
}
# Torch's own GELUs lose their negative tails, even in float64.
EXACTLY = FUNCTIONS | {
    "gelu": lambda x: x * torch.erfc(x * -(0.5**0.5)) / 2,
    "gelu_tanh": lambda x: x * torch.sigmoid((8 / torch.pi) ** 0.5 * (x + 0.044715 * x**3)),
}


def largest_error(found: Tensor, exact: Tensor) -> float:
    """In units of the last place of the exact result. NaN must be matched.

    Infinity stands for every number from the first that is too large.
    """
    kind = torch.finfo(found.dtype)
    exponent = torch.frexp(exact.abs().clamp(kind.tiny, kind.max))[1]
    beyond = 2.0 ** math.ceil(math.log2(kind.max))
    difference = found.double().clamp(-beyond, beyond) - exact.clamp(-beyond, beyond)
    error = difference.abs() / (torch.exp2(exponent.double() - 1) * kind.eps)
    return float(error.masked_fill(found.isnan() & exact.isnan(), 0).nan_to_num(torch.inf).max())


def measured(device: str, step: int, finds_errors: bool) -> dict[str, str]:
    """Each function's largest error, and a digest of its results that all devices must share."""
    worst, digests = dict.fromkeys(FUNCTIONS, 0.0), dict.fromkeys(FUNCTIONS, 0)
    count = (2**27 if device == "cuda" else 2**22) * step
    for first in range(-(2**31), 2**31, count):
        bits = torch.arange(first, min(first + count, 2**31), step, device=device).int()
        x, weights = bits.view(torch.float32), bits | 1
        with samebits.torch.override(strict=True, cover="all"):
            results = {name: function(x) for name, function in FUNCTIONS.items()}
        for name, found in results.items():
            digests[name] += int((found.view(torch.int32) * weights).sum(dtype=torch.int32))
            if finds_errors:
                worst[name] = max(worst[name], largest_error(found, EXACTLY[name](x.double())))
    return {
        name: f"{digests[name] % 2**32:08x}" + f" | {worst[name]:.4f}" * finds_errors
        for name in FUNCTIONS
    }


def speeds(dtype: torch.dtype) -> dict[str, float]:
    """The time of a copy over ours."""
    inputs = 2 * [torch.rand(2**26, dtype=dtype, device="cuda") * 4]
    copy = microseconds(torch.neg, inputs)
    with samebits.torch.override(strict=True, cover="all"):
        return {name: copy / microseconds(call, inputs) for name, call in FUNCTIONS.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--step", type=int, default=1, help="take only every so many inputs")
    parser.add_argument("--digests", action="store_true", help="leave out the errors")
    arguments = parser.parse_args()
    dtypes = (torch.bfloat16, torch.float32) if arguments.device == "cuda" else ()
    timed = [speeds(dtype) for dtype in dtypes]
    print("function | digest | largest error | speed in bfloat16 | in float32")
    for name, cells in measured(arguments.device, arguments.step, not arguments.digests).items():
        print(name, cells, *(f"{ratios[name]:.2f}" for ratios in timed), sep=" | ")


if __name__ == "__main__":
    main()
