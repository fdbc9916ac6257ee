"""Keeps the override on while any `override` block is open or `enable` is in force."""

import contextlib
import threading
from collections.abc import Iterator

from . import _inductor, _patches
from ._state import ENTERED, SETTINGS, Scope, Settings

_lock = threading.RLock()
# The open scopes of all threads, the newest last.
_open: list[Scope] = []
# The scope of `enable`, whoever calls it.
_standing = Scope(None)


def _apply() -> None:
    """Turns the override on or off, and publishes its settings, as the open scopes demand."""
    suspended = {other for scope in _open for other in scope.suspends}
    in_force = {
        scope: scope.settings for scope in _open if scope.settings and scope not in suspended
    }
    if in_force:
        _patches.install(any(settings.covers_all for settings in in_force.values()))
    else:
        _patches.remove()
    SETTINGS.publish(in_force)
    if in_force:
        _inductor.follow_order()


def _entered() -> list[Scope]:
    """The scopes of this thread or task that are still open, the innermost last."""
    return [scope for scope in ENTERED.get() if scope in _open]


def _innermost_block() -> Scope | None:
    return next((scope for scope in reversed(_entered()) if scope is not _standing), None)


def _start(scope: Scope, settings: Settings) -> None:
    _patches.install(settings.covers_all, at_least=True)  # first, so that a failure changes nothing
    scope.settings, scope.suspends = settings, ()
    if scope in _open:
        _open.remove(scope)
    ENTERED.set((*_entered(), scope))
    _open.append(scope)
    _apply()


def _end(scope: Scope) -> None:
    _open.remove(scope)
    ENTERED.set(tuple(_entered()))
    _apply()


def enable(settings: Settings) -> None:
    with _lock:
        scope = _innermost_block() or _standing
        for other in _open:  # this call outranks an earlier `disable` in another thread's block
            other.suspends = tuple(paused for paused in other.suspends if paused is not scope)
        _start(scope, settings)


def disable() -> None:
    global _standing
    with _lock:
        if innermost := _innermost_block():
            innermost.settings, innermost.suspends = None, (*_entered(), _standing)
            _apply()
        elif _standing in _open:
            # Threads remember the scopes they entered. With a fresh one, a thread that called the
            # old `enable` is not taken for the caller of the next.
            ended, _standing = _standing, Scope(None)
            _end(ended)


@contextlib.contextmanager
def block(settings: Settings) -> Iterator[None]:
    scope = Scope(None)
    with _lock:
        _start(scope, settings)
    try:
        yield
    finally:
        with _lock:
            _end(scope)
