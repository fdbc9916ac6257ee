"""The example programs run, and show what they claim."""

import re
import subprocess
import sys
from pathlib import Path


def output_of(name, *arguments):
    script = Path(__file__).parents[2] / "examples" / name
    return subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_graph_training_repeats(device):
    output = output_of("train_graph.py", "--edges=20000", "--steps=3", f"--device={device}")
    assert "samebits: 0 of" in output
    assert device == "cpu" or "stock torch: 0 of" not in output


def test_a_decoder_does_not_depend_on_its_batch():
    assert re.findall(r"samebits, .*: (\d+) of 64", output_of("decoder_batches.py")) == ["0"] * 3


def test_a_mapped_file_reduces_in_chunks():
    assert "the whole call: True" in output_of("larger_than_memory.py")


def test_the_fingerprint_is_the_same_on_every_device(device):
    output = subprocess.run(
        [sys.executable, "-m", "samebits"], capture_output=True, text=True, check=True
    ).stdout
    assert output.count("as on every machine") >= (2 if device == "cuda" else 1)


def test_the_short_benchmark_runs():
    assert (
        subprocess.run(
            [sys.executable, "-m", "samebits", "bench"], capture_output=True, text=True, check=True
        ).stdout.count("samebits")
        == 8
    )
