"""Times the compilation of random kernels, and first calls with an empty and a filled cache."""

import argparse
import multiprocessing
import os
import random
import statistics
import tempfile
import time
from pathlib import Path

from tables import write_csv

import samebits as sb
from samebits import _compile, _core, _dtypes

KERNELS = _compile.kernels(_dtypes.CODES, with_masks=True)


def compile_kernel(index: int) -> float:
    architecture = _core.architecture_of(0)
    start = time.perf_counter()
    KERNELS[index].compile(architecture)
    return time.perf_counter() - start


def first_calls() -> dict[str, float]:
    """Each of these needs one new kernel. The first also finds the GPU and the compiler."""
    import torch

    x = torch.randn(64, 1024, device="cuda")
    torch.cuda.synchronize()
    seconds = {}
    for op in ("sum", "amax", "argmax", "var", "logsumexp", "softmax"):
        start = time.perf_counter()
        getattr(sb, op)(x, 1)
        seconds[op] = time.perf_counter() - start
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--sample", type=int, default=200, help="how many kernels to compile")
    arguments = parser.parse_args()
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMEBITS_CACHE_DIR"] = folder
        for cache in ("empty", "filled"):
            with processes.Pool(1) as pool:
                times = pool.apply(first_calls)
            print(cache, "cache:", ", ".join(f"{op} {t * 1e3:.1f} ms" for op, t in times.items()))

    chosen = random.Random(0).sample(range(len(KERNELS)), min(arguments.sample, len(KERNELS)))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMEBITS_CACHE_DIR"] = folder
        with processes.Pool(arguments.jobs) as pool:
            seconds = pool.map(compile_kernel, chosen, chunksize=1)
    timed = zip(chosen, seconds, strict=True)
    write_csv(
        arguments.csv, [{"kernel": KERNELS[i].name, "seconds": round(t, 3)} for i, t in timed]
    )
    print(
        f"{len(chosen)} of {len(KERNELS)} kernels: mean {statistics.mean(seconds):.2f} s,"
        f" median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"
    )


if __name__ == "__main__":
    main()
