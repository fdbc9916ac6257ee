"""Tensor reductions with the same bits on every layout, batch and device."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from . import _core
from ._attention import attention
from ._bags import embedding_bag
from ._core import CudaError, DTypeError, built_with_cuda, get_num_threads, set_num_threads
from ._explain import explain
from ._group_softmax import index_softmax, segment_softmax
from ._groups import ScatterPlan, check_indices, index_reduce, scatter_reduce, segment_reduce
from ._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
    token_log_prob,
)
from ._matmul import matmul, use_native_tensor_cores
from ._nan_reductions import (
    nanargmax,
    nanargmin,
    nanmax,
    nanmean,
    nanmin,
    nanprod,
    nanstd,
    nansum,
    nanvar,
)
from ._norms import batch_norm, group_norm, instance_norm, layer_norm
from ._orders import Order
from ._partial import Partial, merge, partial
from ._reductions import (
    all,
    amax,
    amin,
    aminmax,
    any,
    argmax,
    argmin,
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    count_nonzero,
    logsumexp,
    max_with_index,
    mean,
    min_with_index,
    prod,
    std,
    std_mean,
    sum,
    var,
    var_mean,
    vector_norm,
)
from ._reductions import max as max
from ._reductions import min as min
from ._row_wise import log_softmax, rms_norm, softmax
from ._scans import cummax, cummin, cumprod, cumsum, logcumsumexp
from ._vecdot import vecdot
from ._weighted import average, bincount

__version__: str = _core.VERSION

# Without max and min, which `from samebits import *` must not take from Python.
__all__ = [
    "CudaError",
    "DTypeError",
    "Order",
    "Partial",
    "ScatterPlan",
    "all",
    "amax",
    "amin",
    "aminmax",
    "any",
    "argmax",
    "argmin",
    "attention",
    "average",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "bincount",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "built_with_cuda",
    "check_indices",
    "count_nonzero",
    "cross_entropy",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "embedding_bag",
    "explain",
    "get_include",
    "get_num_threads",
    "group_norm",
    "huber_loss",
    "index_reduce",
    "index_softmax",
    "info",
    "instance_norm",
    "l1_loss",
    "layer_norm",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "matmul",
    "max_with_index",
    "mean",
    "merge",
    "min_with_index",
    "mse_loss",
    "nanargmax",
    "nanargmin",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "nll_loss",
    "partial",
    "prod",
    "rms_norm",
    "scatter_reduce",
    "segment_reduce",
    "segment_softmax",
    "set_num_threads",
    "smooth_l1_loss",
    "softmax",
    "std",
    "std_mean",
    "sum",
    "token_log_prob",
    "use_native_tensor_cores",
    "var",
    "var_mean",
    "vecdot",
    "vector_norm",
]

# The wheel of NVRTC, which torch and JAX depend on, is looked for at the first GPU call.
for _folder in (*sys.path, sys.prefix):
    # An empty entry is the working folder, whose files are no part of the installation.
    if _folder:
        _core.add_compiler_folder(os.fsencode(_folder))


def __getattr__(name: str) -> Any:
    if name in ("torch", "distributed"):  # which import torch
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def info() -> dict[str, Any]:
    """The back ends of this build. A CPU that is "portable" runs without Highway's targets."""
    return {
        "version": _core.VERSION,
        "cuda": built_with_cuda(),
        "cpu": _core.instruction_set(),
        "instruction_sets": _core.instruction_sets(),
        "threads": get_num_threads(),
    }


def get_include() -> str:
    """The folder to pass to nvcc as -I, for `#include <samebits/block.cuh>`."""
    return str(Path(_core.__file__).with_name("include"))
