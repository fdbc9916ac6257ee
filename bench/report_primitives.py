"""Summarises the CSV of primitives.cu: python bench/report_primitives.py FILE."""

import csv
import statistics
import sys
from pathlib import Path

MEASURES = ("latency_ns", "throughput_ns")


def summarise(path: Path) -> str:
    with path.open(newline="") as file:
        rows = {(r["dtype"], r["threads"], r["values"], r["peer"]): r for r in csv.DictReader(file)}

    def speedup(dtype: str, threads: str, values: str, peer: str, measure: str) -> float:
        ours = rows[dtype, threads, values, "samebits"]
        return float(rows[dtype, threads, values, peer][measure]) / float(ours[measure])

    dtypes = list(dict.fromkeys(key[0] for key in rows))
    counts = list(dict.fromkeys(key[1] for key in rows))
    lines = []
    for values, title in (("1", "One value"), ("8", "Eight values")):
        lines += [f"| {title} | {' | '.join(counts)} |", "|---" * (len(counts) + 1) + "|"]
        for dtype in dtypes:
            cells = [
                " / ".join(f"{speedup(dtype, n, values, 'cub', m):.2f}" for m in MEASURES)
                for n in counts
            ]
            lines.append(f"| {dtype} | {' | '.join(cells)} |")
        lines.append("")
    lines += ["| Peer, one value | Geometric mean |", "|---|---|"]
    for peer in ("cub", "cooperative_groups", "butterfly"):
        means = [
            statistics.geometric_mean(speedup(d, n, "1", peer, m) for d in dtypes for n in counts)
            for m in MEASURES
        ]
        lines.append(f"| {peer} | {means[0]:.2f} / {means[1]:.2f} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(summarise(Path(sys.argv[1])))
