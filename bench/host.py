"""The host's time for tiny eager calls: stock torch, samebits, and torch under the override."""

import functools
import statistics
import time
from collections.abc import Callable

import torch

import samebits as sb
import samebits.torch

CALLS = 200
OPS = ("sum", "amax", "var", "softmax")


def microseconds(call: Callable[[], object]) -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    return (time.perf_counter() - start) / CALLS * 1e6


def devices() -> list[str]:
    return ["cuda", "cpu"] if torch.cuda.is_available() else ["cpu"]


def tiny_calls(op: str, device: str) -> list[Callable[[], object]]:
    """Torch's call and ours."""
    x = torch.randn(8, 64, device=device)
    return [functools.partial(getattr(library, op), x, 1) for library in (torch, sb)]


def compare(op: str, device: str) -> str:
    stock, direct = tiny_calls(op, device)
    runs = []
    for _ in range(25):
        run = [microseconds(stock), microseconds(direct)]
        with samebits.torch.override(strict=True):
            runs.append([*run, microseconds(stock)])
    medians = [f"{statistics.median(times):.1f}" for times in zip(*runs, strict=True)]
    return f"| {op} | {device} | {' | '.join(medians)} |"


def main() -> None:
    print("| Call | Device | torch | samebits | override |\n|---|---|---|---|---|")
    for device in devices():
        for op in OPS:
            print(compare(op, device))


if __name__ == "__main__":
    main()
