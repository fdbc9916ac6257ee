"""`python -m samebits compile` fills the cache of GPU kernels. It needs no GPU."""

import argparse
import os
import re
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed

from . import _core
from ._dtypes import CODES

_DEFAULT_ARCHITECTURE = 90
_BAR_WIDTH = 40


def _architecture(text: str) -> int:
    match = re.fullmatch(r"(?:sm_)?(\d+)\.?(\d)", text)
    if match is None or int(match[1] + match[2]) < 75:
        raise argparse.ArgumentTypeError(f"{text!r} is not an architecture from sm_75 on")
    return int(match[1] + match[2])


def _count(text: str) -> int:
    if not text.isdigit() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a count from 1 on")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--arch",
        nargs="+",
        action="extend",
        type=_architecture,
        help=f"such as sm_80; by default this machine's GPU, or else sm_{_DEFAULT_ARCHITECTURE}",
    )
    parser.add_argument(
        "--dtype",
        nargs="+",
        action="extend",
        choices=CODES,
        metavar="DTYPE",
        help="of the inputs; by default all",
    )
    parser.add_argument("--where", action="store_true", help="also the kernels that take a mask")
    parser.add_argument(
        "--jobs",
        type=_count,
        default=len(os.sched_getaffinity(0)),
        help="by default one for each core",
    )


def kernels(
    dtypes: Iterable[str], with_masks: bool = False, architecture: int = _DEFAULT_ARCHITECTURE
) -> list[_core.Kernel]:
    """Each kernel once, since dtypes share many."""
    by_name = {
        kernel.name: kernel
        for dtype in dtypes
        for masked in {False, with_masks}
        for kernel in _core.kernels_for(CODES[dtype], masked, architecture)
    }
    return list(by_name.values())


def _local_architecture() -> int:
    try:
        return _core.architecture_of(0)
    except _core.CudaError:
        return _DEFAULT_ARCHITECTURE


def _show_progress(done: int, total: int) -> None:
    filled = done * _BAR_WIDTH // total
    # A log file gets a line for each step of the bar, and not for each kernel.
    if sys.stderr.isatty() or filled > (done - 1) * _BAR_WIDTH // total:
        end = "\r" if sys.stderr.isatty() and done < total else "\n"
        print(
            f"[{'#' * filled:{_BAR_WIDTH}}] {done} of {total}", end=end, file=sys.stderr, flush=True
        )


def run(arguments: argparse.Namespace) -> int:
    architectures = sorted(set(arguments.arch or [_local_architecture()]))
    dtypes = arguments.dtype or CODES
    wanted = [(k, arch) for arch in architectures for k in kernels(dtypes, arguments.where, arch)]
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        jobs = [pool.submit(kernel.compile, arch) for kernel, arch in wanted]
        _show_progress(0, len(jobs))
        for done, job in enumerate(as_completed(jobs), 1):
            job.result()
            _show_progress(done, len(jobs))
    except _core.CudaError as error:
        print(f"\n{error}", file=sys.stderr)
        return 1
    finally:
        pool.shutdown(cancel_futures=True)
    targets = ", ".join(f"sm_{arch}" for arch in architectures)
    names = {kernel.name for kernel, _ in wanted}
    print(f"The cache holds {len(names)} kernels for {targets}.")
    return 0
