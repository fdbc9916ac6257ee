"""Tensor reductions with the same bits on every layout, batch and device."""

from pathlib import Path

from . import _core
from ._core import CudaError, built_with_cuda
from ._groups import ScatterPlan, check_indices, index_reduce, scatter_reduce, segment_reduce
from ._reductions import explain, mean, nanmean, nansum, prod, sum

__all__ = [
    "CudaError",
    "ScatterPlan",
    "built_with_cuda",
    "check_indices",
    "explain",
    "get_include",
    "index_reduce",
    "mean",
    "nanmean",
    "nansum",
    "prod",
    "scatter_reduce",
    "segment_reduce",
    "sum",
]


def get_include() -> str:
    """The folder to pass to nvcc as -I, for `#include <samebits/block.cuh>`."""
    return str(Path(_core.__file__).with_name("include"))
