"""The cases of attention's benchmarks."""

import math
import random
from typing import NamedTuple

import torch
from torch import Tensor

Operands = tuple[Tensor, Tensor, Tensor]


class Case(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    size: int
    causal: bool = False

    @property
    def name(self) -> str:
        heads = f"{self.heads}/{self.key_heads}"
        lengths = f"{self.queries}x{self.keys}"
        return f"{self.batch}x{heads}x{lengths}x{self.size}" + " causal" * self.causal

    def operands(self, dtype: torch.dtype, device: str) -> Operands:
        query, key, value = (
            torch.randn(self.batch, heads, length, self.size, dtype=dtype, device=device)
            for heads, length in [(self.heads, self.queries), *2 * [(self.key_heads, self.keys)]]
        )
        return query, key, value

    def cold_operands(self) -> list[Operands]:
        """For a few calls in bfloat16, which rotate over more memory than the cache holds."""
        rows = self.heads * self.queries + 2 * self.key_heads * self.keys
        count = min(math.ceil(100e6 / (self.batch * rows * self.size)), 50)
        return [self.operands(torch.bfloat16, "cuda") for _ in range(count)] * math.ceil(3 / count)


PREFILL = [
    Case(1, 32, 8, 8192, 8192, 128, True),
    Case(8, 32, 8, 2048, 2048, 128, True),
    Case(32, 16, 8, 512, 512, 128, True),
    Case(16, 12, 12, 1024, 1024, 64, True),
    Case(64, 12, 12, 197, 197, 64),
    Case(2, 8, 4, 4096, 4096, 256, True),
    Case(1, 32, 8, 1000, 1000, 96, True),
]
DECODING = [
    Case(1, 32, 8, 1, 1024, 128),
    Case(1, 32, 8, 1, 32768, 128),
    Case(8, 32, 8, 1, 8192, 128),
    Case(64, 32, 8, 1, 2048, 128),
    Case(256, 12, 12, 1, 777, 64),
]


def at_random(seed: int, count: int, decodes: bool) -> list[Case]:
    chance, cases = random.Random(seed), []
    for _ in range(count):
        key_heads, group = chance.choice([2, 4, 8, 16]), chance.choice([1, 2, 4, 7])
        keys = round(2 ** chance.uniform(8, 14 if decodes else 12.5))
        tokens = 2 ** chance.uniform(14, 18) if decodes else 2 ** chance.uniform(11, 14)
        size, causal = chance.choice([64, 80, 128]), not decodes and chance.random() < 0.7
        queries = 1 if decodes else keys
        batch = math.ceil(tokens / keys)
        cases.append(Case(batch, key_heads * group, key_heads, queries, keys, size, causal))
    return cases
