"""Changes torch's dispatcher and Inductor together: both, or neither."""

import contextlib
import ctypes
from collections.abc import Iterator

import torch

from . import _cover_all, _inductor, _registry
from ._kernels import Registration

# What undoes the patches of the reductions, and those that `cover="all"` adds on top of them.
_layers: list[contextlib.ExitStack] = []
# Never freed. Else Python would undo the patches at its exit, after it has emptied torch's modules.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_layers))


@contextlib.contextmanager
def _without_fused_transformers() -> Iterator[None]:
    """Torch's modules then call `linear` and `scaled_dot_product_attention`."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def _add_layer() -> None:
    with contextlib.ExitStack() as patches:
        if not _layers:
            patches.enter_context(_inductor.keeping_reductions())
            patches.callback(
                Registration(_registry.kernels(), _registry.kernels_with_keyset()).close
            )
        else:
            patches.enter_context(_inductor.keeping_products(_cover_all.PRODUCTS))
            patches.enter_context(_without_fused_transformers())
            patches.callback(Registration(_cover_all.kernels()).close)
        _layers.append(patches.pop_all())


def _set_layers(count: int) -> None:
    before = len(_layers)
    if count == before:
        return
    with _inductor.between_compilations():
        try:
            while len(_layers) < count:
                _add_layer()
        finally:
            while len(_layers) > (count if len(_layers) >= count else before):
                _layers.pop().close()


def install(covers_all: bool, at_least: bool = False) -> None:
    _set_layers(max(1 + covers_all, len(_layers) if at_least else 0))


def remove() -> None:
    _set_layers(0)


def is_installed() -> bool:
    return bool(_layers)
