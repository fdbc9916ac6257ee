"""Direct calls as nodes of Dynamo's graph. Only Dynamo imports this module, and it reads `call`."""

import importlib
from collections.abc import Sequence
from typing import Any

import torch


def samebits_call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A graph cannot hold a function as an argument, so it is named."""
    return getattr(importlib.import_module("samebits"), name)(*args, **kwargs)


# The next stage of the compiler runs it on fake tensors, which `operators.py` serves.
torch.compiler.allow_in_graph(samebits_call)
_outside_graph = torch.compiler.disable(
    lambda *call: samebits_call(*call),
    reason="samebits compiles calls on plain tensors only, without `out` and without a ScatterPlan",
)


def _fits_graph(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(_fits_graph(item) for item in value)
    if isinstance(value, torch.Tensor):
        return type(value) in (torch.Tensor, torch.nn.Parameter)
    return value is None or isinstance(value, (int, float, str, torch.dtype))


def call(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    values = [*args, *kwargs.values()]
    if (
        kwargs.get("out") is None
        and _fits_graph(values)
        and any(isinstance(x, torch.Tensor) for x in values)
    ):
        return samebits_call(name, args, kwargs)
    return _outside_graph(name, args, kwargs)
