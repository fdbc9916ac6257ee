"""Direct calls as nodes of Dynamo's graph. Only Dynamo imports this module, and it reads `call`."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .private import FakeTensor

# A graph cannot hold a function as an argument, so a node names one of these.
_PUBLIC = {name: f for name, f in vars(sys.modules["samebits"]).items() if inspect.isfunction(f)}
# For each, whether each of its parameters takes an array.
_TAKES_ARRAY = {
    name: {
        p.name: "ArrayT" in str(p.annotation) or p.name in ("index", "offsets")
        for p in inspect.signature(function).parameters.values()
    }
    for name, function in _PUBLIC.items()
}

_outside_graph = torch.compiler.disable(
    lambda name, args, kwargs: _PUBLIC[name](*args, **kwargs),
    reason="samebits compiles calls on plain tensors only, without `out` and without a ScatterPlan",
)


def samebits_call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The compiler runs this on fake tensors, which `operators.py` serves."""
    try:
        return _outside_graph(name, args, kwargs)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        if not any(isinstance(x, FakeTensor) for x in (*args, *kwargs.values())):
            raise
        # Dynamo answers this by breaking the graph, so that the eager call raises its own error.
        raise NotImplementedError(f"samebits.{name}: {error}") from error


torch.compiler.allow_in_graph(samebits_call)


def _is_setting(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(_is_setting(item) for item in value)
    return value is None or isinstance(value, (int, float, str, torch.dtype))


def _is_plain_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and type(value) in (Tensor, torch.nn.Parameter)


def call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    takes_array = _TAKES_ARRAY[name]
    named = [*zip(takes_array, args, strict=False), *kwargs.items()]
    fits = all(
        value is None or (_is_plain_tensor if takes_array.get(key) else _is_setting)(value)
        for key, value in named
    )
    if fits and kwargs.get("out") is None:
        return samebits_call(name, args, kwargs)
    return _outside_graph(name, args, kwargs)
