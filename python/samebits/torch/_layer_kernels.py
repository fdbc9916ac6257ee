"""Kernels for the layers that the override serves whole, with a derivative of its own.

A call that they refuse goes on as in stock torch. Its reductions are then served by the handlers
below autograd, or counted there.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .._torch import private
from .._torch.tensors import has_own_dispatch
from ._dense import Handler
from ._state import SERVED, is_refusal

_PLAIN = (Tensor, torch.nn.Parameter)


def _are_ordinary(args: Any) -> bool:
    if private.is_inside_torch_func():
        return False
    # A user may differentiate or convert an exported graph, so it keeps torch's operators.
    if private.is_make_fx_recording() and not private.is_in_torch_compile():
        return False
    may_have_tangent = private.is_in_forward_mode()
    for arg in args:
        if isinstance(arg, Tensor):
            if type(arg) not in _PLAIN and has_own_dispatch(arg):
                return False
            if arg.layout is not torch.strided or arg.is_nested or not private.has_storage(arg):
                return False
            if may_have_tangent and forward_ad.unpack_dual(arg).tangent is not None:
                return False
    return True


def kernel_for(name: str, handler: Handler, stock: Handler, skipped: int = 0) -> Handler:
    """The first `skipped` arguments, such as the dispatch keys, are for `stock` alone."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if _are_ordinary(args):
            try:
                result = handler(*args[skipped:], **kwargs)
            except Exception as error:
                if not is_refusal(error):
                    raise
            else:
                # Under a tracer the call became an operator, which counts when it runs.
                if not private.count_dispatch_modes():
                    SERVED[name] += 1
                return result
        return stock(*args, **kwargs)

    return kernel
