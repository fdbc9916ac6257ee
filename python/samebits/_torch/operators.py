"""Direct calls as torch operators, for the graphs of torch.compile, torch.export and make_fx.

An operator takes the call as text. `samebits::run` is opaque and has no derivative, so a compiler
gets it with the backward pass spelled out beside it. An exported graph has no backward pass, so it
gets `samebits::call`, which makes the direct call again when it runs.
"""

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _core
from .._core import Call, NormCall
from . import result_shapes, tensors
from .private import (
    FakeTensor,
    FunctionalTensor,
    below_autograd,
    is_make_fx_recording,
    outside_tracing,
)

Arrays = dict[str, Any]

_LIBRARY = torch.library.Library("samebits", "FRAGMENT")
_SIGNATURE = "(str call, Tensor?[] arrays) -> Tensor[]"
# Without the tag, Inductor would copy an input to give it the strides that tracing saw.
_LIBRARY.define("run" + _SIGNATURE, tags=[torch.Tag.flexible_layout])
_LIBRARY.define("call" + _SIGNATURE)


def is_traced(arrays: Arrays) -> bool:
    stand_ins = (FakeTensor, FunctionalTensor)
    return is_make_fx_recording() or any(isinstance(t, stand_ins) for t in arrays.values())


def check_updates_nothing(call: Call, arrays: Arrays, place: str) -> None:
    if isinstance(call, NormCall) and call.training and arrays["running_mean"] is not None:
        raise ValueError(f"running statistics cannot be updated in {place}")


def check_traceable(call: Call, out: Any, place: str) -> None:
    """Refuses the calls that are more than a function of tensors."""
    if out is not None:
        raise ValueError(f"out cannot be used in {place}")
    if getattr(call, "plan", None) is not None:
        raise TypeError(f"a ScatterPlan cannot be used in {place}; pass its index")
    # Only a call with `settings` can be written into a graph and made again.
    if call.explain or not hasattr(call, "settings"):
        kinds = {_core.BagCall: "embedding_bag", _core.PlanCall: "a ScatterPlan"}
        what = "explain" if call.explain else kinds.get(type(call), "a part")
        raise TypeError(f"{what} cannot be used in {place}")


def _encoded(call: Any, arrays: Arrays) -> str:
    def as_text(value: bytes | complex) -> str:
        return value.hex() if isinstance(value, bytes) else str(value)

    return json.dumps([type(call).__name__, call.settings, list(arrays)], default=as_text)


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> tuple[Call, list[str]]:
    """A graph passes the same text on every run, and a call never changes."""
    kind, settings, names = json.loads(text)
    if settings.get("fill") is not None:
        settings["fill"] = bytes.fromhex(settings["fill"])
    if isinstance(settings.get("initial"), str):
        settings["initial"] = complex(settings["initial"])
    return getattr(_core, kind)(**settings), names


def _decoded(text: str, inputs: Sequence[Any]) -> tuple[Call, Arrays]:
    call, names = _parsed(text)
    return call, dict(zip(names, inputs, strict=True))


def _as_list(result: Any) -> list[Tensor]:
    return list(result) if isinstance(result, tuple) else [result]


def _through(operator: Any, call: Call, arrays: Arrays) -> Any:
    results = operator(_encoded(call, arrays), list(arrays.values()))
    return tuple(results) if len(results) > 1 else results[0]


def run(call: Call, arrays: Arrays, out: None = None) -> Any:
    """As `tensors.run`, but tracers see it."""
    with below_autograd():
        return _through(torch.ops.samebits.run.default, call, arrays)


def export(call: Call, arrays: Arrays) -> Any:
    return _through(torch.ops.samebits.call.default, call, arrays)


def _compute(text: str, inputs: Sequence[Any]) -> list[Tensor]:
    call, arrays = _decoded(text, inputs)
    tensors.prepare(arrays)
    return _as_list(tensors.run(call, arrays, None))


def _allocate(text: str, inputs: Sequence[Any]) -> list[Tensor]:
    call, arrays = _decoded(text, inputs)
    # The core checks the dtypes and axes, and names the results' dtypes, on one element of each.
    with outside_tracing():
        tiny = {
            k: t if t is None else torch.zeros([1] * t.ndim, dtype=t.dtype, device="cpu")
            for k, t in arrays.items()
        }
        results = _as_list(tensors.run(call, tiny, None))
    shape = result_shapes.shape_of(call, *inputs)
    return [inputs[0].new_empty(shape, dtype=result.dtype) for result in results]


_LIBRARY.impl("run", _compute, "CompositeExplicitAutograd")
torch.library.register_fake("samebits::run", _allocate, lib=_LIBRARY)


def implement_exported(invoke: Callable[[Call, Arrays], Any]) -> None:
    """`invoke` makes a differentiable call, on real tensors or on those of a tracer."""

    def kernel(text: str, inputs: Sequence[Any]) -> list[Tensor]:
        return _as_list(invoke(*_decoded(text, inputs)))

    _LIBRARY.impl("call", kernel, "CompositeImplicitAutograd")
