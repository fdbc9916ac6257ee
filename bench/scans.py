"""Times the scans on the CPU beside the faster of torch and NumPy."""

import argparse
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from cpu import row
from tables import Row, ratio_table, ratios, write_csv

import samebits as sb

# One long line, square and tall matrices, a vocabulary, short lines, and one that fits the cache.
SHAPES = [(2**24,), (4096, 4096), (262144, 64), (32, 151936), (1048576, 3), (256, 500)]
UFUNCS: dict[str, np.ufunc] = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "logcumsumexp": np.logaddexp,
    "cummax": np.maximum,
}


def timed(name: str, x: torch.Tensor, axis: int) -> Row:
    peers: list[Callable[[], object]] = [functools.partial(getattr(torch, name), x, axis)]
    if x.dtype != torch.bfloat16:
        peers.append(functools.partial(UFUNCS[name].accumulate, x.numpy(), axis))
    case = f"{name} {'x'.join(map(str, x.shape))} axis {axis}"
    return row(case, functools.partial(getattr(sb, name), x, axis), peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    sb.set_num_threads(torch.get_num_threads())
    rows: list[Row] = []
    for shape in SHAPES:
        for name in UFUNCS:
            # Factors near 1 keep the products away from subnormals, which are slow everywhere.
            x = 1 + torch.randn(shape) / 1e4 if name == "cumprod" else torch.randn(shape)
            x = x.to(getattr(torch, arguments.dtype))
            rows += [timed(name, x, axis) for axis in range(len(shape))]
    write_csv(arguments.csv, rows)
    groups = {
        f"peer / {name}": ratios(
            [r for r in rows if r["case"].startswith(name)], "peer", "samebits"
        )
        for name in UFUNCS
    }
    print(sb.info(), ratio_table(groups), sep="\n")


if __name__ == "__main__":
    main()
