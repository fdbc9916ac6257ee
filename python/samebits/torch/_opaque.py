"""Twins of aten operators that no tracer looks into. Each only calls its aten operator."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_map

_LIBRARY = torch.library.Library("samebits", "DEF")


@functools.cache
def twin_of(op: Any) -> Any:
    name = op.name().replace("::", "_").replace(".", "_")
    schema = str(op._schema)
    _LIBRARY.define(name + schema[schema.index("(") :])

    # Compiled code relies on the strides that tracing saw, whichever kernel runs.
    def call(*args: Any, **kwargs: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return tree_map(torch.Tensor.contiguous, op(*args, **kwargs))

    _LIBRARY.impl(name, call, "CompositeExplicitAutograd")
    torch.library.register_fake(f"samebits::{name}", call, lib=_LIBRARY)
    return getattr(torch.ops.samebits, name).default
