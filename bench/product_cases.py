"""The matrix products that are timed on a GPU."""

import functools
import math
import random
from collections.abc import Iterator
from typing import NamedTuple

import torch
from timing import COLD_BYTES, MAX_INPUTS
from torch import Tensor

# The (k, n) of linear layers, from a large model's to odd and tiny ones.
HALF_WEIGHTS = [
    (4096, 6144),
    (4096, 4096),
    (4096, 28672),
    (14336, 4096),
    (1024, 151936),
    (896, 896),
    (4864, 896),
    (2048, 128),
    (1000, 1000),
    (4099, 1001),
]
FLOAT_WEIGHTS = [(4096, 4096), (768, 3072), (3072, 768), (128, 64)]
ROWS = [1, 8, 64, 512, 4096]
# A graph holds about this many multiply-adds, unless it needs more calls to stay cold.
GRAPH_PRODUCTS = 4e11


@functools.cache
def _random_values(dtype: str) -> Tensor:
    return torch.randn(
        2**30 if "16" in dtype else 2**28, dtype=getattr(torch, dtype), device="cuda"
    )


class Product(NamedTuple):
    """In `layout`, N is a row-major operand and T a column-major one. A layer's forward is NT."""

    suite: str
    dtype: str
    m: int
    k: int
    n: int
    layout: str
    batch: int = 1

    @property
    def name(self) -> str:
        batch = f"{self.batch} of " if self.batch > 1 else ""
        return f"{batch}{self.m}x{self.k}x{self.n} {self.layout}"

    def operands(self, most: int = MAX_INPUTS) -> list[tuple[Tensor, Tensor]]:
        """A pair for each call of a graph. They rotate over more memory than the cache holds."""
        values, start = _random_values(self.dtype), 0

        def take(rows: int, columns: int, layout: str) -> Tensor:
            nonlocal start
            count = self.batch * rows * columns
            flat = values[start : start + count]
            start += math.ceil(count / 256) * 256
            if layout == "N":
                return flat.view(self.batch, rows, columns).squeeze(0)
            return flat.view(self.batch, columns, rows).squeeze(0).mT

        size = self.batch * self.k * (self.m + self.n) * values.itemsize
        pairs = [
            (take(self.m, self.k, self.layout[0]), take(self.k, self.n, self.layout[1]))
            for _ in range(min(most, math.ceil(COLD_BYTES / size)))
        ]
        calls = min(most, GRAPH_PRODUCTS / (self.batch * max(self.m, 256) * self.k * self.n))
        return pairs * max(1, int(calls) // len(pairs))


def layers(dtype: str) -> Iterator[Product]:
    for k, n in HALF_WEIGHTS if "16" in dtype else FLOAT_WEIGHTS:
        for m in ROWS:
            yield Product("forward", dtype, m, k, n, "NT")
        for m in ROWS[-2:]:
            yield Product("backward", dtype, m, n, k, "NN")
            yield Product("backward", dtype, n, m, k, "TN")


def at_random(dtype: str, seed: int, count: int, multiple: int) -> Iterator[Product]:
    """Extents are uniform in their logarithm. Those along which lines run are such multiples."""
    draw = random.Random(seed)
    for _ in range(count):
        layout = draw.choice(["NT", "NT", "NT", "NN", "NN", "TN", "TN", "TT"])
        m, k, n = (2 ** draw.uniform(low, 13.5 if "16" in dtype else 12.5) for low in (0, 6, 6))
        units = (1 if layout[0] == "N" else multiple, multiple, multiple)
        m, k, n = (math.ceil(x / unit) * unit for x, unit in zip((m, k, n), units, strict=True))
        yield Product("random, aligned" if multiple > 1 else "random, any", dtype, m, k, n, layout)


def batches(dtype: str) -> Iterator[Product]:
    """The two products of attention, and those of experts."""
    for batch, queries, keys, head in [
        (96, 512, 512, 64),
        (32, 2048, 2048, 128),
        (256, 1, 1024, 128),
    ]:
        yield Product("batches", dtype, queries, head, keys, "NT", batch)
        yield Product("batches", dtype, queries, keys, head, "NN", batch)
    yield Product("batches", dtype, 128, 2048, 768, "NT", 64)
    yield Product("batches", dtype, 16, 16, 16, "NN", 16384)
