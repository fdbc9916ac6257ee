"""Measures the override's pointwise functions over every float32, and times them beside a copy."""

import argparse
import functools
import hashlib
from collections.abc import Callable

import torch
from timing import microseconds
from torch import Tensor
from torch.nn import functional

import samebits.torch

Function = Callable[[Tensor], Tensor]

FUNCTIONS: dict[str, Function] = {
    **{name: getattr(torch, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "rsqrt")},
    **{name: getattr(torch, name) for name in ("sin", "cos", "tanh", "erf", "sigmoid")},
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
    """In units of the last place of the exact result. NaN and infinity must be matched."""
    kind = torch.finfo(found.dtype)
    exponent = torch.frexp(exact.abs().clamp(kind.tiny, kind.max))[1]
    error = (found.double() - exact).abs() / (torch.exp2(exponent.double() - 1) * kind.eps)
    is_matched = (found.isnan() & exact.isnan()) | (
        found.isinf() & (found == exact.to(found.dtype))
    )
    return float(error.masked_fill(is_matched, 0).nan_to_num(torch.inf).max())


def measured(name: str, device: str, step: int) -> str:
    """The largest error, and a digest of all results, which is the same on every device."""
    worst, digest, count = 0.0, hashlib.sha256(), 2**25 * step
    for first in range(-(2**31), 2**31, count):
        bits = torch.arange(first, min(first + count, 2**31), step, device=device)
        x = bits.int().view(torch.float32)
        with samebits.torch.override(strict=True, cover="all"):
            found = FUNCTIONS[name](x)
        worst = max(worst, largest_error(found, EXACTLY[name](x.double())))
        digest.update(str(int((found.view(torch.int32) * (bits | 1)).sum())).encode())
    return f"{worst:.3f} | {digest.hexdigest()[:8]}"


def speeds(name: str) -> str:
    """The time of a copy over ours, in bfloat16 and in float32."""
    ratios = []
    for dtype in (torch.bfloat16, torch.float32):
        inputs = 2 * [torch.rand(2**26, dtype=dtype, device="cuda") * 4]
        with samebits.torch.override(strict=True, cover="all"):
            ours = microseconds(FUNCTIONS[name], inputs)
        ratios.append(f"{microseconds(torch.neg, inputs) / ours:.2f}")
    return " | ".join(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--step", type=int, default=1, help="take only every so many inputs")
    arguments = parser.parse_args()
    print(
        "| Function | Largest error | Digest | Speed in bfloat16 | in float32 |\n"
        + "|---" * 5
        + "|"
    )
    for name in FUNCTIONS:
        timed = speeds(name) if arguments.device == "cuda" else "|"
        print(
            f"| {name} | {measured(name, arguments.device, arguments.step)} | {timed} |", flush=True
        )


if __name__ == "__main__":
    main()
