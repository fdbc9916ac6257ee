"""Summarises a CSV that dense.py wrote: python bench/report.py FILE."""

import csv
import statistics
import sys
from pathlib import Path

LARGE_BYTES = 256 << 20
VARIANTS = ("mean", "nansum", "prod", "inner_tree")

Row = dict[str, str]


def _ratios(title: str, rows: list[Row], top: str, bottom: str, *, higher_is_better: bool) -> str:
    def ratio(row: Row) -> float:
        return float(row[f"{top}_us"]) / float(row[f"{bottom}_us"])

    worst = (min if higher_is_better else max)(rows, key=ratio)
    case = f"{worst['shape']} {worst['dtype']}, axes {worst['axes']}"
    mean = statistics.geometric_mean(map(ratio, rows))
    return (
        f"| {title} | {len(rows)} | {top} / {bottom} | {mean:.3f} | {ratio(worst):.3f} ({case}) |"
    )


def summarise(path: Path) -> str:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    table = [row for row in rows if row["suite"] == "table"]
    awkward = [row for row in rows if row["suite"] == "awkward"]
    large = [row for row in table if int(row["bytes"]) >= LARGE_BYTES]
    whole = [row for row in large if row["axes"] == "all"]
    scratch = max(int(row["scratch_bytes"]) / (int(row["bytes"]) / 100 + 2**20) for row in rows)
    lines = [
        "| Suite | Cases | Ratio of times | Geometric mean | Worst case |",
        "|---|---|---|---|---|",
        _ratios("table", table, "torch", "sum", higher_is_better=True),
        _ratios("awkward", awkward, "torch", "sum", higher_is_better=True),
        _ratios("large", large, "sum", "floor", higher_is_better=False),
        _ratios("large, all axes", whole, "cub", "sum", higher_is_better=True),
        *(_ratios("large", large, name, "sum", higher_is_better=False) for name in VARIANTS),
        "",
        f"The largest scratch is {scratch:.2f} of the bound of 1% of the input plus 1 MiB.",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(summarise(Path(sys.argv[1])))
