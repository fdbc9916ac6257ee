"""Tensor reductions with the same bits on every layout, batch and device."""

from ._core import CudaError, built_with_cuda
from ._reductions import explain, mean, nanmean, nansum, prod, sum

__all__ = ["CudaError", "built_with_cuda", "explain", "mean", "nanmean", "nansum", "prod", "sum"]
