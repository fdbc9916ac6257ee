"""Times float32 attention on the CPU beside torch's, with and without the backward pass."""

import argparse
import functools
from pathlib import Path

import torch
from attention_shapes import Case
from cpu import microseconds
from gpu_attention import stock, with_backward
from tables import Row, ratio_table, ratios, write_csv

import samebits as sb

CASES = [
    Case(1, 8, 2, 2048, 2048, 128, True),
    Case(4, 16, 8, 512, 512, 128, True),
    Case(2, 12, 12, 1024, 1024, 64, True),
    Case(8, 12, 12, 197, 197, 64),
    Case(32, 12, 12, 32, 32, 32),
    Case(1, 4, 2, 1024, 1024, 256, True),
    Case(1, 32, 8, 1000, 1000, 96, True),
    Case(1, 32, 8, 1, 1024, 128),
    Case(1, 32, 8, 1, 32768, 128),
    Case(16, 12, 12, 1, 777, 64),
]


def timed(suite: str, case: Case) -> Row:
    operands = case.operands(torch.float32, "cpu")
    row: Row = {"suite": suite, "case": case.name}
    for name, forward in (("torch", stock), ("samebits", sb.attention)):
        attend = with_backward(forward) if suite == "with backward" else forward
        row[f"{name}_us"] = microseconds(functools.partial(attend, *operands, causal=case.causal))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    arguments = parser.parse_args()
    prefill = [case for case in CASES if case.queries > 1]
    suites = {"prefill": prefill, "decoding": CASES[len(prefill) :], "with backward": prefill}
    rows = {suite: [timed(suite, case) for case in cases] for suite, cases in suites.items()}
    write_csv(arguments.csv, [row for own in rows.values() for row in own])
    print(ratio_table({suite: ratios(own, "torch", "samebits") for suite, own in rows.items()}))


if __name__ == "__main__":
    main()
