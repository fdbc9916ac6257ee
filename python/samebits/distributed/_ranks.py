"""What the ranks of a group tell each other before they compute."""

import contextlib
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

Group = dist.ProcessGroup | None
# The GPU that last held this rank's shard in each group.
_SHARD_GPUS: weakref.WeakKeyDictionary[dist.ProcessGroup, torch.device] = (
    weakref.WeakKeyDictionary()
)


def is_outside(group: Group, call: str) -> bool:
    """Whether this rank is no member of the group. If so it warns, as torch's collectives do."""
    if dist.get_rank(group) >= 0:
        return False
    who = f"global rank {dist.get_rank()} which does not belong to the given group"
    warnings.warn(f"Running {call} on {who}.", stacklevel=3)
    return True


def _on_own_gpu(shard: object, group: Group) -> contextlib.AbstractContextManager[Any]:
    """NCCL sends objects from the current GPU, which need not be the one that this rank uses.

    A rank whose shard is on no GPU must still reach the others, so that all of them can raise.
    """
    group = group or dist.group.WORLD
    assert group is not None  # the caller has asked for its rank, which needs a default group
    if isinstance(shard, Tensor) and shard.is_cuda:
        _SHARD_GPUS[group] = shard.device
    gpu = _SHARD_GPUS.get(group, group.bound_device_id)
    return torch.cuda.device(gpu) if gpu and gpu.type == "cuda" else contextlib.nullcontext()


def gathered(own: Tensor, group: Group) -> Tensor:
    """One row for each rank's vector. All have the same length."""
    rows = own.new_empty(dist.get_world_size(group), len(own))
    dist.all_gather_into_tensor(rows.view(-1), own, group)
    return rows


def agreed_lengths(
    describe: Callable[[], tuple[dict[str, Any], int]], shard: object, group: Group
) -> list[int]:
    """The length of each rank's shard. If a rank's call is bad or unlike the others, all raise.

    `describe` checks this rank's call. It returns what all must share, and the shard's length.
    """
    own: Any
    try:
        own = describe()
    except Exception as error:  # raised below, once the other ranks know of it
        own = error
    reports: list[Any] = [None] * dist.get_world_size(group)
    with _on_own_gpu(shard, group):
        dist.all_gather_object(reports, own, group)
    for rank, report in enumerate(reports):
        if isinstance(report, Exception):
            raise type(report)(f"on rank {rank}: {report}")
        for name, value in report[0].items():
            if value != (first := reports[0][0].get(name)):
                raise ValueError(
                    f"the ranks disagree on the {name}: rank 0 has {first} and rank {rank} has "
                    f"{value}"
                )
    return [length for _, length in reports]
