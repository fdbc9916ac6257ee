"""Times the CPU back end beside torch and NumPy, at torch's count of threads."""

import argparse
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from tables import Row, ratio_table, ratios, write_csv

import samebits as sb

# From the L2 cache to 256 MiB, with odd and short rows.
SHAPES = [
    (256, 512),
    (1024, 1024),
    (8192, 8192),
    (3001, 4097),
    (65536, 100),
    (524288, 16),
    (2097152, 3),
]
OPS = ["sum", "amax", "argmax", "var", "logsumexp"]
# (sources, width, slots)
GROUPS = [(10556, 64, 2708), (1048576, 16, 65536), (262144, 256, 16384), (4194304, 1, 262144)]

# A case's name, our call and those of the peers.
Calls = tuple[str, Callable[[], object], list[Callable[[], object]]]


def microseconds(call: Callable[[], object], seconds: float = 0.15) -> float:
    """The best of at least two calls."""
    times: list[float] = []
    while len(times) < 2 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return round(min(times) * 1e6, 1)


def row(case: str, ours: Callable[[], object], peers: list[Callable[[], object]]) -> Row:
    return {
        "case": case,
        "peer_us": min(map(microseconds, peers)),
        "samebits_us": microseconds(ours),
    }


def dense_calls(shape: tuple[int, int], dtype: torch.dtype) -> Iterator[Calls]:
    x = torch.randn(shape).to(dtype)
    for op in OPS:
        for axis in (0, 1):
            peers: list[Callable[[], object]] = [functools.partial(getattr(torch, op), x, axis)]
            if hasattr(np, op) and dtype != torch.bfloat16:
                peers.append(functools.partial(getattr(np, op), x.numpy(), axis))
            case = f"{op} {shape[0]}x{shape[1]} axis {axis}"
            yield case, functools.partial(getattr(sb, op), x, axis), peers


def group_calls(sources: int, width: int, slots: int, dtype: torch.dtype) -> Calls:
    index = torch.randint(slots, (sources,))
    src, x = (
        torch.randn(sources, width).to(dtype).squeeze(1),
        torch.zeros(slots, width, dtype=dtype).squeeze(1),
    )
    expanded = index[:, None].expand_as(src) if width > 1 else index
    return (
        f"index_reduce {sources}x{width} into {slots}",
        lambda: sb.index_reduce(x, 0, index, src, "sum", out=x),
        [lambda: x.index_add_(0, index, src), lambda: x.scatter_add_(0, expanded, src)],
    )


def all_calls(dtype: torch.dtype) -> Iterator[Calls]:
    for shape in SHAPES:
        yield from dense_calls(shape, dtype)
    for case in GROUPS:
        yield group_calls(*case, dtype)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    dtype = getattr(torch, arguments.dtype)
    sb.set_num_threads(torch.get_num_threads())
    rows = [row(*calls) for calls in all_calls(dtype)]
    write_csv(arguments.csv, rows)
    groups = {
        f"peer / {op}": ratios(
            [row for row in rows if row["case"].startswith(op)], "peer", "samebits"
        )
        for op in [*OPS, "index_reduce"]
    }
    print(sb.info())
    print(ratio_table({"peer / all": ratios(rows, "peer", "samebits"), **groups}))

    large = torch.randn(8192, 8192)
    read = microseconds(lambda: sb.bitwise_or(large.view(torch.int64)))
    read = min(read, microseconds(large.sum), microseconds(large.view(torch.int64).sum))
    for axis in (None, 0, 1):
        ratio = microseconds(functools.partial(sb.sum, large, axis)) / read
        print(f"sum of 256 MiB over axis {axis}: {ratio:.2f} of a read of {read} us")
    tiny = np.ones(16, np.float32)
    for library in (np, sb):
        total = microseconds(lambda: [library.sum(tiny) for _ in range(1000)])  # noqa: B023
        print(f"{library.__name__}.sum of 16 elements: {total / 1000:.2f} us")


if __name__ == "__main__":
    main()
