"""Times exact sums on the CPU beside the tree and `math.fsum`, on easy and on hard data."""

import argparse
import functools
import math
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tables import Row, ratio_table, ratios, write_csv

import samebits as sb

SHAPES = [(2**24,), (4096, 4096), (262144, 64), (32, 151936), (1048576, 3), (256, 500)]
# Sources, columns and slots.
GROUPS = [(10**6, 1, 10**4), (10**6, 3, 10**5), (10**5, 64, 10**4), (10**4, 1024, 100)]
RNG = np.random.default_rng(0)


def microseconds(call: Callable[[], object]) -> float:
    return round(min(timeit.repeat(call, number=1, repeat=7)) * 1e6, 1)


def timed(suite: str, case: str, shape: tuple[int, ...], dtype: str, call: Any) -> Row:
    """Hard data has every exponent of its dtype, but for those that would overflow the sum."""
    normal, kind = RNG.standard_normal(shape).astype(dtype), np.finfo(dtype)
    hard = np.ldexp(normal, RNG.integers(kind.minexp, kind.maxexp - 30, shape, np.int32))
    runs = {"tree": (normal, "tree"), "exact": (normal, "exact"), "hard": (hard, "exact")}
    times = {
        f"{name}_us": microseconds(functools.partial(call, x, order=order))
        for name, (x, order) in runs.items()
    }
    return {"suite": f"{suite}, {dtype}", "case": case} | times


def all_rows() -> Iterator[Row]:
    for dtype in ("float32", "float64"):
        for shape in SHAPES:
            for axis in range(len(shape)):
                case = f"{'x'.join(map(str, shape))} axis {axis}"
                yield timed("sum", case, shape, dtype, functools.partial(sb.sum, axis=axis))
        for sources, columns, slots in GROUPS:
            x, index = np.zeros((slots, columns), dtype), RNG.integers(slots, size=sources)
            call = functools.partial(sb.index_reduce, x, 0, index, reduce="sum")
            yield timed(
                "groups", f"{sources}x{columns} into {slots}", (sources, columns), dtype, call
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    arguments = parser.parse_args()
    rows = list(all_rows())
    write_csv(arguments.csv, rows)
    groups = {
        f"{suite}: {first} / {second}": ratios(
            [r for r in rows if r["suite"] == suite], first, second
        )
        for first, second in (("tree", "exact"), ("exact", "hard"))
        for suite in dict.fromkeys(row["suite"] for row in rows)
    }
    print(sb.info(), ratio_table(groups), sep="\n")
    x = RNG.standard_normal(2**20)
    fsum = microseconds(functools.partial(math.fsum, x.tolist()))
    print(
        f"math.fsum of a list / ours: {fsum / microseconds(lambda: sb.sum(x, order='exact')):.0f}"
    )


if __name__ == "__main__":
    main()
