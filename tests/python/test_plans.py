"""Indices of every kind, and plans as objects that are copied, stored and dropped."""

import copy
import gc
import io
import multiprocessing
import pickle
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
from support import INTEGERS, assert_same_bits, at_offset, place, sample
from test_groups import by_rows, on, skewed

import samebits as sb

SLEEP_CYCLES = 1_000_000_000
X, INDEX, SRC = sample((100, 3), seed=1), skewed(5000, 100), sample((5000, 3))
EXPECTED = by_rows("sum", X, INDEX, SRC)


def tensors(device):
    return (torch.tensor(array, device=device) for array in (X, INDEX, SRC))


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_indices_of_any_integer_type(dtype, device):
    x, src = on(device, X, SRC)
    codes = INDEX.astype(dtype)
    for index in on(device, codes, at_offset(codes, 1), codes[::-1].copy()[::-1]):
        for way in (index, sb.ScatterPlan(index, 100)):
            assert_same_bits(sb.index_reduce(x, 0, way, src, "sum"), EXPECTED)
    elementwise = place(codes[:, None].repeat(3, 1), device)
    assert_same_bits(sb.scatter_reduce(x, 0, elementwise, src, "sum"), EXPECTED)

    # An unsigned entry with its top bit set is large, and a signed one is negative.
    top = min(np.iinfo(dtype).max, 4999)
    ones = place(np.ones(5000, "f4"), device)
    sums = sb.segment_reduce(ones, place(np.array([0, 3, top], dtype), device), "sum")
    assert sums.tolist() == [3, top - 3]
    for bad in {np.iinfo(dtype).max, np.iinfo(dtype).min} - {0}:
        codes[4321] = bad
        with pytest.raises(IndexError, match=f"index {bad} at position 4321"):
            sb.index_reduce(x, 0, place(codes, device), src, "sum")


def test_a_mask_is_no_index():
    with pytest.raises(TypeError, match=r"integer dtype .* not bool"):
        sb.index_reduce(X, 0, INDEX > 0, SRC, "sum")


def test_an_index_that_wraps_another_tensor(device, pyg):
    x, index, src = tensors(device)
    edges = pyg.EdgeIndex(torch.stack([index.flip(0), index]), sparse_size=(100, 100))
    for wrapped in (edges[1], pyg.Index(index, dim_size=100)):
        assert type(wrapped) is not torch.Tensor
        for way in (wrapped, sb.ScatterPlan(wrapped, 100)):
            source = src.clone().requires_grad_()
            result = sb.index_reduce(x, 0, way, source, "sum")
            assert_same_bits(result.detach().cpu().numpy(), EXPECTED)
            result.backward(x)
            assert torch.equal(source.grad, x[index])
    assert sb.amax(edges).item() == INDEX.max()


def saved_and_loaded(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    "copy_of",
    [
        copy.copy,
        copy.deepcopy,
        lambda value: pickle.loads(pickle.dumps(value)),
        saved_and_loaded,
        lambda value: saved_and_loaded(value, _use_new_zipfile_serialization=False),
    ],
)
def test_a_module_that_holds_a_plan_can_be_copied(copy_of, device):
    x, index, src = tensors(device)
    module = torch.nn.Identity()
    with torch.inference_mode():
        module.plan = sb.ScatterPlan(index, 100)
    index.zero_()  # which does not reach the plan
    plan = copy_of(copy_of(module)).plan
    del module
    assert plan.size == 100
    result = sb.index_reduce(x, 0, plan, src.requires_grad_(), "sum")
    assert_same_bits(result.detach().cpu().numpy(), EXPECTED)
    assert torch.equal(torch.autograd.grad(result, src, x)[0], x[INDEX])

    x, index, src = on(device, X, INDEX.astype("i1"), SRC)
    plan = copy_of(sb.ScatterPlan(index, 100))
    assert_same_bits(sb.index_reduce(x, 0, plan, src, "sum"), EXPECTED)


@pytest.mark.huge
@pytest.mark.gpu
def test_short_lines_may_add_up_to_more_than_2_to_the_31_entries():
    lines, length = 2**21 + 3, 1024
    index = torch.randint(4, (lines, length), dtype=torch.int8, device="cuda")
    ones = torch.ones((), device="cuda").expand(lines, length)
    x = torch.ones(lines, 4, device="cuda")
    counts = sb.scatter_reduce(x, 1, index, ones, "sum")
    for slot in range(4):
        assert torch.equal(counts[:, slot], sb.sum(index == slot, 1) + 1.0)
    index[-1, 5] = 4
    with pytest.raises(IndexError, match=rf"index 4 at position \({lines - 1}, 5\)"):
        sb.scatter_reduce(x, 1, index, ones, "sum", out=x)
    sb.scatter_reduce(x, 1, index, ones, "sum", out=x, check=False)
    with pytest.raises(IndexError, match=f"position {(lines - 1) * length + 5}"):
        sb.check_indices()
    assert (x == 1).all()


@pytest.mark.gpu
def test_a_plan_lives_in_the_memory_of_its_library():
    index = torch.randint(1000, (3_000_000,), device="cuda")
    gc.collect()
    before = torch.cuda.memory_allocated()
    plan = sb.ScatterPlan(index, 1000)
    held = torch.cuda.memory_allocated() - before - index.nbytes
    assert 8 * len(index) <= held <= 22 * len(index)
    del plan
    assert torch.cuda.memory_allocated() == before


@pytest.mark.gpu
@pytest.mark.huge
def test_a_plan_can_take_what_torch_has_cached():
    index = torch.randint(1000, (50_000_000,), device="cuda")
    sb.ScatterPlan(index[:3_000_000], 1000)  # loads the kernels
    torch.empty(torch.cuda.mem_get_info()[0] - (128 << 20), dtype=torch.uint8, device="cuda")
    try:
        assert sb.ScatterPlan(index, 1000).size == 1000
    finally:
        torch.cuda.empty_cache()


@pytest.mark.gpu
@pytest.mark.parametrize("elsewhere", [False, True])
def test_dropping_a_plan_in_use_neither_waits_nor_frees_it_early(elsewhere):
    x, index, src = tensors("cuda")
    plan = sb.ScatterPlan(index, 100)
    sb.index_reduce(x, 0, plan, src, "sum").fill_(0)
    stream = torch.cuda.Stream() if elsewhere else torch.cuda.current_stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        sb.index_reduce(x, 0, plan, src, "sum")  # so that the next call need not allocate
        torch.cuda._sleep(SLEEP_CYCLES)
        result = sb.index_reduce(x, 0, plan, src, "sum")
    start = time.perf_counter()
    del plan
    assert time.perf_counter() - start < 0.1
    assert not stream.query()
    litter = [torch.zeros(size, device="cuda") for size in range(256, 16_384, 256)]
    torch.cuda.synchronize()
    assert_same_bits(result.cpu().numpy(), EXPECTED, len(litter))


def end_plans_and_a_thread_during_a_capture():
    x, index, src = tensors("cuda")
    plans = [sb.ScatterPlan(index, 100) for _ in range(2)]
    with torch.cuda.stream(torch.cuda.Stream()):
        sb.index_reduce(x, 0, plans[0], src, "sum")
    called, capturing, results = threading.Event(), threading.Event(), []

    def checked_calls():
        with torch.cuda.stream(torch.cuda.Stream()):
            # This result keeps a segment of torch's alive. A new one would end the capture itself.
            results.append(sb.index_reduce(x, 0, index, src, "sum"))
            called.set()
            capturing.wait()
            results.append(sb.index_reduce(x, 0, index, src, "sum"))

    thread = threading.Thread(target=checked_calls)
    thread.start()
    called.wait()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        doubled = x * 2
        plans.clear()
        capturing.set()
        thread.join()
        time.sleep(0.1)  # the thread's C++ destructors run after `join` returns
        doubled += 1
    graph.replay()
    torch.cuda.synchronize()
    assert torch.equal(doubled, x * 2 + 1)
    assert_same_bits(results[1].cpu().numpy(), EXPECTED)


@pytest.mark.gpu
def test_plans_and_threads_may_end_during_an_unrelated_capture():
    """Any thread can end this capture, so it needs a process in which XLA has started none."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        fresh.submit(end_plans_and_a_thread_during_a_capture).result()
