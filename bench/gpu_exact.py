"""Times exact sums on a GPU beside the tree, on easy and on hard data."""

import argparse
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from scatter import CASES, index_for
from tables import Row, ratio_table, ratios, write_csv
from timing import COLD_BYTES, microseconds
from torch import Tensor

import samebits as sb

# Columns, and the MiB of input.
MATRICES = [(4096, 64), (8192, 256), (64, 256), (1000, 500)]
DTYPES = (torch.bfloat16, torch.float32, torch.float64)


def hard(normal: Tensor) -> Tensor:
    """Has nearly every exponent. Along each axis, the second half cancels the first."""
    largest = math.frexp(torch.finfo(normal.dtype).max)[1] - 30
    exponents = torch.randint_like(normal, -largest, largest, dtype=torch.float64)
    x = (normal * exponents.exp2()).to(normal.dtype)
    for axis, extent in enumerate(x.shape):
        half = extent // 2
        x.narrow(axis, half, half).copy_(-x.narrow(axis, 0, half))
    return x


def timed(suite: str, case: str, x: Tensor, call: Callable[..., Any]) -> Row:
    copies = min(math.ceil(COLD_BYTES / x.nbytes), 4)
    row: Row = {"suite": suite, "case": case}
    for name, data, order in (
        ("tree", x, "tree"),
        ("exact", x, "exact"),
        ("hard", hard(x), "exact"),
    ):
        inputs = [data.clone() for _ in range(copies)] * (8 // copies)
        row[f"{name}_us"] = round(microseconds(functools.partial(call, order=order), inputs, 3), 2)
    return row


def all_rows() -> Iterator[Row]:
    for dtype in DTYPES:
        for columns, size in MATRICES:
            x = torch.randn(
                size * 2**20 // dtype.itemsize // columns, columns, dtype=dtype, device="cuda"
            )
            for axis in (1, 0, None):
                case = f"{len(x)}x{columns} axis {axis}"
                yield timed(f"sum, {dtype}", case, x, functools.partial(sb.sum, axis=axis))
    for sources, width, slots, spread, name in CASES:
        src = torch.randn(sources, width, dtype=getattr(torch, name), device="cuda")
        # The sources that cancel must meet in one slot.
        plan = sb.ScatterPlan(index_for(sources // 2, slots, spread).repeat(2), slots)
        x = src.new_zeros(slots, width)
        call = functools.partial(sb.index_reduce, x, 0, plan, reduce="sum", out=x)
        yield timed("groups", f"{sources}x{width} into {slots} {spread} {name}", src, call)
    for shape in ((1024, 151936), (16384, 4096)):
        x = torch.randn(shape, device="cuda")
        yield timed("softmax", "x".join(map(str, shape)), x, sb.softmax)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    arguments = parser.parse_args()
    rows = list(all_rows())
    write_csv(arguments.csv, rows)
    groups = {
        f"{suite}: {first} / {second}": ratios(
            [row for row in rows if row["suite"] == suite], first, second
        )
        for first, second in (("tree", "exact"), ("exact", "hard"))
        for suite in dict.fromkeys(row["suite"] for row in rows)
    }
    print(torch.cuda.get_device_name(), ratio_table(groups), sep="\n")


if __name__ == "__main__":
    main()
