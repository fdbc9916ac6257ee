"""Times sum beside torch, CUB and the read floor, and writes one CSV row a case."""

import argparse
import csv
import functools
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from cases import Case, cases
from peers import DEFAULT_LIBRARY, Peers
from report import LARGE_BYTES, VARIANTS, summarise
from timing import inputs_for, microseconds

import samebits as sb


def measure(case: Case, peers: Peers) -> dict[str, Any]:
    inputs = inputs_for(case)
    plan = sb.explain("sum", inputs[0], case.axes)
    calls: dict[str, Callable[[torch.Tensor], object]] = {
        "torch": lambda x: torch.sum(x, case.axes),
        "sum": lambda x: sb.sum(x, case.axes),
    }
    if case.axes is None:
        calls["cub"] = peers.cub_sum
    if case.suite == "table" and case.bytes >= LARGE_BYTES:
        for name in ("mean", "nansum", "prod"):
            calls[name] = functools.partial(getattr(sb, name), axis=case.axes)
        calls["inner_tree"] = lambda x: sb.sum(x, case.axes, order="inner_tree")
    return {
        **case.labels(),
        "bytes": case.bytes,
        "route": re.findall(r"route (\w+)", plan)[0],
        "scratch_bytes": re.findall(r"scratch: (\d+)", plan)[0],
        "floor_us": round(peers.floor(case, inputs), 2),
        **{f"{name}_us": round(microseconds(call, inputs), 2) for name, call in calls.items()},
    }


def host_microseconds() -> dict[str, float]:
    """The host's time for one eager call on a tiny tensor, the two libraries taking turns."""
    x = torch.randn(8, 64, device="cuda")
    calls: dict[str, Callable[[], object]] = {
        "torch.sum(x, 1)": lambda: torch.sum(x, 1),
        "sb.sum(x, 1)": lambda: sb.sum(x, 1),
        "torch.sum(x)": lambda: torch.sum(x),
        "sb.sum(x)": lambda: sb.sum(x),
    }
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(51):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(200):
                call()
            times[name].append((time.perf_counter() - start) / 200 * 1e6)
    return {name: statistics.median(samples) for name, samples in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--peers", type=Path, default=DEFAULT_LIBRARY)
    arguments = parser.parse_args()

    peers = Peers(arguments.peers)
    columns = ["suite", "shape", "axes", "dtype", "bytes", "route", "scratch_bytes"]
    columns += [f"{name}_us" for name in ("floor", "torch", "cub", "sum", *VARIANTS)]
    with arguments.csv.open("w", newline="") as file:
        writer = csv.DictWriter(file, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(measure(case, peers) for case in cases())
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(summarise(arguments.csv))
    for name, value in host_microseconds().items():
        print(f"host time of {name}: {value:.2f} us")


if __name__ == "__main__":
    main()
