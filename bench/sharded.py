"""Times partial and merge on a GPU. Under torchrun it times all_reduce beside gloo's instead."""

import functools
import itertools
import os
import random
import statistics
import time
from typing import Any

import torch
import torch.distributed as dist
from timing import Call, microseconds

import samebits as sb
import samebits.distributed

# 1 GiB of float32, and the axis that is cut.
CASES = [
    ((2**28,), 0),
    ((256, 2**20), 1),
    ((8192, 32768), 1),
    ((2**18, 1024), 0),
    ((8192, 32768), 0),
]
OPS = ("sum", "var")


def sharded(op: str, axis: int, cuts: list[int], x: torch.Tensor) -> Any:
    spans = itertools.pairwise([0, *cuts, x.shape[axis]])
    return sb.merge([sb.partial(op, x.narrow(axis, a, b - a), axis, a) for a, b in spans]).result()


def in_eight_shards(op: str, shape: tuple[int, ...], axis: int) -> Call:
    cuts = sorted(random.Random(0).sample(range(shape[axis]), 7))
    return functools.partial(sharded, op, axis, cuts)


def inputs_of(shape: tuple[int, ...]) -> list[torch.Tensor]:
    return [torch.randn(shape, device="cuda")] * 4


def time_parts() -> None:
    print(f"{torch.cuda.get_device_name()}\n| Shape | Axis | sum | var |\n|---|---|---|---|")
    for shape, axis in CASES:
        inputs = inputs_of(shape)
        ratios = [
            microseconds(in_eight_shards(op, shape, axis), inputs)
            / microseconds(functools.partial(getattr(sb, op), axis=axis), inputs)
            for op in OPS
        ]
        print(f"| {' x '.join(map(str, shape))} | {axis} | {ratios[0]:.2f} | {ratios[1]:.2f} |")


def time_all_reduce() -> None:
    dist.init_process_group("gloo")
    tensor = torch.randn(2**24)
    times: dict[Any, list[float]] = {dist.all_reduce: [], samebits.distributed.all_reduce: []}
    for _, (call, seconds) in itertools.product(range(9), times.items()):
        dist.barrier()
        start = time.perf_counter()
        call(tensor)
        dist.barrier()
        seconds.append(time.perf_counter() - start)
    stock, ours = (statistics.median(seconds) * 1000 for seconds in times.values())
    if dist.get_rank() == 0:
        print(f"{dist.get_world_size()} ranks, 64 MiB: gloo {stock:.0f} ms, samebits {ours:.0f} ms")
    dist.destroy_process_group()


if __name__ == "__main__":
    time_all_reduce() if "RANK" in os.environ else time_parts()
