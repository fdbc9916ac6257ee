"""Times the scans on a GPU beside a copy and torch."""

import argparse
import functools
import math
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from cases import Case
from tables import Row, ratio_table, ratios, write_csv
from timing import inputs_for, microseconds

import samebits as sb

Scan = tuple[tuple[int, ...], int]  # a shape and an axis

LARGE: list[Scan] = [
    ((2**26,), 0),
    *((shape, a) for shape in ((8192, 8192), (2**20, 64)) for a in (1, 0)),
]
VOCABULARY: list[Scan] = [((32, 151936), 1), ((32, 50257), 1)]
DTYPES = ("bfloat16", "float32")


def at_random(seed: int, count: int) -> Iterator[Scan]:
    """2^24 to 2^26 elements. Half of the shapes have extents that are multiples of 8."""
    chance = random.Random(seed)
    for number in range(count):
        shares = [chance.uniform(0.1, 1) for _ in range(chance.randint(1, 3))]
        bits, unit = chance.uniform(24, 26) / sum(shares), 8 ** (number % 2)
        shape = tuple(math.ceil(2 ** (bits * share) / unit) * unit for share in shares)
        yield shape, chance.randrange(len(shape))


def timed(suite: str, name: str, shape: tuple[int, ...], axis: int, dtype: str) -> Row:
    case = Case(suite, shape, (axis,), dtype)
    inputs = inputs_for(case, 16)
    ours, stock = (functools.partial(getattr(module, name), dim=axis) for module in (sb, torch))
    return {
        "suite": suite,
        "case": f"{'x'.join(map(str, shape))} axis {axis} {dtype}",
        "copy_us": round(microseconds(torch.neg, inputs), 2),
        # Down long columns one of torch's calls takes a third of a second.
        "torch_us": round(microseconds(stock, inputs[: 1 if case.bytes > 5e7 else None], 1), 2),
        "samebits_us": round(microseconds(ours, inputs), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    arguments = parser.parse_args()
    suites = {"large": LARGE, "vocabulary": VOCABULARY, "random": [*at_random(arguments.seed, 16)]}
    rows = [
        timed(suite, "cumsum", shape, axis, dtype)
        for suite, cases in suites.items()
        for dtype in DTYPES
        for shape, axis in cases
    ]
    for name in ("cumprod", "logcumsumexp"):
        rows += [timed(name, name, shape, axis, "float32") for shape, axis in LARGE[:3]]
    write_csv(arguments.csv, rows)
    groups = {
        f"{suite}: {peer} / samebits": ratios(
            [row for row in rows if row["suite"] == suite], peer, "samebits"
        )
        for suite in dict.fromkeys(row["suite"] for row in rows)
        for peer in ("copy", "torch")
    }
    print(torch.cuda.get_device_name(), ratio_table(groups), sep="\n")


if __name__ == "__main__":
    main()
