"""Times training steps under the override and without, eager and compiled, and their peak memory.

Each variant has a process of its own. They prepare side by side, then take turns on the GPU.
"""

import argparse
import fcntl
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import IO, Any

from tables import Row, ratio_table, write_csv

MODELS = ["qwen3", "gpt2", "vit", "resnet18"]
MODES = ["eager", "compiled"]
LIBRARIES = ["torch", "samebits"]
ROUNDS, STEPS_PER_ROUND = 5, 3


def measure(model: str, mode: str, library: str, tiny: bool, lock: IO[str]) -> Row:
    """Whole batches run only under the exclusive lock, so the GPU holds one at a time."""
    # The parent process does without these, which take seconds to import.
    import torch
    from training import Training

    import samebits.torch
    from samebits._torch.private import compiler

    def compile_then_wait(graph: Any, inputs: Any) -> Any:
        compiled = compiler().compile_with_backward(graph, inputs)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return compiled

    def seconds_per_step() -> float:
        start = time.perf_counter()
        losses = [training.step() for _ in range(STEPS_PER_ROUND)]
        losses[-1].item()  # waits for the GPU
        return (time.perf_counter() - start) / STEPS_PER_ROUND

    if library == "samebits":
        samebits.torch.enable()
    if mode == "eager":
        fcntl.flock(lock, fcntl.LOCK_SH)
    training = Training(model, "cpu" if tiny else "cuda", tiny)
    if mode == "eager":
        training.step(samples=2).item()  # loads the libraries and compiles most kernels
        torch.cuda.empty_cache()
        fcntl.flock(lock, fcntl.LOCK_UN)
        fcntl.flock(lock, fcntl.LOCK_EX)
    else:
        training.loss = torch.compile(training.loss, backend=compile_then_wait)
    loss = training.step().item()
    if not tiny:
        torch.cuda.reset_peak_memory_stats()
    # The best round, since a process that compiles may use the GPU for a moment.
    seconds = min(seconds_per_step() for _ in range(ROUNDS))
    peak = 0 if tiny else torch.cuda.max_memory_allocated()
    torch.cuda.empty_cache()
    return {
        "step_ms": round(seconds * 1e3, 2),
        "peak_mib": round(peak / 2**20),
        "first_loss": round(loss, 4),
        "fell_through": sum(samebits.torch.stats()["fell_through"].values()),
    }


def measure_in_process(variant: tuple[str, ...], tiny: bool, lock: str, workers: int) -> Row:
    command = [sys.executable, __file__, lock, "--variant", *variant, *["--tiny"] * tiny]
    shares = {"TORCHINDUCTOR_COMPILE_THREADS": str(workers), "OMP_NUM_THREADS": "1"}
    run = subprocess.run(command, capture_output=True, text=True, env=shares | dict(os.environ))
    if run.returncode:
        raise ChildProcessError(f"{' '.join(variant)} failed:\n{run.stderr[-1500:]}")
    labels = dict(zip(("model", "mode", "library"), variant, strict=True))
    return {**labels, **json.loads(run.stdout.splitlines()[-1])}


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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=LIBRARIES)
    parser.add_argument("--tiny", action="store_true", help="try it out: tiny models on the CPU")
    # A variant's process gets the lock file in the place of `csv`.
    parser.add_argument("--variant", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.variant:
        model, mode, library = arguments.variant
        with arguments.csv.open("r+") as lock:
            print(json.dumps(measure(model, mode, library, arguments.tiny, lock)))
        return 0

    variants = list(itertools.product(arguments.models, arguments.modes, arguments.libraries))
    variants.sort(key=lambda variant: MODES.index(variant[1]))
    cores = len(os.sched_getaffinity(0))
    workers = max(1, cores // (len(arguments.models) * len(arguments.libraries)))
    rows: list[Row] = []
    # Without the limit, a machine of few cores might run out of memory.
    with tempfile.NamedTemporaryFile() as file, ThreadPoolExecutor(2 * cores) as pool:
        jobs = [
            pool.submit(measure_in_process, variant, arguments.tiny, file.name, workers)
            for variant in variants
        ]
        for job in as_completed(jobs):
            if error := job.exception():
                print(error, flush=True)
                continue
            rows.append(job.result())
            if len(rows) == 1:
                print(*rows[0], sep=",")
            print(*rows[-1].values(), sep=",", flush=True)
            write_csv(arguments.csv, rows)
    print(summarise(rows))
    return int(len(rows) < len(variants))


if __name__ == "__main__":
    sys.exit(main())
