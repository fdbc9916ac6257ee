"""Records what each operator of a run gives, and finds where two runs first differ."""

import collections
import contextlib
import dataclasses
import json
import linecache
import os
import pathlib
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.utils.module_tracker import ModuleTracker

from .._torch import private
from ._coverage import coverage_of

Hashes = npt.NDArray[np.uint64]

_FORMAT = "samebits record 1"
_LIBRARIES = tuple(
    f"{pathlib.Path(path).parent}{os.sep}"
    for path in (torch.__file__, pathlib.Path(__file__).parent)
)
_ADVICE = {
    "served": "samebits serves it, so its inputs differ, or it sums over the batch or the padding",
    "exact": "it is exact, so its inputs or its random numbers differ",
    "switched off": 'samebits.torch.enable(cover="all") serves it, but was not in force',
    "not covered": "samebits does not serve it",
}


class Step(NamedTuple):
    operator: str
    module: str
    line: str
    coverage: str
    # The text of the line, by which two runs are aligned even if the file was edited between them.
    statement: str
    shape: tuple[int, ...]
    # One for each row along the last axis.
    hashes: Hashes


@dataclasses.dataclass
class Record:
    """The operators of a run that gave floats, in their order."""

    steps: list[Step] = dataclasses.field(default_factory=list)

    def save(self, path: str | os.PathLike[str]) -> None:
        steps = [[*step[:-1], len(step.hashes)] for step in self.steps]
        hashes = np.concatenate([np.empty(0, np.uint64), *(step.hashes for step in self.steps)])
        with open(path, "wb") as file:
            np.savez(file, format=_FORMAT, steps=json.dumps(steps).encode(), hashes=hashes)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Record":
        with open(path, "rb") as file:
            try:
                stored = np.load(file)
                if stored["format"] != _FORMAT:
                    raise ValueError(f"its format is {stored['format']}")
                hashes, steps, first = stored["hashes"], [], 0
                for *names, shape, count in json.loads(stored["steps"].item()):
                    steps.append(Step._make((*names, tuple(shape), hashes[first : first + count])))
                    first += count
            except Exception as error:  # NumPy and zipfile raise many kinds for a damaged file
                raise ValueError(f"{path} is not a record that this samebits can read") from error
        return cls(steps)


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


def _mixed(x: Any) -> Any:
    for _ in range(2):
        x = (x ^ x >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return x ^ x >> np.uint64(29)


def _row_hashes(x: Tensor) -> Hashes:
    """They hang on each element's bits and place in its row, except that all NaNs are alike."""
    values = x.detach().cpu().resolve_conj()
    values = torch.view_as_real(values).flatten(-2) if x.is_complex() else values
    wide = np.atleast_1d(values.double().numpy(force=True))
    bits = np.where(np.isnan(wide), np.nan, wide).reshape(-1, wide.shape[-1]).view(np.uint64)
    places = _mixed(np.arange(1, bits.shape[1] + 1, dtype=np.uint64))
    hashes: Hashes = _mixed(bits + places).sum(1)
    return hashes


def _caller() -> tuple[str, str]:
    """The user's line, and its text. Inside one of torch's own modules, the module says enough."""
    is_in_module = False
    for frame, number in traceback.walk_stack(None):
        file = frame.f_code.co_filename
        if not file.startswith(_LIBRARIES):
            line = f"{'/'.join(pathlib.Path(file).parts[-2:])}:{number}"
            return line, "" if is_in_module else linecache.getline(file, number).strip()
        is_in_module |= file == torch.nn.modules.module.__file__
    return "the backward pass", ""


class _Recorder(private.DispatchMode):
    def __init__(self, steps: list[Step], modules: ModuleTracker) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps, self.modules = steps, modules

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        first = next((x for x in private.tree_leaves(result) if isinstance(x, Tensor)), None)
        name = op.name().split("::")[1].split(".")[0]
        computes = (
            not op.is_view and "empty" not in name and not name.startswith(("resize", "set_"))
        )
        if computes and first is not None and first.layout is torch.strided and not first.is_nested:
            is_float = first.is_floating_point() or first.is_complex()
            if is_float and first.numel() > 0 and not first.is_meta:
                module = max(
                    self.modules.parents - {"Global"}, key=lambda m: (len(m), m), default=""
                )
                place = module + " (backward)" * self.modules.is_bw
                line, statement = _caller()
                rows = tuple(first.shape), _row_hashes(first)
                self.steps.append(Step(name, place, line, coverage_of(op), statement, *rows))
        return result


@contextlib.contextmanager
def record() -> Iterator[Record]:
    """Records this thread's eager operators, with their backward passes. It is slow."""
    recorded = Record()
    with ModuleTracker() as modules, _Recorder(recorded.steps, modules):
        yield recorded


def _by_place(run: Record) -> dict[Any, Step]:
    """Torch picks another product for another shape, so all products count as one operator."""
    counts: collections.Counter[Any] = collections.Counter()
    places = {}
    for step in run.steps:
        is_product = step.operator in ("mm", "addmm", "bmm", "baddbmm", "mv", "addmv", "dot")
        place = ("product" if is_product else step.operator, step.module, step.statement)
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
