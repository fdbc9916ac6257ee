"""Records what each operator of a run gives."""

import contextlib
import dataclasses
import json
import linecache
import os
import pathlib
import threading
import traceback
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from .._torch import private
from ._coverage import coverage_of
from ._state import FELL_THROUGH

Hashes = npt.NDArray[np.uint64]

_FORMAT = "samebits record 1"
_LIBRARIES = tuple(
    f"{pathlib.Path(path).parent}{os.sep}"
    for path in (torch.__file__, pathlib.Path(__file__).parent)
)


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
                    fields: list[Any] = [*names, tuple(shape), hashes[first : first + count]]
                    steps.append(Step(*fields))
                    first += count
            except Exception as error:  # NumPy and zipfile raise many kinds for a damaged file
                raise ValueError(f"{path} is not a record that this samebits can read") from error
        return cls(steps)


def _mixed(x: Any) -> Any:
    for _ in range(2):
        x = (x ^ x >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
    return x ^ x >> np.uint64(29)


def _row_hashes(x: Tensor) -> Hashes:
    """They hang on each element's bits and place in its row, except that all NaNs are alike."""
    values = torch.atleast_1d(x.detach().cpu().resolve_conj())
    values = torch.view_as_real(values).flatten(-2) if x.is_complex() else values
    wide = values.double().numpy(force=True)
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


class _Modules:
    """Follows which module this thread is in, by its name in the outermost one."""

    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.names: dict[int, str] = {}
        self.entered = [""]

    def enter(self, module: torch.nn.Module, *_: Any) -> None:
        if threading.get_ident() == self.thread:
            if len(self.entered) == 1 or id(module) not in self.names:
                named = module.named_modules(prefix=type(module).__name__)
                self.names |= {id(child): name for name, child in named}
            self.entered.append(self.names[id(module)])

    def leave(self, *_: Any) -> None:
        if threading.get_ident() == self.thread and len(self.entered) > 1:
            self.entered.pop()


def _name_of(op: Any, args: Any) -> str:
    name: str = op.name().split("::")[1].split(".")[0]
    # One operator of ours serves several layers, and its first argument says which.
    if op.namespace == "samebits" and isinstance(args[0], str) and args[0].isidentifier():
        return args[0] + "_backward" * name.endswith("_backward")
    return name


def _computed(op: Any, args: Any, result: Any) -> list[Tensor]:
    """Copies are left out, since torch makes them for one shape and not for another."""
    name = _name_of(op, args)
    copies = name in ("clone", "_unsafe_view") or (
        name == "_to_copy" and result.dtype is args[0].dtype
    )
    if copies or op.is_view or "empty" in name or name.startswith(("resize", "set_")):
        return []
    if name.startswith(("_foreach_", "_fused_")) and not result and isinstance(args[0], list):
        result = args[0]
    tensors = [x for x in private.tree_leaves(result) if isinstance(x, Tensor)]
    return tensors if isinstance(result, list) else tensors[:1]


def _holds_floats(x: Tensor) -> bool:
    is_dense = x.layout is torch.strided and not (x.is_nested or x.is_meta)
    return is_dense and (x.is_floating_point() or x.is_complex()) and x.numel() > 0


class _Recorder(private.DispatchMode):
    def __init__(self, steps: list[Step], modules: _Modules) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps, self.modules = steps, modules
        # The module, line and statement that made each node of autograd's graph.
        self.origins: dict[int, tuple[str, str, str]] = {}

    def _place(self) -> tuple[str, str, str]:
        here = (self.modules.entered[-1], *_caller())
        node = private.running_node()
        if node is None:
            self.origins.setdefault(private.newest_node(), here)
            return here
        module, line, statement = self.origins.get(node, ("", "the backward pass", ""))
        return f"{module} (backward)".lstrip(), line, statement

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        coverage = coverage_of(op)
        # Inference mode hands over operators that autograd would have taken apart.
        if coverage != "served" and private.has_any_kernel(op) and private.is_composite(op):
            with self:
                return private.composition_of(op)(*args, **(kwargs or {}))
        module, line, statement = self._place()
        fallen = sum(FELL_THROUGH.values())
        result = op(*args, **(kwargs or {}))
        if sum(FELL_THROUGH.values()) > fallen:
            coverage = "not covered"
        for x in filter(_holds_floats, _computed(op, args, result)):
            rows = tuple(x.shape), _row_hashes(x)
            self.steps.append(Step(_name_of(op, args), module, line, coverage, statement, *rows))
        return result


@contextlib.contextmanager
def record() -> Iterator[Record]:
    """Records this thread's eager operators, with their backward passes. It is slow."""
    recorded, modules = Record(), _Modules()
    with (
        register_module_forward_pre_hook(modules.enter),
        register_module_forward_hook(modules.leave, always_call=True),
        _Recorder(recorded.steps, modules),
    ):
        yield recorded
