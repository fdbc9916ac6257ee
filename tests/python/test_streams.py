"""GPU calls are asynchronous, ordered on the caller's stream, and safe to capture and to share."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
import torch
from support import assert_same_bits, capturing, sample

import samebits as sb

pytestmark = pytest.mark.gpu

# One pass, two passes, and a chain that follows the read.
CASES = [((64, 1000), 1, "tree"), ((70_000, 64), 0, "tree"), ((20_000_000,), 0, "inner_tree")]
SLEEP_CYCLES = 200_000_000


@pytest.mark.parametrize(("shape", "axis", "order"), CASES)
def test_a_call_waits_on_the_current_stream_and_not_on_the_host(shape, axis, order):
    values = sample(shape)
    source = torch.from_numpy(values).cuda()
    x = torch.zeros_like(source)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        sb.sum(x, axis, order=order)  # loading a kernel may wait
        torch.cuda._sleep(SLEEP_CYCLES)
        x.copy_(source)
        result = sb.sum(x, axis, order=order)
        assert not stream.query()
        x.zero_()
        actual = result.cpu().numpy()
    assert_same_bits(actual, reference.reduce("sum", values, axis, order=order))


def test_cupy_calls_use_the_current_stream():
    import cupy

    values = sample((70_000, 64))
    source, x = cupy.asarray(values), cupy.zeros(values.shape, values.dtype)
    out = cupy.empty(70_000, values.dtype)
    sb.sum(x, 1, out=out)
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(SLEEP_CYCLES)
        x.data.copy_from_device_async(source.data, x.nbytes, stream)
        sb.sum(x, 1, out=out)
        assert not stream.done
        stream.synchronize()
    assert_same_bits(out, reference.reduce("sum", values, 1))


@pytest.mark.parametrize(("shape", "axis", "order"), CASES)
def test_a_graph_replays_with_new_data(shape, axis, order):
    x = torch.zeros(shape, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with capturing(graph):
        result = sb.sum(sb.mean(x * 2, axis, order=order))
    for seed in range(2):
        values = sample(shape, seed=seed)
        x.copy_(torch.from_numpy(values))
        graph.replay()
        expected = reference.reduce("sum", reference.reduce("mean", values * 2, axis, order=order))
        assert_same_bits(result.cpu().numpy(), expected)


@pytest.mark.parametrize("order", ["tree", "inner_tree"])
def test_overlapped_launches_see_each_others_results(order):
    # Each call reads what the last one wrote, and reuses its scratch.
    values = sample(2**24 + 16)
    x = torch.from_numpy(values).cuda()
    for i in range(8):
        sb.mean(x[:-8] if i % 2 else x[8:], order=order, out=x[-1 - i if i % 2 else i])
    for i in range(8):
        source = values[:-8] if i % 2 else values[8:]
        values[-1 - i if i % 2 else i] = reference.reduce("mean", source, order=order)
    assert_same_bits(x.cpu().numpy(), values)


def test_many_threads_on_many_streams():
    def work(seed):
        values = sample((3000 + seed, 512), seed=seed)
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.from_numpy(values).cuda()
            results = [[sb.sum(x, axis) for _ in range(50)] for axis in (None, 0, 1)]
            for axis, repeats in zip((None, 0, 1), results, strict=True):
                expected = reference.reduce("sum", values, axis)
                for result in torch.stack(repeats).cpu().numpy():
                    assert result.tobytes() == expected.tobytes()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def every_family(x, plan):
    parts = [sb.partial("var", x[a:b], axis=0, offset=a) for a, b in [(0, 777), (777, len(x))]]
    return [
        sb.sum(x[1:].T),
        sb.argmax(x, 0),
        sb.mean(x.expand(9, *x.shape), (1, 2)),
        sb.softmax(x, 0),
        sb.rms_norm(x),
        sb.index_reduce(x[:50], 0, plan, x, "sum"),
        sb.merge(parts).result(),
    ]


def test_threads_run_and_replay_every_family_on_their_own_streams():
    index = torch.randint(50, (3000,), generator=torch.Generator().manual_seed(0))
    plan = sb.ScatterPlan(index.cuda(), 50)  # shared by all
    inputs = [torch.zeros(3000, 512, device="cuda") for _ in range(8)]
    graphs = [torch.cuda.CUDAGraph() for _ in inputs]
    replayed = []
    for x, graph in zip(inputs, graphs, strict=True):
        with capturing(graph):
            replayed.append(every_family(x, plan))
    torch.cuda.synchronize()

    def work(thread):
        with torch.cuda.stream(torch.cuda.Stream()):
            for turn in range(6):
                values = torch.from_numpy(sample((3000, 512), seed=10 * thread + turn))
                inputs[thread].copy_(values)
                graphs[thread].replay()
                eager = every_family(inputs[thread], plan)
                for results in (eager, replayed[thread]):
                    for actual, expected in zip(results, every_family(values, index), strict=True):
                        assert_same_bits(actual.cpu().numpy(), expected.numpy())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_no_call_copies_its_input():
    x = torch.randn(4096, 4096, dtype=torch.float16, device="cuda")
    for view, axis in [(x, 0), (x.T, None), (x[::2, ::3], 1), (x[:, 1:], None)]:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        sb.sum(view, axis, dtype=torch.float32)
        assert torch.cuda.max_memory_allocated() - before < view.nbytes / 100 + 2**20


def test_a_cupy_graph_owns_its_scratch():
    import cupy

    values, index = sample((70_000, 64)), np.arange(70_000) % 7
    with cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc):
        x, entries, zeros = map(cupy.asarray, (values, index, np.zeros((7, 64), "f4")))
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            results = sb.sum(x, 0), sb.softmax(x, 0), sb.index_reduce(zeros, 0, entries, x, "sum")
            graph = stream.end_capture()
            bystanders = [cupy.zeros(2**bits, "u1") for bits in range(9, 22) for _ in range(4)]
            for _ in range(2):
                graph.launch(stream)
            assert not any(array.any() for array in bystanders)
    on_cpu = sb.sum(values, 0), sb.softmax(values, 0)
    on_cpu += (sb.index_reduce(np.zeros((7, 64), "f4"), 0, index, values, "sum"),)
    for actual, expected in zip(results, on_cpu, strict=True):
        assert_same_bits(actual, expected)


IN_GREEN_CONTEXTS = """
import re, torch, samebits as sb
x = torch.randn(4, 131_072)
expected = sb.softmax(x), sb.rms_norm(x), sb.sum(x.view(-1, 8), 0)
x = x.cuda()

def largest_cluster():
    results = sb.softmax(x), sb.rms_norm(x), sb.sum(x.view(-1, 8), 0)
    assert all(torch.equal(a.cpu(), b) for a, b in zip(results, expected))
    return int(re.search(r"clusters of (\\d+)", sb.explain("softmax", x))[1])

whole = largest_cluster()
for multiprocessors in (64, 8, 16):
    context = torch.cuda.GreenContext.create(multiprocessors, 0)
    context.set_context()
    assert largest_cluster() <= multiprocessors
    context.pop_context()
    with torch.cuda.stream(context.Stream()):
        assert largest_cluster() <= multiprocessors
    assert largest_cluster() == whole
"""


def test_limits_are_those_of_a_green_context():
    subprocess.run([sys.executable, "-c", IN_GREEN_CONTEXTS], check=True)
