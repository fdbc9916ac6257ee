"""Lets torch.compile pass over a call's Python code, which it cannot follow into the core.

This module does not import torch, so that programs without torch need none.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def is_in_dynamo() -> bool:
    """Whether Dynamo, the front end of torch.compile, is reading the caller's code.

    When Python runs this function, Dynamo is not. Dynamo reads the substitute below.
    """
    return False


# Torch's own test for this would need an import of torch.
is_in_dynamo._torchdynamo_inline = lambda: True  # type: ignore[attr-defined]


def in_graph(name: str, *args: Any, **kwargs: Any) -> Any:
    """Puts the call of the public function of that name into Dynamo's graph as one node."""
    from ._torch import dynamo

    return dynamo.call(name, args, kwargs)


def with_own_code(closure: Function, name: str) -> Function:
    """Closures share their code object, by which Dynamo caches graphs and counts recompilations."""
    closure.__code__ = closure.__code__.replace(co_name=name)
    return closure


def compilable(function: Function) -> Function:
    name = function.__name__

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if is_in_dynamo():
            return in_graph(name, *args, **kwargs)
        return function(*args, **kwargs)

    return cast(Function, with_own_code(public, name))
