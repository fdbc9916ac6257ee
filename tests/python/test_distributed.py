"""Real processes on loopback, started by torchrun or forked."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


def passing_ranks(ranks, *arguments, backend="gloo", forked=False):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        f"--nproc-per-node={ranks}",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    if forked:
        launch = [Path(__file__).with_name("fork_ranks.py"), str(ranks), str(port)]
    run = subprocess.run(
        [sys.executable, *launch, Path(__file__).with_name("distributed_ranks.py"), *arguments],
        env={
            "OMP_NUM_THREADS": "1",
            **os.environ,
            "GLOO_SOCKET_IFNAME": "lo",
            "NCCL_SOCKET_IFNAME": "lo",
            "BACKEND": backend,
        },
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert run.returncode == 0, run.stderr[-6000:]
    return run.stdout.count("passed;")


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 7])
def test_gloo(ranks):
    assert passing_ranks(ranks, "cpu", forked=ranks != 2) == ranks


def test_a_row_parallel_linear_on_eight_ranks():
    assert passing_ranks(8, "cpu", "linear", forked=True) == 8


@pytest.mark.gpu
@pytest.mark.parametrize(("backend", "ranks"), [("gloo", 3), ("nccl", 1)])
def test_cuda_tensors_on_one_gpu(backend, ranks):
    assert passing_ranks(ranks, "cuda", backend=backend) == ranks


def test_a_dead_rank_ends_in_an_error():
    assert passing_ranks(2, "cpu", "dies") == 1
