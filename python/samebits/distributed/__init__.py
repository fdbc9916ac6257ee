"""Reductions across the ranks of a torch.distributed group. docs/sharding.md is the manual."""

from ._all_reduce import all_reduce, ddp_hook
from ._linear import row_parallel_linear
from ._ranks import Group as Group
from ._sharded import log_softmax, reduce

__all__ = ["all_reduce", "ddp_hook", "log_softmax", "reduce", "row_parallel_linear"]
