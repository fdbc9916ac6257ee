"""Times the compilation of every kernel, and first calls with an empty and with a filled cache."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

from tables import write_csv

import samebits as sb
from samebits import _compile, _core, _dtypes

KERNELS = _compile.kernels(_dtypes.CODES, with_masks=True)


def compile_kernel(job: tuple[int, int]) -> float:
    index, architecture = job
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
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--cache", help="an empty folder, to keep the kernels")
    arguments = parser.parse_args()
    processes = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMEBITS_CACHE_DIR"] = folder
        for cache in ("empty", "filled"):
            with processes.Pool(1) as pool:
                times = pool.apply(first_calls)
            print(cache, "cache:", ", ".join(f"{op} {t * 1e3:.1f} ms" for op, t in times.items()))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAMEBITS_CACHE_DIR"] = arguments.cache or folder
        architecture = _core.architecture_of(0)
        with processes.Pool(arguments.jobs) as pool:
            seconds = pool.map(compile_kernel, [(i, architecture) for i in range(len(KERNELS))], 4)
    rows = [
        {"kernel": k.name, "seconds": round(t, 3)} for k, t in zip(KERNELS, seconds, strict=True)
    ]
    write_csv(arguments.csv, rows)
    for masked in (False, True):
        own = [t for k, t in zip(KERNELS, seconds, strict=True) if ("Masked" in k.name) == masked]
        print(
            f"{len(own)} kernels {'with' if masked else 'without'} a mask: {sum(own):.0f} s in all,"
            f" median {statistics.median(own):.2f} s, worst {max(own):.2f} s"
        )


if __name__ == "__main__":
    main()
