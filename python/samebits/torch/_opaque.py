"""The twin of an aten operator is a custom operator that only calls it.

Tracers and compilers do not look into a custom operator, so the call reaches the override.
"""

import functools
from typing import Any

import torch

from .._torch.private import below_autograd, schema_of

_LIBRARY = torch.library.Library("samebits", "DEF")


def contiguous(results: Any) -> Any:
    """A tensor, or each of a sequence. Torch's `tree_map` would take as long as a small call."""
    if isinstance(results, torch.Tensor):
        return results.contiguous()
    return type(results)([result.contiguous() for result in results])


@functools.cache
def twin_of(op: Any) -> Any:
    name = op.name().replace("::", "_").replace(".", "_")
    schema = str(schema_of(op))
    # Without the tag, Inductor would copy an input to give it the strides that tracing saw.
    _LIBRARY.define(name + schema[schema.index("(") :], tags=[torch.Tag.flexible_layout])

    # Compiled code relies on the strides that tracing saw, whichever kernel runs.
    def call(*args: Any, **kwargs: Any) -> Any:
        with below_autograd():
            return contiguous(op(*args, **kwargs))

    _LIBRARY.impl(name, call, "CompositeExplicitAutograd")
    torch.library.register_fake(f"samebits::{name}", call, lib=_LIBRARY)
    return getattr(torch.ops.samebits, name).default
