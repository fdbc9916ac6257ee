"""Reports the reductions that Inductor compiled itself, in spite of the decompositions.

Such an escape is found in the graph that Inductor lowered. The names are stored on the compiled
graph, so that they survive Inductor's caches. They are reported each time that graph runs, since
`strict` may differ from run to run.
"""

import re
from typing import Any

from torch.fx import GraphModule, Node

from .._torch.private import Operator, Overload, compiler
from ._state import FELL_THROUGH, SETTINGS, FallthroughError
from ._table import BINDING, public_name

_ATTRIBUTE = "samebits_escapes"

# These reduce only with `accumulate=True`, which is their fourth argument.
_PUTS = {"put", "index_put", "unsafe_index_put"}
# What covered operators decompose into. Uncovered ones, such as pooling, decompose into these
# too, so a node counts only if it came from a covered operator.
_LOWER_FORMS = {
    "prims.sum": "sum",
    "prims.prod": "prod",
    "prims.amax": "amax",
    "prims.amin": "amin",
    "prims.var": "var",
    "aten._unsafe_masked_index_put_accumulate": "index_put",
}


def _reduction(target: str, accumulates: bool) -> str | None:
    """The name in `stats` of a target such as "aten.sum.default", if it is a covered reduction."""
    namespace, operator, overload = [*target.split("."), "", ""][:3]
    name = public_name(operator)
    if operator == "prepare_softmax_online":
        return "softmax"
    if name in _PUTS:
        return name.removeprefix("unsafe_") if accumulates else None
    if namespace != "aten" or name not in BINDING:
        return None
    is_elementwise = name in ("max", "min") and overload in ("other", "out")
    only_assigns = name == "scatter" and "reduce" not in overload
    return None if is_elementwise or only_assigns else name


def _escape(node: Node) -> str | None:
    if not isinstance(node.target, (Overload, Operator)):
        return None
    target = str(node.target)
    accumulates = node.args[3] if len(node.args) > 3 else node.kwargs.get("accumulate")
    name = _reduction(target, accumulates is True)
    origin = str(node.meta.get("original_aten") or target)
    if name is None and (origin == target or _reduction(origin, False)):
        name = _LOWER_FORMS.get(".".join(target.split(".")[:2]))
    return None if name is None or compiler().leaves_to_dispatcher(node) else name


def _in_graph(graph: GraphModule) -> list[str]:
    parts = [module for module in graph.modules() if isinstance(module, GraphModule)]
    return [name for part in parts for node in part.graph.nodes if (name := _escape(node))]


def _in_listing(listing: str) -> list[str]:
    """For a graph that was lowered while the override was off, of which only the text is left."""
    calls = re.findall(r"= torch\.ops\.([\w.]+)\(([^;\n]*)", listing)
    names = (_reduction(target, bool(re.search(r"\bTrue\)", rest))) for target, rest in calls)
    return [name for name in names if name]


def recording(construct: Any) -> Any:
    """Wraps the `__init__` of Inductor's compiled graphs."""

    def construct_and_record(
        self: Any, current_callable: Any, graph: Any, gm: GraphModule, *args: Any, **kwargs: Any
    ) -> None:
        construct(self, current_callable, graph, gm, *args, **kwargs)
        setattr(self, _ATTRIBUTE, _in_graph(gm))

    return construct_and_record


def reporting(run: Any) -> Any:
    """Wraps the `__call__` of Inductor's compiled graphs."""

    def report_and_run(self: Any, inputs: Any) -> Any:
        if not hasattr(self, _ATTRIBUTE):
            setattr(self, _ATTRIBUTE, _in_listing(compiler().listing_of(self)))
        for name in getattr(self, _ATTRIBUTE):
            if SETTINGS.strict:
                raise FallthroughError(
                    f"samebits does not serve this call of {name}: Inductor compiled it itself"
                )
            FELL_THROUGH[name] += 1
        return run(self, inputs)

    return report_and_run
