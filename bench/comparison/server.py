"""The process that holds one build. It answers each line of JSON on its input with another."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path


def import_samebits(folder: str) -> None:
    """Imports the build in `folder`, or the installed one if that is empty."""
    if folder:
        sys.path.insert(0, folder)
        # The finder of an editable install would win over the path.
        sys.meta_path[:] = [f for f in sys.meta_path if "samebits" not in type(f).__module__]
    import samebits._core

    if folder and not Path(str(samebits._core.__file__)).is_relative_to(folder):
        sys.exit(f"{folder} holds no build of samebits")


class Server:
    """Its methods are the requests."""

    cases: Iterator[tuple[str, Callable[[], float]]]
    timer: Callable[[], float]

    def open(self, suite: str, random_cases: int) -> None:
        from comparison.suites import timers

        self.cases = timers(suite, random_cases)

    def advance(self) -> str | None:
        """Prepares the next case and gives its name, or None after the last."""
        import torch

        case = next(self.cases, None)
        if case is None:
            return None
        name, self.timer = case
        if torch.cuda.is_initialized():
            # The other process can use only the memory that this one returns.
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        return name

    def time(self, one_core: bool) -> float:
        """Cores differ in speed, so both builds make their eager calls from the same one."""
        cores = os.sched_getaffinity(0)
        if one_core:
            os.sched_setaffinity(0, {max(cores)})
        microseconds = self.timer()
        os.sched_setaffinity(0, cores)
        return microseconds


def main() -> None:
    # Whatever a library prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    import_samebits(sys.argv[1])
    server = Server()
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        print(json.dumps(getattr(server, request)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
