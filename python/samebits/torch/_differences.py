"""Finds where two recorded runs first differ."""

import collections
import dataclasses
from typing import Any

import numpy as np

from ._records import Record, Step
from ._table import public_name

_ADVICE = {
    "served": "samebits serves it, so its inputs differ, or it sums over the batch or the padding",
    "exact": "it is exact, so its inputs or its random numbers differ",
    "switched off": 'samebits.torch.enable(cover="all") serves it, but was not in force',
    "not covered": "samebits does not serve this call",
}
# Torch picks an operator by shape and device, and the override has its own. These do one job.
_JOBS = {
    **dict.fromkeys(("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot", "linear"), "product"),
    "cross_entropy": "nll_loss",
}


@dataclasses.dataclass(frozen=True)
class Difference:
    """The first operator whose results differ. Print it."""

    operator: str
    module: str
    line: str
    coverage: str
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    differing_rows: int
    rows: int
    equal_before: int

    def __str__(self) -> str:
        shapes = " against ".join(dict.fromkeys(str(list(shape)) for shape in self.shapes))
        return (
            f"First difference: {self.operator}, after {self.equal_before} equal results\n"
            f"  module  {self.module or 'none'}\n"
            f"  line    {self.line}\n"
            f"  result  {self.differing_rows} of {self.rows} rows differ, {shapes}\n"
            f"  cover   {_ADVICE[self.coverage]}"
        )


def _job_of(operator: str) -> str:
    name = public_name(operator)
    return "attention" if "attention" in name else _JOBS.get(name, name)


def _by_place(run: Record) -> dict[Any, Step]:
    counts: collections.Counter[Any] = collections.Counter()
    places = {}
    for step in run.steps:
        place = (_job_of(step.operator), step.module, step.statement)
        counts[place] += 1
        places[place, counts[place]] = step
    return places


def first_difference(a: Record, b: Record) -> Difference | None:
    """None if all the operators that both runs have gave the same bits.

    Where one run has more rows, as in a batch, each row of the other must be among them.
    """
    others, equal = _by_place(b), 0
    for place, step in _by_place(a).items():
        other = others.get(place)
        # Rows of different lengths, such as those of masks, cannot be compared.
        if other is None or step.shape[-1:] != other.shape[-1:]:
            continue
        fewer, more = sorted((step.hashes, other.hashes), key=len)
        differs = fewer != more if len(fewer) == len(more) else ~np.isin(fewer, more)
        if differs.any():
            coverage = max(step.coverage, other.coverage, key=list(_ADVICE).index)
            return Difference(
                *step[:3],
                coverage,
                (step.shape, other.shape),
                int(differs.sum()),
                len(fewer),
                equal,
            )
        equal += 1
    if equal == 0:
        raise ValueError("the two records have no operator in common")
    return None
