"""Times training steps under the override and without, eager and compiled, and their peak memory.

Each variant has a process of its own. They prepare side by side, and none is timed until all are
ready, since a busy host slows a step down. The libraries then take turns, a round at a time.
"""

import argparse
import fcntl
import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tables import Row, ratio_table, write_csv

MODELS = ["qwen3", "gpt2", "vit", "resnet18"]
MODES = ["eager", "compiled"]
LIBRARIES = ["torch", "samebits"]
ROUNDS, STEPS_PER_ROUND = 10, 3


def stages(model: str, mode: str, library: str, tiny: bool, lock: str) -> Iterator[Row | None]:
    """Pauses after it has prepared and after each round, and ends by yielding its figures."""
    # The parent process does without these, which take seconds to import.
    import torch
    from training import Training

    import samebits.torch
    from samebits._torch.private import compiler

    if library == "samebits":
        samebits.torch.enable()
    training = Training(model, "cpu" if tiny else "cuda", tiny)
    # The first steps take turns, since the GPU cannot hold all their batches.
    with open(lock) as turn:

        def compile_then_wait(graph: Any, inputs: Any) -> Any:
            compiled = compiler().compile_with_backward(graph, inputs)
            if not turn.closed:
                fcntl.flock(turn, fcntl.LOCK_EX)
            return compiled

        if mode == "eager":
            training.step(samples=2).item()  # loads the libraries and compiles most kernels
            fcntl.flock(turn, fcntl.LOCK_EX)
        else:
            training.loss = torch.compile(training.loss, backend=compile_then_wait)
        first_loss = training.step().item()
        torch.cuda.empty_cache()
        fcntl.flock(turn, fcntl.LOCK_UN)  # a forked child may hold the file open
    if not tiny:
        torch.cuda.reset_peak_memory_stats()
    yield None

    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        losses = [training.step() for _ in range(STEPS_PER_ROUND)]
        losses[-1].item()  # waits for the GPU
        seconds.append((time.perf_counter() - start) / STEPS_PER_ROUND)
        yield None

    peak = 0 if tiny else torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    yield {
        "model": model,
        "mode": mode,
        "library": library,
        "step_ms": round(min(seconds) * 1e3, 2),
        "median_ms": round(statistics.median(seconds) * 1e3, 2),
        "peak_mib": round(peak / 2**20),
        "first_loss": round(first_loss, 4),
        "fell_through": sum(samebits.torch.stats()["fell_through"].values()),
    }


_own_stages: Iterator[Any]  # in a variant's process


def _begin(*arguments: Any) -> None:
    global _own_stages
    _own_stages = stages(*arguments)


def _advance() -> Any:
    return next(_own_stages)


def measure(
    steps: Sequence[tuple[str, str]], libraries: Sequence[str], tiny: bool, lock: str
) -> list[Row]:
    """A step is a model and a mode."""
    context = multiprocessing.get_context("spawn")
    rivals = [
        [ProcessPoolExecutor(1, context, _begin, (*step, name, tiny, lock)) for name in libraries]
        for step in steps
    ]
    everyone = list(itertools.chain(*rivals))
    for prepared in [process.submit(_advance) for process in everyone]:
        prepared.result()
    rows = []
    for processes in rivals:
        for _, process in itertools.product(range(ROUNDS), processes):
            process.submit(_advance).result()
        rows += [process.submit(_advance).result() for process in processes]
    for process in everyone:
        process.shutdown(wait=False)
    return rows


def summarise(rows: list[Row]) -> str:
    found = {(row["model"], row["mode"], row["library"]): row for row in rows}
    speeds: dict[str, dict[str, float]] = {}
    lines = ["| Step | Time, torch / samebits | Peak memory, samebits / torch |", "|---|---|---|"]
    for mode, model in itertools.product(MODES, MODELS):
        stock, ours = (found.get((model, mode, library)) for library in LIBRARIES)
        if stock and ours:
            speed = stock["step_ms"] / ours["step_ms"]
            speeds.setdefault(f"torch / samebits, {mode}", {})[model] = speed
            memory = f"{ours['peak_mib'] / stock['peak_mib']:.2f}" if stock["peak_mib"] else ""
            lines.append(f"| {model}, {mode} | {speed:.2f} | {memory} |")
    return "\n".join([*lines, "", ratio_table(speeds)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--tiny", action="store_true", help="try it out: tiny models on the CPU")
    arguments = parser.parse_args()

    steps = list(itertools.product(arguments.models, arguments.modes))
    cores = len(os.sched_getaffinity(0))
    workers = max(1, cores // (len(arguments.models) * len(arguments.libraries)))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", str(workers))
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    rows: list[Row] = []
    # With all steps at once, a machine of few cores might run out of memory.
    with tempfile.NamedTemporaryFile() as lock:
        for first in range(0, len(steps), cores):
            together = steps[first : first + cores]
            rows += measure(together, arguments.libraries, arguments.tiny, lock.name)
    write_csv(arguments.csv, rows)
    print(summarise(rows))


if __name__ == "__main__":
    main()
