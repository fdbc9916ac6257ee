"""Changes torch's dispatcher and Inductor together: both, or neither."""

import collections
import time
from typing import Any

import torch

from . import _inductor, _registry

# Removing a kernel frees it, though another thread may have entered it and be waiting for the GIL.
# So we hold on to removed kernels for far longer than such a wait can last.
_GRACE_SECONDS = 5
_retired: collections.deque[tuple[float, list[Any]]] = collections.deque()


def _retire_kernels() -> None:
    now = time.monotonic()
    while _retired and now - _retired[0][0] > _GRACE_SECONDS:
        _retired.popleft()
    kernels = (*_registry.kernels(), *_registry.kernels_with_keyset())
    _retired.append((now, [torch.library.get_kernel(op, key) for op, key, _ in kernels]))


def install() -> None:
    if _registry.is_installed():
        return
    with _inductor.between_compilations():
        _inductor.install()
        try:
            _registry.install()
        except BaseException:
            _inductor.remove()
            raise


def remove() -> None:
    if not _registry.is_installed():
        return
    with _inductor.between_compilations():
        _retire_kernels()
        _registry.remove()
        _inductor.remove()
