"""Times two builds of samebits in turns, and fails if a suite has become slower."""

import argparse
import contextlib
import itertools
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from comparison.client import Build, BuildFailed, ask_all
from comparison.verdict import Suite, Times, table
from tables import write_csv

GRAPH_SUITES = [
    "table",
    "awkward",
    "variants",
    "random",
    "transposed",
    "mixed",
    "reductions",
    "rowwise",
    "shards",
]
# Eager calls feel the host's noise, so the builds take this many turns at each case in a round.
EAGER_TURNS = {"planned": 4, "unplanned": 12, "host": 40}
GPU_SUITES = [*GRAPH_SUITES, *EAGER_TURNS]


def fill_kernel_cache(folder: Path | None, suites: list[str], cases: int, jobs: int) -> None:
    """Runs every case once, shared among processes, since a first call compiles its kernels."""

    def run_share(job: int) -> None:
        # Each job starts at another suite, so that few compile the same kernel at once.
        first = job * len(suites) // jobs
        # What fails here fails again, and is reported, when it is timed.
        with contextlib.closing(Build(folder)) as build, contextlib.suppress(BuildFailed):
            for suite in suites[first:] + suites[:first]:
                build.ask("open", suite, cases)
                for index in itertools.count():
                    if build.ask("advance") is None:
                        break
                    if index % jobs == job:
                        build.ask("time", False)

    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run_share, range(jobs)))


def time_suite(builds: list[Build], suite: Suite, cases: int) -> list[Times]:
    ask_all(builds, "open", suite.name, cases)
    times: list[Times] = []
    while (case := ask_all(builds, "advance")[0]) is not None:
        samples: list[list[float]] = [[], []]
        for turn in range(EAGER_TURNS.get(suite.name, 1)):
            # Who goes first changes with every turn, case and round.
            first = (turn + len(times) + len(suite.rounds)) % 2
            for side in (first, 1 - first):
                samples[side].append(builds[side].ask("time", suite.name in EAGER_TURNS))
        times.append(Times(case, statistics.median(samples[0]), statistics.median(samples[1])))
    return times


def run_round(folders: list[Path | None], suites: list[Suite], cases: int) -> None:
    """A round has processes of its own, since speed also depends on where their memory lies."""
    waiting = list(suites)
    while waiting:
        builds = [Build(folder) for folder in folders]
        try:
            while waiting:
                suite = waiting.pop(0)
                suite.rounds.append(time_suite(builds, suite, cases))
                print(f"  {suite.name} {suite.ratio():.4f}", file=sys.stderr)
        except BuildFailed as failure:
            # A CUDA error spoils its process, so the remaining suites get new ones.
            suite.failure = str(failure)
        finally:
            for build in builds:
                build.close()


def needs_a_round(suite: Suite, arguments: argparse.Namespace, limit: float) -> bool:
    least = arguments.host_rounds if suite.name == "host" else arguments.rounds
    if suite.failure or len(suite.rounds) >= 2 * least:
        return False
    return len(suite.rounds) < least or suite.in_doubt(limit)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("before", type=Path, help="a folder that holds the package; see scripts/build-revision.sh")
    add("after", type=Path, nargs="?", help="another; the default is the installed package")
    add(
        "--suites",
        nargs="+",
        choices=[*GPU_SUITES, "cpu"],
        default=GPU_SUITES,
        help="the default is all but cpu",
    )
    add("--cases", type=positive, default=200, help="of the random and the transposed suite")
    add("--rounds", type=positive, default=3, help="a suite in doubt gets up to twice as many")
    # The host's time differs by about 1% from one process to the next.
    add("--host-rounds", type=positive, default=6, help="the same for the host's suite")
    add("--tolerance", type=float, default=1, help="the percentage that a suite may lose")
    add(
        "--jobs",
        type=positive,
        default=min(6, os.cpu_count() or 1),
        help="processes that compile kernels first",
    )
    add("--csv", type=Path, help="where to write the single cases, after each round")
    arguments = parser.parse_args()
    for folder in filter(None, (arguments.before, arguments.after)):
        if not any(folder.glob("samebits/_core*.so")):
            parser.error(f"{folder} holds no build of samebits")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    folders = [arguments.before, arguments.after]
    suites = [Suite(name) for name in dict.fromkeys(arguments.suites)]
    limit = 1 + arguments.tolerance / 100
    start = time.monotonic()

    def announce(step: str) -> None:
        print(f"{time.monotonic() - start:.0f} s: {step}", file=sys.stderr)

    # The host's suite has few kernels, and the CPU's has none.
    if with_kernels := [suite.name for suite in suites if suite.name not in ("host", "cpu")]:
        for folder in folders:
            announce(f"compiling the kernels of {folder or 'the installed build'}")
            fill_kernel_cache(folder, with_kernels, arguments.cases, arguments.jobs)

    for number in itertools.count(1):
        due = [suite for suite in suites if needs_a_round(suite, arguments, limit)]
        if not due:
            break
        announce(f"round {number}")
        run_round(folders, due, arguments.cases)
        if arguments.csv and (rows := [row for suite in suites for row in suite.rows()]):
            write_csv(arguments.csv, rows)
    announce("done")
    print(table(suites, limit))
    return 0 if all(suite.passes(limit) for suite in suites) else 1


if __name__ == "__main__":
    sys.exit(main())
