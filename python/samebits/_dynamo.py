"""Lets torch.compile pass over a call's Python code, which it cannot follow into the core.

This module does not import torch, so that programs without torch need none.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def is_in_dynamo() -> bool:
    """Whether Dynamo, the front end of torch.compile, is reading the caller's code."""
    return False


# Dynamo reads the function of this attribute in place of the function that has it.
vars(is_in_dynamo)["_torchdynamo_inline"] = lambda: True


def in_graph(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Puts the call of a public function into Dynamo's graph as one node."""
    from ._torch import dynamo

    return dynamo.call(function.__name__, args, kwargs)


def compilable(function: Function) -> Function:
    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if is_in_dynamo():
            return in_graph(function, *args, **kwargs)
        return function(*args, **kwargs)

    return cast(Function, public)
