"""Times matmul on the CPU beside torch's float32 product, and measures both against float64."""

import argparse
import functools
import math
import random
from collections.abc import Iterator
from pathlib import Path

import torch
from cpu import microseconds
from tables import Row, ratio_table, ratios, write_csv
from torch import Tensor

import samebits as sb

# The (k, n) of linear layers, from a large model's to odd and tiny ones.
WEIGHTS = [
    (4096, 4096),
    (4096, 6144),
    (14336, 4096),
    (1024, 151936),
    (896, 896),
    (4864, 896),
    (768, 3072),
    (3072, 768),
    (1000, 1000),
    (4099, 1001),
    (2048, 128),
    (128, 64),
]
ROWS = [1, 8, 64, 512]
# Larger cases take seconds each in 16-bit types, and show nothing new.
MOST_PRODUCTS = 2**34

# A case's suite and name, and its operands in float32.
Case = tuple[str, str, Tensor, Tensor]


def layer_cases() -> Iterator[Case]:
    for k, n in WEIGHTS:
        weight = torch.randn(n, k)
        for m in (m for m in ROWS if m * k * n <= MOST_PRODUCTS):
            x, name = torch.randn(m, k), f"{m}x{k}x{n}"
            yield "one row" if m == 1 else "more rows", name, x, weight.T
            if m == ROWS[-1]:
                grad = torch.randn(m, n)
                yield "backward", f"{name} for x", grad, weight
                yield "backward", f"{name} for the weight", grad.T, x


def random_cases(seed: int, count: int = 60) -> Iterator[Case]:
    """Extents are uniform in their logarithm, and each operand has either layout."""
    draw = random.Random(seed)

    def operand(rows: int, columns: int, layout: str) -> Tensor:
        return torch.randn(rows, columns) if layout == "N" else torch.randn(columns, rows).T

    for _ in range(count):
        m, k, n = (round(2 ** draw.uniform(low, 11.5)) for low in (0, 4, 4))
        left, right = draw.choices("NT", k=2)
        yield "random", f"{m}x{k}x{n} {left}{right}", operand(m, k, left), operand(k, n, right)


def timed(suite: str, name: str, a: Tensor, b: Tensor, dtypes: list[str]) -> Row:
    row = {"suite": suite, "case": name, "torch_us": microseconds(lambda: a @ b)}
    for dtype in dtypes:
        operands = (x.to(getattr(torch, dtype)) for x in (a, b))
        row[f"{dtype}_us"] = microseconds(functools.partial(sb.matmul, *operands))
    return row


def accuracy() -> str:
    """Of normal data: the root mean square of the errors, over that of the results."""
    lines = ["| k | dtype | torch | samebits | before rounding | with leaf 256 |", "|---" * 6 + "|"]
    for k in (256, 4096, 2**20):
        for dtype in (torch.bfloat16, torch.float32):
            a, b = torch.randn(32, k).to(dtype), torch.randn(32, k).to(dtype).T
            exact = a.double() @ b.double()
            wide = functools.partial(sb.matmul, a, b, out_dtype=torch.float32)
            results = (a @ b, sb.matmul(a, b), wide(), wide(leaf=256))
            errors = (math.sqrt((y - exact).square().sum() / exact.square().sum()) for y in results)
            lines.append(f"| {k} | {dtype} | {' | '.join(f'{e:.1e}' for e in errors)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "bfloat16", "float16"])
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    sb.set_num_threads(torch.get_num_threads())
    suites = (layer_cases(), random_cases(arguments.seed))
    rows = [timed(*case, arguments.dtypes) for cases in suites for case in cases]
    write_csv(arguments.csv, rows)
    groups = {
        f"torch's float32 / {dtype}, {suite}": ratios(
            [row for row in rows if row["suite"] == suite], "torch", dtype
        )
        for dtype in arguments.dtypes
        for suite in dict.fromkeys(row["suite"] for row in rows)
    }
    print(sb.info(), ratio_table(groups), accuracy(), sep="\n\n")


if __name__ == "__main__":
    main()
