"""Tells what the override does about an operator."""

from typing import Any

from . import _cover_all
from ._exact import EXACT
from ._state import SETTINGS
from ._table import NATIVE_NORMS, TABLE, WHOLE_LAYERS

_REDUCTIONS = {row.operator.removesuffix("_") for row in (*TABLE, *NATIVE_NORMS)}
_REDUCTIONS |= {layer.operator for layer in WHOLE_LAYERS} | {"_safe_softmax"}


def coverage_of(op: Any) -> str:
    """One of "served", "switched off", "exact" and "not covered", as things stand now."""
    if op.namespace != "aten":
        return "served" if op.namespace == "samebits" else "not covered"
    family = _cover_all.family_of(op).removeprefix("_foreach_")
    if family in _REDUCTIONS:
        return "served" if SETTINGS.is_on else "switched off"
    if family in EXACT:
        return "exact"
    if family in _cover_all.SERVED or (
        family.startswith("_scaled_dot") and not SETTINGS.covers_all
    ):
        return "served" if SETTINGS.covers_all else "switched off"
    return "not covered" if _cover_all.has_own_kernel(op) else "exact"
