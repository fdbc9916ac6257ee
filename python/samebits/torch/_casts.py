"""Moves a cast across the views of a traced graph, so that it meets the call that can absorb it."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from .._torch.gradients import HALVES

aten = torch.ops.aten
CAST = torch.ops.prims.convert_element_type.default

RESHAPES = {aten.view.default, aten._unsafe_view.default}
VIEWS = {
    *RESHAPES,
    *(op.default for op in (aten.alias, aten.expand, aten.permute, aten.unsqueeze, aten.squeeze)),
    *(aten.squeeze.dim, aten.squeeze.dims, aten.slice.Tensor, aten.select.int),
}
# These only move elements, and the number says of which argument.
_MOVES = dict.fromkeys((*VIEWS, aten.clone.default), 0)
# The gradient of a slice also has the elements of a background, which is the first argument.
_MOVES_ONTO_BACKGROUND = {aten.slice_scatter.default: 1, aten.select_scatter.default: 1}


def value_of(node: Any) -> Any:
    """The fake tensor that tracing left on a node, or None."""
    value = node.meta.get("val") if isinstance(node, Node) else None
    return value if isinstance(value, Tensor) and value.layout == torch.strided else None


def surely_equal(a: Any, b: Any) -> bool:
    """For sizes and tuples of them. It adds no guard on a dynamic size."""
    return statically_known_true(sym_eq(a, b))


def insert_call(like: Node, target: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Node:
    """A new node before `like`, with its tags, such as those of activation checkpointing."""
    with like.graph.inserting_before(like):
        node = like.graph.call_function(target, tuple(args), kwargs)
    values, named_values = map_arg((node.args, node.kwargs), lambda arg: arg.meta["val"])
    node.meta = {key: value for key, value in like.meta.items() if key != "tensor_meta"}
    node.meta["val"] = target(*values, **named_values)
    if "eager_input_vals" in node.meta:
        node.meta["eager_input_vals"] = values, named_values
    return node


def trace_back(node: Any, moves: dict[Any, int]) -> tuple[Any, list[Node]]:
    """The node whose elements this one has, and the moves from there to here."""
    steps: list[Node] = []
    # A move whose size depends on data must remain the one node that defines that size.
    while value_of(node) is not None and node.target in moves and not _defines_size(node):
        steps.insert(0, node)
        node = node.args[moves[node.target]]
    return node, steps


def _defines_size(node: Node) -> bool:
    return bool(node.meta.get("unbacked_bindings"))


def _repeat(steps: list[Node], node: Node) -> Node:
    """Makes the same moves from another node, which differs in dtype."""
    for step in steps:
        args = list(step.args)
        if step.target in _MOVES_ONTO_BACKGROUND:
            args[:2] = insert_call(step, CAST, (args[0], value_of(node).dtype), {}), node
        elif step.target in RESHAPES and not _same_strides(node, args[0]):
            # The cast had closed the gaps of its input, and a view may rely on that.
            layout = {"memory_format": torch.contiguous_format}
            args[0] = insert_call(step, aten.clone.default, [node], layout)
        else:
            args[0] = node
        node = insert_call(step, step.target, args, dict(step.kwargs))
    return node


def _same_strides(a: Any, b: Any) -> bool:
    return surely_equal(value_of(a).stride(), value_of(b).stride())


def _casts(node: Any, before: Sequence[torch.dtype], after: Sequence[torch.dtype]) -> bool:
    source = value_of(node.args[0]) if value_of(node) is not None and node.target is CAST else None
    return source is not None and source.dtype in before and value_of(node).dtype in after


def before_widening(node: Any) -> Node | None:
    """If a float32 node has only the elements of a half tensor, the same in that half type."""
    cast, steps = trace_back(node, _MOVES)
    return _repeat(steps, cast.args[0]) if _casts(cast, HALVES, [torch.float32]) else None


def narrow_at_source(cast: Node, narrowed: Callable[[Node, torch.dtype], Node | None]) -> None:
    """Drops a cast from float32 to a half type, if `narrowed` gives its source in that type."""
    if not (_casts(cast, [torch.float32], HALVES) and _same_strides(cast, cast.args[0])):
        return
    source, steps = trace_back(cast.args[0], _MOVES | _MOVES_ONTO_BACKGROUND)
    is_only_cast = all(len(node.users) == 1 for node in (source, *steps))
    if is_only_cast and (half := narrowed(source, value_of(cast).dtype)):
        cast.replace_all_uses_with(_repeat(steps, half))
