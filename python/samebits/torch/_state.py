"""What the parts of the override share."""

import collections
import contextvars
import dataclasses

from .._orders import EXACT, TREE


class FallthroughError(RuntimeError):
    """In strict mode, a call would have gone to torch's own kernel."""


class RefusalError(Exception):
    """A handler does not serve this call."""


@dataclasses.dataclass(frozen=True, slots=True)
class Settings:
    strict: bool = False
    order: int = TREE
    covers_all: bool = False


@dataclasses.dataclass(eq=False, slots=True)
class Scope:
    """An `override` block, or the time from `enable` to `disable`."""

    # None after `disable` was called inside the block.
    settings: Settings | None
    # The scopes that such a `disable` has turned off until this one ends.
    suspends: tuple["Scope", ...] = ()


# The scopes that this thread or asyncio task has entered, the innermost last.
ENTERED: contextvars.ContextVar[tuple[Scope, ...]] = contextvars.ContextVar("samebits", default=())


class CallersSettings:
    """The settings of the caller's innermost scope, or else of the newest scope of all."""

    __slots__ = ("_by_scope", "_unanimous", "covers_all", "is_on", "may_be_exact")

    def __init__(self) -> None:
        self.publish({})

    def publish(self, by_scope: dict[Scope, Settings]) -> None:
        """Takes the scopes in force, the newest last."""
        distinct = set(by_scope.values()) or {Settings()}
        self._by_scope, self.is_on = by_scope, bool(by_scope)
        # This one decides which kernels are in the dispatcher, and so is the same for all callers.
        self.covers_all = any(settings.covers_all for settings in distinct)
        self.may_be_exact = any(settings.order == EXACT for settings in distinct)
        # Mostly all agree, and a call need not find out who made it.
        self._unanimous = distinct.pop() if len(distinct) == 1 else None

    def _find(self) -> Settings:
        by_scope = self._by_scope
        for scope in reversed(ENTERED.get()):
            if scope in by_scope:
                return by_scope[scope]
        return next(reversed(by_scope.values()), Settings())

    @property
    def strict(self) -> bool:
        return (self._unanimous or self._find()).strict

    @property
    def order(self) -> int:
        return (self._unanimous or self._find()).order

    @property
    def tree_or_exact(self) -> int:
        """The order of a sum in an operation that has no inner tree."""
        return EXACT if (self._unanimous or self._find()).order == EXACT else TREE


SETTINGS = CallersSettings()
SERVED: collections.defaultdict[str, int] = collections.defaultdict(int)
FELL_THROUGH: collections.defaultdict[str, int] = collections.defaultdict(int)


def is_refusal(error: Exception) -> bool:
    """Whether a handler raised this, before it wrote anything, for a call that it does not serve.

    Torch's kernel then gets the call, so that bad input meets torch's own error. Any other
    exception is a bug of ours, and must show.
    """
    return isinstance(error, RefusalError) or hasattr(error, "_bad_input")


def require(condition: object, cause: str) -> None:
    if not condition:
        raise RefusalError(cause)
