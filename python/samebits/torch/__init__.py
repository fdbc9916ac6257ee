"""Gives an unchanged PyTorch program the contract's bits. docs/torch.md is the manual."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from .._orders import Order, order_code
from .._torch import autograd as _autograd  # noqa: F401 (it defines the operators of direct calls)
from .._torch.fused import CALLS_FROM_GRAPHS
from . import _patches, _scopes
from ._differences import Difference, first_difference
from ._records import Record, record
from ._state import FELL_THROUGH, SERVED, FallthroughError, Settings

__all__ = [
    "Difference",
    "FallthroughError",
    "Record",
    "disable",
    "enable",
    "first_difference",
    "is_enabled",
    "override",
    "record",
    "stats",
]

Cover = Literal["reductions", "all"]


def _settings(strict: bool, order: Order, cover: Cover) -> Settings:
    if cover not in ("reductions", "all"):
        raise ValueError(f'cover must be "reductions" or "all", not {cover!r}')
    return Settings(bool(strict), order_code(order), cover == "all")


def enable(strict: bool = False, *, order: Order = "tree", cover: Cover = "reductions") -> None:
    """Serve torch's reductions on CPU and CUDA, in every thread, until `disable`.

    strict: raise FallthroughError where a covered call would go to torch's own kernel.
    order: "inner_tree" gives sums, means and products the bits of PYTORCH_SUM_INNER_TREE=1.
        "exact" makes sums, means and softmax ignore the order of their inputs.
    cover: "all" adds products, attention and pointwise functions, and reports what else may vary.
    """
    _scopes.enable(_settings(strict, order, cover))


def disable() -> None:
    """Restore stock torch, as soon as no other thread or task has an `override` block open."""
    _scopes.disable()


def is_enabled() -> bool:
    return _patches.is_installed()


@contextlib.contextmanager
def override(
    strict: bool = False, *, order: Order = "tree", cover: Cover = "reductions"
) -> Iterator[None]:
    """`enable` for a block. Blocks may nest, and overlap in threads and asyncio tasks."""
    with _scopes.block(_settings(strict, order, cover)):
        yield


def stats(*, reset: bool = False) -> dict[str, dict[str, int]]:
    """The calls by operator, as {"served": {"sum": 3}, "fell_through": {}}."""
    served = Counter(SERVED) + Counter(CALLS_FROM_GRAPHS)
    counts = {"served": dict(served), "fell_through": dict(FELL_THROUGH)}
    if reset:
        for counter in (SERVED, CALLS_FROM_GRAPHS, FELL_THROUGH):
            counter.clear()
    return counts
