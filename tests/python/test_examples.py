"""The example programs run, and show what they claim."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def output_of(name, *arguments):
    script = ROOT / "examples" / name
    return subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_graph_training_repeats(device):
    output = output_of("train_graph.py", "--edges=20000", "--steps=3", f"--device={device}")
    assert "samebits: 0 of" in output
    assert device == "cpu" or "stock torch: 0 of" not in output


def test_a_decoder_depends_on_its_batch_only_in_stock_torch(device):
    output = output_of("decoder_batches.py", f"--device={device}")
    assert re.findall(r"samebits, .*: (\d+) of 64", output) == ["0"] * 4
    differing = set(re.findall(r"stock torch, (.*): [1-9]\d* of 64", output))
    # On a CPU, whether the logsumexp differs as well depends on the number of threads.
    expected = {"cpu": {"entropy down columns"}, "cuda": {"RMSNorm", "logits less logsumexp"}}
    assert differing >= expected[device], output


def test_renumbered_particles_keep_their_trajectory():
    tree, exact = map(float, re.findall(r"by up to (.*)", output_of("particles.py")))
    assert tree > 0.01 and exact == 0


def test_a_mapped_file_reduces_in_chunks():
    assert "the whole call: True" in output_of("larger_than_memory.py")


@pytest.fixture(scope="module")
def block_sums(tmp_path_factory):
    if shutil.which("nvcc") is None:
        pytest.skip("no nvcc")
    program = tmp_path_factory.mktemp("examples") / "block_sums"
    command = ["nvcc", "-std=c++17", "-arch=sm_75", "-Iinclude", "examples/block_sums.cu"]
    compiled = subprocess.run([*command, "-o", program], cwd=ROOT, capture_output=True, text=True)
    return program, compiled


def test_the_block_sums_compile_without_a_warning(block_sums):
    _, compiled = block_sums
    assert (compiled.returncode, compiled.stderr) == (0, "")


@pytest.mark.gpu
def test_the_block_sums_follow_the_tree(block_sums):
    program, _ = block_sums
    assert subprocess.check_output([program], text=True).startswith("0 of 400 sums differ")


def test_the_fingerprint_is_the_same_on_every_device(device):
    output = subprocess.run(
        [sys.executable, "-m", "samebits"], capture_output=True, text=True, check=True
    ).stdout
    assert output.count("as on every machine") >= (4 if device == "cuda" else 2)
    assert "fingerprint on CPU: 1af415b937b5ebd2" in output


def test_the_short_benchmark_runs():
    assert (
        subprocess.run(
            [sys.executable, "-m", "samebits", "bench"], capture_output=True, text=True, check=True
        ).stdout.count("samebits")
        == 8
    )
