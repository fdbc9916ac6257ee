"""Starts a process for one build, and sends it requests."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any


class BuildFailed(Exception):
    """The process has ended, and has printed why."""


def environment() -> dict[str, str]:
    path = [str(Path(__file__).resolve().parents[1]), os.environ.get("PYTHONPATH", "")]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        # Python's speed depends a little on its hash seed.
        "PYTHONHASHSEED": "0",
        # Without stored bytecode, every round would compile torch anew.
        "PYTHONDONTWRITEBYTECODE": "",
    }


class Build:
    """The build in `folder`, or the installed one. See server.py for the requests."""

    def __init__(self, folder: Path | None) -> None:
        self.name = str(folder or "the installed build")
        self.process = subprocess.Popen(
            [sys.executable, "-m", "comparison.server", str(folder.resolve()) if folder else ""],
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def send(self, *request: object) -> None:
        assert self.process.stdin
        # The end of the process shows when its answer is read.
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request), file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise BuildFailed(f"{self.name} ended with status {self.process.wait()}")

    def ask(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def ask_all(builds: list[Build], *request: object) -> list[Any]:
    """The builds work at the same time, so this is not for timing."""
    for build in builds:
        build.send(*request)
    return [build.receive() for build in builds]
