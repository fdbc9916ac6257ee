"""Times sum beside torch, CUB and the read floor, and writes one CSV row a case."""

import argparse
import csv
import functools
import re
from pathlib import Path
from typing import Any

import torch
from cases import Case, cases
from peers import DEFAULT_LIBRARY, Peers
from report import LARGE_BYTES, VARIANTS, summarise
from timing import Call, inputs_for, microseconds

import samebits as sb


def variants(case: Case) -> dict[str, Call]:
    """The relatives of sum, which are timed on the large cases only."""
    if case.suite != "table" or case.bytes < LARGE_BYTES:
        return {}
    calls: dict[str, Call] = {
        name: functools.partial(getattr(sb, name), axis=case.axes)
        for name in ("mean", "nansum", "prod")
    }
    return {**calls, "inner_tree": lambda x: sb.sum(x, case.axes, order="inner_tree")}


def measure(case: Case, peers: Peers) -> dict[str, Any]:
    inputs = inputs_for(case)
    plan = sb.explain("sum", inputs[0], case.axes)
    calls: dict[str, Call] = {
        "torch": lambda x: torch.sum(x, case.axes),
        "sum": lambda x: sb.sum(x, case.axes),
    }
    if case.axes is None:
        calls["cub"] = peers.cub_sum
    calls |= variants(case)
    return {
        **case.labels(),
        "bytes": case.bytes,
        "route": re.findall(r"route (\w+)", plan)[0],
        "scratch_bytes": re.findall(r"scratch: (\d+)", plan)[0],
        "floor_us": round(peers.floor(case, inputs), 2),
        **{f"{name}_us": round(microseconds(call, inputs), 2) for name, call in calls.items()},
    }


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


if __name__ == "__main__":
    main()
