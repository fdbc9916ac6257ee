"""Times the reductions that skip NaN, `average` and `bincount` on the CPU, beside NumPy."""

import argparse
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from cpu import row
from tables import Row, ratio_table, ratios, write_csv

import samebits as sb

SHAPES = [(256, 512), (2048, 2048), (65536, 100)]
OPS = ["nanprod", "nanmax", "nanargmax", "nanvar", "average", "bincount"]
RNG = np.random.default_rng(0)


def timed(op: str, case: str, *arguments: Any) -> Row:
    ours, peer = (functools.partial(getattr(module, op), *arguments) for module in (sb, np))
    return row(f"{op} {case}", ours, [peer])


def all_rows() -> Iterator[Row]:
    for rows, columns in SHAPES:
        x = 1 + RNG.standard_normal((rows, columns), np.float32) / 1000
        gaps = np.where(RNG.random(x.shape) < 0.1, np.nan, x)
        for axis in (0, 1):
            case = f"{rows}x{columns} axis {axis}"
            yield from (timed(op, case, gaps, axis) for op in OPS[:4])
            yield timed("average", case, x, axis, x.copy())
        index = RNG.integers(rows, size=x.size)
        yield timed("bincount", f"{x.size} into {rows}", index, x.ravel())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    arguments = parser.parse_args()
    rows = list(all_rows())
    write_csv(arguments.csv, rows)
    groups = {
        f"NumPy / {op}": ratios([r for r in rows if r["case"].startswith(op)], "peer", "samebits")
        for op in OPS
    }
    print(sb.info(), ratio_table(groups), sep="\n")


if __name__ == "__main__":
    main()
