"""Times GPU calls on cold inputs, from replays of a CUDA graph."""

import functools
import itertools
import math
import statistics
from collections.abc import Callable
from typing import TypeVar

import torch
from cases import Case

Call = Callable[[torch.Tensor], object]
Input = TypeVar("Input")

COLD_BYTES = 200e6
MAX_INPUTS = 400
# A graph holds enough calls to read this much, so that its own launch does not count.
GRAPH_BYTES = 4e9


@functools.lru_cache(maxsize=1)
def _random_values(dtype: str) -> torch.Tensor:
    return torch.randn(2**31, dtype=getattr(torch, dtype), device="cuda")


def release_inputs() -> None:
    _random_values.cache_clear()


def inputs_for(case: Case, max_inputs: int = MAX_INPUTS) -> list[torch.Tensor]:
    """One input for each call of a graph. They rotate over more memory than the cache holds."""
    values = _random_values(case.dtype)
    count = math.prod(case.shape)
    pitch = math.ceil(count / 256) * 256
    distinct = min(max_inputs, math.ceil(COLD_BYTES / case.bytes))
    inputs = [values[i * pitch :][:count].view(case.shape) for i in range(distinct)]
    return inputs * max(1, min(max_inputs, int(GRAPH_BYTES / case.bytes)) // distinct)


@functools.cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def microseconds(call: Callable[[Input], object], inputs: list[Input], replays: int = 5) -> float:
    """The median time of one call."""
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(_stream()):
        call(inputs[0])
        graph.capture_begin()
        try:
            for x in inputs:
                call(x)
        finally:
            graph.capture_end()
        marks = []
        for _ in range(replays + 1):
            graph.replay()
            marks.append(_stream().record_event(torch.cuda.Event(enable_timing=True)))
    torch.cuda.synchronize()
    times: list[float] = [a.elapsed_time(b) for a, b in itertools.pairwise(marks)]
    return statistics.median(times) * 1000 / len(inputs)
