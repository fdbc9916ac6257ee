"""Times whole sums of batches of transposed matrices, whose order runs across the memory."""

import argparse
import math
import random
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from tables import Row, ratio_table, ratios, write_csv
from timing import microseconds

import samebits as sb

DTYPES = ["bfloat16"] * 5 + ["float32"] * 2 + ["float64", "complex128"]
BYTES = 120e6


def random_inputs(rng: random.Random, memory: torch.Tensor) -> list[torch.Tensor]:
    """Two inputs, which together overflow the cache. Half of the matrices are narrow."""
    values = memory.view(getattr(torch, rng.choice(DTYPES)))
    rows = round(2 ** rng.uniform(1, 13))
    columns = round(2 ** rng.uniform(1, rng.choice([5, 13])))
    if rng.random() < 0.2:
        rows = math.ceil(rows / 8) * 8
    while rows * columns * values.itemsize > 100e6:
        columns //= 2
    shape = (int(BYTES / (rows * columns * values.itemsize)), rows, columns)
    return [half[: math.prod(shape)].view(shape).mT for half in values.chunk(2)]


def random_cases(seed: int, count: int) -> Iterator[list[torch.Tensor]]:
    memory = torch.randint(2, (2**28,), dtype=torch.uint8, device="cuda")
    rng = random.Random(seed)
    return (random_inputs(rng, memory) for _ in range(count))


def measure(inputs: list[torch.Tensor]) -> Row:
    torch.cuda.empty_cache()  # of the earlier cases' graphs
    x = inputs[0]
    return {
        "case": "x".join(map(str, x.shape)),
        "dtype": str(x.dtype).removeprefix("torch."),
        "route": re.findall(r"route (\w+)", sb.explain("sum", x))[0],
        "torch_us": round(microseconds(torch.sum, inputs, 3), 2),
        "samebits_us": round(microseconds(sb.sum, inputs, 3), 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=500)
    arguments = parser.parse_args()
    rows = [measure(inputs) for inputs in random_cases(arguments.seed, arguments.cases)]
    write_csv(arguments.csv, rows)
    groups = {
        f"torch / sum, {dtype}": ratios(
            (row for row in rows if row["dtype"] == dtype), "torch", "samebits"
        )
        for dtype in sorted({row["dtype"] for row in rows})
    }
    print(f"{torch.cuda.get_device_name()}\n{ratio_table(groups)}")


if __name__ == "__main__":
    main()
