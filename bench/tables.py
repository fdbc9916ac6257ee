"""Results as CSV rows, and summaries of them."""

import csv
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def write_csv(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def ratios(rows: Iterable[Row], top: str, bottom: str) -> dict[str, float]:
    return {row["case"]: row[f"{top}_us"] / row[f"{bottom}_us"] for row in rows}


def ratio_table(groups: dict[str, dict[str, float]]) -> str:
    """A line for each group of ratios. Samebits is the divisor, so the least is its worst."""
    lines = ["| Ratio of times | Geometric mean | Worst case |", "|---|---|---|"]
    for title, values in groups.items():
        worst = min(values, key=values.__getitem__)
        mean = statistics.geometric_mean(values.values())
        lines.append(f"| {title} | {mean:.2f} | {values[worst]:.2f} ({worst}) |")
    return "\n".join(lines)
