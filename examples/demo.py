"""The same row sums, computed several ways: torch's bits change and samebits' do not."""

import sys
from collections.abc import Callable

import torch
from torch.utils.benchmark import Timer

import samebits as sb

RowSums = Callable[[torch.Tensor, int], torch.Tensor]


def main() -> int:
    device = "cuda" if sb.built_with_cuda() and torch.cuda.is_available() else "cpu"
    x = torch.randn(512, 40_000, generator=torch.Generator().manual_seed(0)).to(device)
    ways: dict[str, Callable[[RowSums], torch.Tensor]] = {
        "stored column-major": lambda f: f(x.T.contiguous().T, 1),
        "stored with gaps": lambda f: f(x.repeat_interleave(2, 1)[:, ::2], 1),
        "one row at a time": lambda f: torch.cat([f(row[None], 1) for row in x]),
    }
    if device == "cuda":
        ways["on the CPU"] = lambda f: f(x.cpu(), 1).to(device)

    def changed(way: Callable[[RowSums], torch.Tensor], f: RowSums) -> int:
        return int((way(f).view(torch.int32) != f(x, 1).view(torch.int32)).sum())

    where = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print(f"Row sums of a 512 x 40,000 float32 matrix on {where}.\n")
    print(f"{'Sums whose bits change':<24}{'torch':>8}{'samebits':>10}")
    failures = 0
    for name, way in ways.items():
        ours = changed(way, sb.sum)
        failures += ours
        print(f"  {name:<22}{changed(way, torch.sum):>8}{ours:>10}")
    if device == "cuda":
        timers = [Timer("f(x, 1)", globals={"f": f, "x": x}) for f in (torch.sum, sb.sum)]
        stock, fixed = (timer.timeit(1000).median * 1e6 for timer in timers)
        print(f"{'Microseconds a call':<24}{stock:>8.1f}{fixed:>10.1f}")
    print(f"\n{sb.explain('sum', x, 1)}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
