"""The read floor and CUB, from peers.cu."""

import ctypes
import functools
from pathlib import Path
from typing import Any

import torch
from cases import Case
from timing import microseconds

DEFAULT_LIBRARY = Path("build/bench/libsamebits_peers.so")


class Peers:
    """The kernels of peers.cu."""

    def __init__(self, library: Path) -> None:
        self.library = ctypes.CDLL(str(library.resolve()))
        self.scratch = torch.empty(2**24, dtype=torch.uint8, device="cuda")
        self.total = torch.empty((), device="cuda")
        self.floors: dict[int, float] = {}

    def _call(self, name: str, *arguments: Any) -> None:
        # Tensors and sizes both travel as 64-bit words.
        words = [a.data_ptr() if isinstance(a, torch.Tensor) else a for a in arguments]
        words.append(torch.cuda.current_stream().cuda_stream)
        if status := getattr(self.library, name)(*map(ctypes.c_int64, words)):
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    def read(self, x: torch.Tensor, loads: int, max_blocks: int) -> None:
        self._call("read_bytes", x, x.nbytes, loads, max_blocks, self.total)

    def cub_sum(self, x: torch.Tensor) -> None:
        half = x.dtype == torch.bfloat16
        self._call("cub_sum", x, x.numel(), half, self.total, self.scratch, self.scratch.numel())

    def read_time(self, inputs: list[torch.Tensor]) -> float:
        resident = 8 * torch.cuda.get_device_properties().multi_processor_count
        kernels = [(1, 2**30), (4, 2**30), (8, 2**30), (4, resident)]
        return min(
            microseconds(functools.partial(self.read, loads=loads, max_blocks=blocks), inputs)
            for loads, blocks in kernels
        )

    def floor(self, case: Case, inputs: list[torch.Tensor]) -> float:
        if case.bytes not in self.floors:
            self.floors[case.bytes] = self.read_time(inputs)
        written = 1 / case.length
        return self.floors[case.bytes] * (1 + written if written > 0.01 else 1)
