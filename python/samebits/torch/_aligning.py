"""A graph pass that aligns the rows of a loss's gradient for the matrix products that read it.

Inductor does that for its own buffers, but not for the result of an opaque call. With a vocabulary
such as 50,257, a product on the misaligned rows takes several times as long.
"""

import torch
from torch.fx import Graph, Node

from .._torch import fused
from ._casts import RESHAPES, insert_call, surely_equal, value_of

aten = torch.ops.aten

# In elements. Shorter rows would grow by too much.
_ALIGNMENT, _SHORTEST_ROW = 64, 1024


def _is_view_of_rows(node: Node, length: int) -> bool:
    """Whether it is a view that gaps between the rows would not prevent."""
    if node.target in RESHAPES:
        before, after = value_of(node.args[0]), value_of(node)
        last_axis = (before.stride(-1), before.shape[-1], after.shape[-1])
        return surely_equal(last_axis, (1, length, length))
    return node.target is aten.permute.default


def _takes_any_strides(node: Node, length: int) -> bool:
    """Any other reader might copy the rows to close their gaps."""
    if _is_view_of_rows(node, length):
        return all(_takes_any_strides(user, length) for user in node.users)
    return node.target is aten.mm.default or getattr(node.target, "namespace", None) == "samebits"


def _replace(old: Node, new: Node, length: int) -> None:
    """Makes the views of `old` again, so that later passes see their new strides."""
    old.replace_all_uses_with(new)
    old.graph.erase_node(old)
    for view in [user for user in new.users if _is_view_of_rows(user, length)]:
        _replace(view, insert_call(view, view.target, view.args, dict(view.kwargs)), length)


def align_gradients(graph: Graph) -> None:
    operator = fused.class_loss_backward.operator
    for node in graph.find_nodes(op="call_function", target=operator):
        gradient = value_of(node)
        length = gradient.shape[-1]
        if (
            gradient.ndim == 2
            and isinstance(length, int)
            and length >= _SHORTEST_ROW
            and length % _ALIGNMENT != 0
            and surely_equal(gradient.stride(), (length, 1))
            and all(_takes_any_strides(user, length) for user in node.users)
        ):
            pitch = length + -length % _ALIGNMENT
            _replace(node, insert_call(node, operator, node.args, {"pitch": pitch}), length)
