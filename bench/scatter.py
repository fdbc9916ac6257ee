"""Times index_reduce and scatter_reduce beside torch's atomic and deterministic kernels."""

import functools
import itertools
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from tables import ratio_table, ratios, write_csv

import samebits as sb

# Rows as (sources, width, slots).
NARROW = [(16777216, 1, 1048576), (16777216, 1, 256)]
WIDE = [(4194304, 16, 262144), (2097152, 128, 131072), (32768, 4096, 4096), (10556, 64, 2708)]
CASES = [(*size, spread, "float32") for size in NARROW + WIDE for spread in ("flat", "zipf")]
CASES += [(*size, "flat", "bfloat16") for size in WIDE]
OTHERS = ("mean", "prod", "amax", "amin")


def microseconds(call: Callable[[], object], repeats: int = 9) -> float:
    """The median of single eager calls, between events."""
    times: list[float] = []
    for _ in range(repeats + 1):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        start.record()
        call()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000)
    return round(statistics.median(times[1:]), 2)


def deterministic(call: Callable[[], object]) -> float:
    torch.use_deterministic_algorithms(True)
    try:
        return microseconds(call, 3)
    finally:
        torch.use_deterministic_algorithms(False)


@dataclass(frozen=True)
class Calls:
    """One case: torch's ways to sum it, and ours by name."""

    case: str
    stock: list[Callable[[], object]]
    ours: dict[str, Callable[[], object]]


def index_for(sources: int, slots: int, spread: str) -> torch.Tensor:
    uniform = torch.rand(sources, dtype=torch.float64, device="cuda")
    return (uniform * slots if spread == "flat" else slots**uniform - 1).long()


def row_calls(sources: int, width: int, slots: int, spread: str, dtype: str) -> Calls:
    index = index_for(sources, slots, spread)
    src = torch.randn(sources, width, dtype=getattr(torch, dtype), device="cuda")
    x = src.new_zeros(slots, width)
    plan = sb.ScatterPlan(index, slots)
    expanded = index[:, None].expand_as(src)

    def ours(way: Any, reduce: Any) -> Callable[[], object]:
        return functools.partial(sb.index_reduce, x, 0, way, src, reduce, out=x)

    return Calls(
        f"{sources}x{width} into {slots} {spread} {dtype}",
        [lambda: x.index_add_(0, index, src), lambda: x.scatter_add_(0, expanded, src)],
        {
            "unplanned": ours(index, "sum"),
            "planned": ours(plan, "sum"),
            **{name: ours(plan, name) for name in OTHERS},
        },
    )


def element_calls(axis: int) -> Calls:
    src = torch.randn(4096, 4096, device="cuda")
    index = torch.randint(512, src.shape, device="cuda")
    x = src.narrow(axis, 0, 512).clone(memory_format=torch.contiguous_format)
    return Calls(
        f"elements of 4096x4096 into 512 along axis {axis}",
        [functools.partial(x.scatter_add_, axis, index, src)],
        {"unplanned": lambda: sb.scatter_reduce(x, axis, index, src, "sum", out=x)},
    )


def all_calls() -> Iterator[Calls]:
    yield from itertools.starmap(row_calls, CASES)
    yield from map(element_calls, (0, 1))


def measure(calls: Calls) -> dict[str, Any]:
    return {
        "case": calls.case,
        "atomic_us": min(map(microseconds, calls.stock)),
        "deterministic_us": min(map(deterministic, calls.stock)),
        **{f"{name}_us": microseconds(call) for name, call in calls.ours.items()},
    }


def summarise(rows: list[dict[str, Any]]) -> str:
    pairs = [("atomic", "planned"), ("atomic", "unplanned"), ("deterministic", "unplanned")]
    pairs += [("planned", name) for name in OTHERS]
    return ratio_table({f"{top} / {bottom}": ratios(rows, top, bottom) for top, bottom in pairs})


def main() -> None:
    rows = [measure(calls) for calls in all_calls()]
    write_csv(Path(sys.argv[1]), rows)
    print(f"{torch.cuda.get_device_name()}\n{summarise(rows[: len(CASES)])}")


if __name__ == "__main__":
    main()
