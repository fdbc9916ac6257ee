"""From the times of two builds to a verdict on each suite."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from tables import Row


class Times(NamedTuple):
    """The microseconds of one case in one round."""

    case: str
    before: float
    after: float

    @property
    def ratio(self) -> float:
        return self.after / self.before


@dataclass
class Suite:
    name: str
    rounds: list[list[Times]] = field(default_factory=list)
    failure: str = ""

    def rows(self) -> list[Row]:
        """The medians over the rounds, so that one disturbed round does not count."""
        return [
            {
                "suite": self.name,
                "case": times[0].case,
                "before_us": round(statistics.median(t.before for t in times), 3),
                "after_us": round(statistics.median(t.after for t in times), 3),
                "ratio": round(statistics.median(t.ratio for t in times), 5),
            }
            for times in zip(*self.rounds, strict=True)
        ]

    def ratio(self) -> float:
        return statistics.geometric_mean(row["ratio"] for row in self.rows())

    def error(self) -> float:
        """The standard error of the ratio, from how much the rounds disagree."""
        means = [statistics.geometric_mean(t.ratio for t in times) for times in self.rounds]
        return statistics.stdev(means) / math.sqrt(len(means)) if len(means) > 1 else math.nan

    def in_doubt(self, limit: float) -> bool:
        return not self.failure and abs(self.ratio() - limit) < 2 * self.error()

    def passes(self, limit: float) -> bool:
        return not self.failure and self.ratio() <= limit


def table(suites: list[Suite], limit: float) -> str:
    lines = [
        "| Suite | Cases | Rounds | after / before | Standard error | Worst case | Verdict |",
        "|---|---|---|---|---|---|---|",
    ]
    for suite in suites:
        if suite.failure:
            cells = ["", "", "", "", "", f"FAILED: {suite.failure}"]
        else:
            rows = suite.rows()
            worst = max(rows, key=lambda row: row["ratio"])
            verdict = "ok" if suite.passes(limit) else "SLOWER"
            cells = [
                str(len(rows)),
                str(len(suite.rounds)),
                f"{suite.ratio():.4f}",
                f"{suite.error():.4f}",
                f"{worst['ratio']:.3f} ({worst['case']})",
                f"{verdict}, within the noise" if suite.in_doubt(limit) else verdict,
            ]
        lines.append(f"| {suite.name} | {' | '.join(cells)} |")
    return "\n".join(lines)
