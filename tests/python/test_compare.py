"""The benchmark comparison passes equal builds, and fails a slower or a broken one."""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from comparison.verdict import Suite, Times, table

import samebits as sb

COMPARE = Path(__file__).parents[2] / "bench" / "compare.py"
LIMIT = 1.01

SLOW_SUM = """
import time as _time

def sum(*arguments, _sum=sum):
    _time.sleep(0.0002)
    return _sum(*arguments)
"""
# Only the CPU's suite sets the threads.
BROKEN_THREADS = """
def set_num_threads(count):
    raise RuntimeError("a planted failure")
"""


def suite_of(*rounds):
    """Each round lists the ratios of its cases."""
    times = [[Times(f"case {i}", 10, 10 * r) for i, r in enumerate(ratios)] for ratios in rounds]
    return Suite("suite", times)


@pytest.mark.parametrize(
    ("ratios", "passes"),
    [
        ([1, 1], True),
        ([1.009, 1.009], True),
        ([1.011, 1.011], False),
        ([2, 0.5], True),
        ([1.03, 1], False),
    ],
)
def test_the_geometric_mean_decides(ratios, passes):
    assert suite_of(ratios, ratios).passes(LIMIT) == passes


def test_one_disturbed_round_does_not_fail_a_suite():
    assert suite_of([1, 1], [1.5, 1.5], [1, 1]).passes(LIMIT)


def test_a_suite_is_in_doubt_only_if_its_rounds_disagree_near_the_limit():
    assert suite_of([0.99], [1.005], [1.02]).in_doubt(LIMIT)
    assert not suite_of([1.004], [1.005], [1.006]).in_doubt(LIMIT)
    assert not suite_of([1.19], [1.205], [1.22]).in_doubt(LIMIT)


def test_the_table_names_the_worst_case():
    lines = table([suite_of([1, 1.21], [1, 1.21])], LIMIT).splitlines()
    assert lines[-1] == "| suite | 2 | 2 | 1.1000 | 0.0000 | 1.210 (case 1) | SLOWER |"


def copy_of_package(folder, addition=""):
    package = shutil.copytree(Path(sb.__file__).parent, folder / "samebits")
    extension = package / Path(sb._core.__file__).name
    if not extension.exists():  # as in an editable install
        extension.symlink_to(sb._core.__file__)
    with (package / "__init__.py").open("a") as file:
        file.write(addition)
    return folder


def compare(*arguments):
    # The tolerance is wide because other tests run at the same time.
    command = [sys.executable, COMPARE, *arguments, "--host-rounds=1", "--tolerance=40"]
    return subprocess.run(command, capture_output=True, text=True)


def test_equal_builds_pass(tmp_path):
    run = compare(copy_of_package(tmp_path), "--suites", "host")
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.endswith("| ok |\n")


def test_a_slowdown_fails_and_outlives_a_broken_suite(tmp_path):
    before = copy_of_package(tmp_path / "before")
    after = copy_of_package(tmp_path / "after", SLOW_SUM + BROKEN_THREADS)
    run = compare(before, after, "--suites", "cpu", "host", "--csv", tmp_path / "cases.csv")
    assert run.returncode == 1
    assert "a planted failure" in run.stderr
    cpu, host = run.stdout.splitlines()[2:]
    assert "FAILED" in cpu and "SLOWER" in host
    with (tmp_path / "cases.csv").open() as file:
        ratios = {row["case"]: float(row["ratio"]) for row in csv.DictReader(file)}
    assert ratios["sum cpu"] > 5 * ratios["amax cpu"]


def test_a_folder_without_a_build_is_refused(tmp_path):
    run = compare(tmp_path)
    assert run.returncode == 2
    assert "holds no build" in run.stderr
