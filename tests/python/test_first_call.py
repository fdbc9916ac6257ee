"""The first GPU call of a process, which compiles its kernels or reads them from the cache."""

import json

import pytest
from test_kernel_cache import python

pytestmark = pytest.mark.gpu

START = """
import json, time, torch, samebits as sb
torch.manual_seed(0)
host = torch.randn(40_000, 24)
index = torch.randint(100, (40_000,))
x = host.cuda()
def same(a, b):
    return torch.equal(a.cpu().view(torch.uint8), b.view(torch.uint8))
"""


def run(program, **variables):
    result = python("-c", START + program, **variables)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("cache", ["empty", "filled"])
def test_inside_a_graph_capture(cache, tmp_path):
    program = """
def step(x, index):
    return sb.sum(x, 0), sb.softmax(x, 1), sb.index_reduce(x[:100], 0, index, x, "sum", check=False)
graph, on_gpu = torch.cuda.CUDAGraph(), index.cuda()
with torch.cuda.graph(graph):
    results = step(x, on_gpu)
x.mul_(3)
graph.replay()
assert all(map(same, results, step(host * 3, index)))
"""
    for _ in range(1 + (cache == "filled")):
        run(program, SAMEBITS_CACHE_DIR=tmp_path)
    assert len(list(tmp_path.iterdir())) >= 4


def test_from_many_threads(tmp_path):
    program = """
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
calls = [(op, axis) for op in (sb.sum, sb.amax, sb.var) for axis in (0, 1)] * 4
barrier = Barrier(len(calls))
def check(op, axis):
    barrier.wait()
    return same(op(x, axis), op(host, axis))
assert all(ThreadPoolExecutor(len(calls)).map(check, *zip(*calls)))
"""
    run(program, SAMEBITS_CACHE_DIR=tmp_path)
    assert {file.suffix for file in tmp_path.iterdir()} == {".kernel"}


@pytest.mark.parametrize("home", ["/proc/self", None])
def test_without_a_home_that_can_be_written(home):
    program = "assert same(sb.sum(x, 0), sb.sum(host, 0))"
    run(program, HOME=home, XDG_CACHE_HOME=None, SAMEBITS_CACHE_DIR=None)


def test_without_nvrtc_the_output_stays_untouched(tmp_path):
    program = """
out = torch.ones(24, device="cuda")
try:
    sb.sum(x, 0, out=out)
except sb.CudaError as error:
    print(error)
assert same(out, torch.ones(24))
"""
    assert "pip install" in run(program, SAMEBITS_NVRTC=tmp_path / "absent")


def test_the_command_lists_every_kernel_that_calls_need(tmp_path):
    program = """
import os, pathlib
from samebits import _compile
from samebits.__main__ import FINGERPRINT, fingerprint
assert fingerprint(lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy()) == FINGERPRINT
heads = x.half().view(1, 4, -1, 64)
sb.matmul(heads[0, 0, :3744], heads[0, 1, :256].T), sb.attention(heads, heads, heads, causal=True)
sb.cumsum(x, 0), sb.cumsum(x.view(-1)), sb.sum(x, 0, order="exact")
listed = {kernel.name.encode() for kernel in _compile.kernels(["float16", "float32", "float64"])}
for file in pathlib.Path(os.environ["SAMEBITS_CACHE_DIR"]).iterdir():
    name = file.read_bytes().split(b"\\nsources ")[0].splitlines()[-1]
    if name not in listed:
        print(name)
"""
    assert run(program, SAMEBITS_CACHE_DIR=tmp_path) == ""


def test_the_time_of_a_first_call(tmp_path):
    program = """
sb.sum(x[:64], 1).cpu()  # this one also finds the GPU and loads the compiler
seconds = []
for op in (sb.amax, sb.var, sb.logsumexp, sb.softmax, sb.argmax):
    start = time.perf_counter()
    op(x[:64], 1)
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""
    compiled, cached = (json.loads(run(program, SAMEBITS_CACHE_DIR=tmp_path)) for _ in range(2))
    assert max(compiled) < 2
    assert max(cached) < 0.02
