"""Draws the README's chart from the stored results: python bench/chart.py docs/speed.svg"""

import csv
import statistics
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

RESULTS = Path(__file__).parent / "results"


def points(file: str, ours: str, suite: str | None = None) -> list[tuple[int, float]]:
    with (RESULTS / file).open(newline="") as text:
        rows = [row for row in csv.DictReader(text) if row.get("suite") == suite]
    return [(int(row["bytes"]), float(row["torch_us"]) / float(row[ours])) for row in rows]


def draw_models(axes: Axes) -> None:
    with (RESULTS / "whole-model-h100.csv").open(newline="") as text:
        rows = list(csv.DictReader(text))
    speeds = [float(row["torch_ms"]) / float(row["samebits_ms"]) for row in rows]
    bars = axes.barh([row["case"] for row in rows], speeds, color="#0b63c4")
    axes.bar_label(bars, fmt="%.2fx", label_type="center", color="white")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set(title='whole models under cover="all", H100', xlabel="times as fast as stock torch")


def draw_sums(axes: Axes) -> None:
    series = [
        ("random shapes, dtypes and layouts", "#b0b7c0", points("cliffs-h100.csv", "samebits_us")),
        ("PyTorch's table of shapes", "#0b63c4", points("dense-h100.csv", "sum_us", "table")),
        ("awkward shapes", "#e07b00", points("dense-h100.csv", "sum_us", "awkward")),
    ]
    for name, colour, cases in series:
        sizes, speeds = zip(*cases, strict=True)
        label = f"{name}: {statistics.geometric_mean(speeds):.2f}x"
        # The few beyond the top are drawn on it.
        axes.scatter(sizes, [min(speed, 16) for speed in speeds], 9, colour, label=label)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", yscale="log", xlabel="input", ylabel="times as fast as torch.sum")
    axes.set_xticks(
        [2**10, 2**15, 2**20, 2**25, 2**30], ["1 KiB", "32 KiB", "1 MiB", "32 MiB", "1 GiB"]
    )
    axes.set_yticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16+"])
    axes.minorticks_off()
    axes.set_title("samebits.sum with geometric means, H100", pad=20)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=7)


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "samebits"})
    figure = plt.figure(figsize=(8, 5.8), layout="constrained")
    grid = figure.add_gridspec(2, 1)
    for row, draw in enumerate((draw_models, draw_sums)):
        axes = figure.add_subfigure(grid[row]).add_subplot()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
