"""Gives an unchanged PyTorch program the contract's bits. docs/torch.md is the manual."""

import contextlib
from collections.abc import Iterator

from .._reductions import Order
from . import _registry
from ._state import FELL_THROUGH, SERVED, SETTINGS, FallthroughError

__all__ = ["FallthroughError", "disable", "enable", "is_enabled", "override", "stats"]


def enable(strict: bool = False, *, order: Order = "tree") -> None:
    """Serve torch's reductions on CPU and CUDA, in every thread, until `disable`.

    strict: raise FallthroughError where a reduction would go to torch's own kernel.
    order: "inner_tree" gives sums, means and products the bits of PYTORCH_SUM_INNER_TREE=1.
    """
    if order not in ("tree", "inner_tree"):
        raise ValueError(f"order must be 'tree' or 'inner_tree', not {order!r}")
    if not is_enabled():
        from . import _inductor  # which takes seconds, and which direct calls do not need

        _inductor.install()
        _registry.install()
    SETTINGS.strict, SETTINGS.inner_tree = bool(strict), order == "inner_tree"


def disable() -> None:
    """Restore stock torch."""
    if is_enabled():
        from . import _inductor

        _registry.remove()
        _inductor.remove()


def is_enabled() -> bool:
    return _registry.is_installed()


@contextlib.contextmanager
def override(strict: bool = False, *, order: Order = "tree") -> Iterator[None]:
    """`enable` for a block, after which things are as they were before it."""
    was_enabled, was_strict = is_enabled(), SETTINGS.strict
    old_order: Order = "inner_tree" if SETTINGS.inner_tree else "tree"
    enable(strict, order=order)
    try:
        yield
    finally:
        if was_enabled:
            enable(was_strict, order=old_order)
        else:
            disable()


def stats(*, reset: bool = False) -> dict[str, dict[str, int]]:
    """The calls by operator, as {"served": {"sum": 3}, "fell_through": {}}."""
    counts = {"served": dict(SERVED), "fell_through": dict(FELL_THROUGH)}
    if reset:
        SERVED.clear()
        FELL_THROUGH.clear()
    return counts
