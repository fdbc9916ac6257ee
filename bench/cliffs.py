"""Times sums of seeded random shapes, dtypes and layouts beside torch, to find the slow kinds."""

import argparse
import functools
import math
import random
import re
from pathlib import Path

import torch
from peers import DEFAULT_LIBRARY, Peers
from tables import Row, ratio_table, ratios, write_csv
from timing import microseconds

import samebits as sb

DTYPES = ["float32", "bfloat16"] * 3 + [
    "float16",
    "float64",
    "complex64",
    "complex128",
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
]
LAYOUTS = ["contiguous"] * 3 + ["transposed", "channels_last", "sliced", "broadcast"]
NOISE = 0.95


def random_memory() -> torch.Tensor:
    # Bytes of 0 and 1 are valid in every dtype, and a GPU's time does not depend on the values.
    return torch.randint(2, (2**31 + 2**28,), dtype=torch.uint8, device="cuda")


def case_seeds(seed: int, count: int) -> range:
    return range(seed * 10**6, seed * 10**6 + count)


def random_shape(rng: random.Random, elements: float) -> list[int]:
    weights = [rng.random() ** 2 + 0.02 for _ in range(rng.randint(1, 5))]
    shape = [max(2, round(elements ** (weight / sum(weights)))) for weight in weights]
    return [2 ** round(math.log2(n)) if rng.random() < 0.4 else n for n in shape]


def view_of(memory: torch.Tensor, shape: list[int], layout: str) -> torch.Tensor:
    x = memory[: math.prod(shape)].view(shape)
    if layout == "transposed" and x.ndim > 1:
        return x.mT
    if layout == "channels_last" and x.ndim > 2:
        return x.movedim(-1, 1)
    if layout == "sliced":
        return x[..., 1:] if shape[0] % 2 else x[..., ::2]
    return x[:1].expand(shape) if layout == "broadcast" else x


def random_case(seed: int, memory: torch.Tensor) -> tuple[str, list[torch.Tensor], tuple[int, ...]]:
    """A name, inputs and axes."""
    rng = random.Random(seed)
    name, layout = rng.choice(DTYPES), rng.choice(LAYOUTS)
    values = memory.view(getattr(torch, name))
    shape = random_shape(rng, 2 ** rng.uniform(10, 31) / values.itemsize)
    while math.prod(shape) * values.itemsize > 2**31:
        shape[shape.index(max(shape))] //= 2
    axes = tuple(sorted(rng.sample(range(len(shape)), rng.randint(1, len(shape)))))
    # Up to 16 inputs, so that those beyond a few megabytes are cold.
    pitch = math.ceil(math.prod(shape) / 256) * 256
    count = max(1, min(16, math.ceil(2e8 / (pitch * values.itemsize))))
    inputs = [view_of(values[i * pitch :], shape, layout) for i in range(count)]
    size = "x".join(map(str, inputs[0].shape))
    return f"{size} {name} {layout} axes {' '.join(map(str, axes))}", inputs, axes


def floor(inputs: list[torch.Tensor], written: int, memory: torch.Tensor, peers: Peers) -> float:
    """The time to read as many packed bytes as the distinct inputs and the outputs have."""
    x = inputs[0]
    distinct = math.prod(n for n, stride in zip(x.shape, x.stride(), strict=True) if stride != 0)
    moved = math.ceil((distinct * x.itemsize + written) / 256) * 256
    piece = min(moved, len(memory) // len(inputs) // 256 * 256)
    pieces = [memory[i * piece :][:piece] for i in range(len(inputs))]
    return peers.read_time(pieces) * moved / piece


def measure(seed: int, memory: torch.Tensor, peers: Peers) -> Row:
    torch.cuda.empty_cache()  # of the earlier cases' graphs
    name, inputs, axes = random_case(seed, memory)
    return {
        "case": name,
        "bytes": inputs[0].nbytes,
        "route": re.findall(r"route (\w+)", sb.explain("sum", inputs[0], axes))[0],
        "floor_us": round(floor(inputs, sb.sum(inputs[0], axes).nbytes, memory, peers), 2),
        "torch_us": round(microseconds(functools.partial(torch.sum, dim=axes), inputs, 3), 2),
        "samebits_us": round(microseconds(functools.partial(sb.sum, axis=axes), inputs, 3), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=500)
    parser.add_argument("--peers", type=Path, default=DEFAULT_LIBRARY)
    arguments = parser.parse_args()
    memory = random_memory()
    peers = Peers(arguments.peers)
    rows = [measure(seed, memory, peers) for seed in case_seeds(arguments.seed, arguments.cases)]
    write_csv(arguments.csv, rows)
    speeds = ratios(rows, "torch", "samebits")
    large = [row for row in rows if row["floor_us"] > 20]
    table = {"torch / sum": speeds, "floor / sum, from 20 us": ratios(large, "floor", "samebits")}
    print(f"{torch.cuda.get_device_name()}\n{ratio_table(table)}")
    for limit in (NOISE, 0.6):
        slower = sum(speed < limit for speed in speeds.values())
        print(f"{slower} of {len(speeds)} cases are under {limit}")


if __name__ == "__main__":
    main()
