"""Memory does not grow with the calls made, and running out of it is survivable."""

import ctypes
import functools
import gc
import os
import resource
import subprocess
import sys

import numpy as np
import pytest
import reference
import torch
from support import assert_same_bits, sample

import samebits as sb

CALLS = 10 * int(os.environ.get("SAMEBITS_STRESS_CASES", 1600))
ROUNDS = 5
# Each kind of call is at least a tenth of them, so one that leaks 16 bytes is over this.
MOST_BYTES_PER_CALL = 1
LIBC = ctypes.CDLL(None)
needs_glibc = pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="needs glibc 2.33")


def call_with_ever_new_shapes(values, index, calls, seed):
    sizes = np.random.default_rng(seed).integers(1, 512, (calls, 2)).tolist()
    for turn, (rows, columns) in enumerate(sizes):
        x = values[:rows, :columns]
        match turn % 10:
            case 0:
                sb.softmax(x, turn // 10 % 2)
            case 1:
                sb.index_reduce(values[:64, :columns], 0, index[:rows], x, "sum")
            case 2:
                sb.index_reduce(
                    values[:64, :columns], 0, sb.ScatterPlan(index[:rows], 64), x, "amax"
                )
            case 3:
                sb.merge([sb.partial("var", x, axis=0, offset=k) for k in (0, rows)]).result()
            case 4:
                with pytest.raises(IndexError):
                    sb.sum(x, 2)
            case 5:
                sb.max_with_index(x, 1)
            case _:
                sb.sum(x.T if turn % 20 < 10 else x, (None, 0, 1)[turn % 3])


class MallocInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = tuple((name, ctypes.c_size_t) for name in NAMES.split())


def host_bytes():
    """What malloc has handed out, and the least that Python's own small blocks can hold."""
    gc.collect()
    LIBC.mallinfo2.restype = MallocInfo
    info = LIBC.mallinfo2()
    return info.uordblks + info.hblkhd + 16 * sys.getallocatedblocks()


def resident_bytes():
    LIBC.malloc_trim(0)  # free pages come and go with what earlier tests left in the heap
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * resource.getpagesize()


def growth_per_call(run, calls):
    """In bytes, for each round of `run(count, seed)`."""
    held = np.zeros(ROUNDS + 1, np.int64)
    held[0] = host_bytes()
    for seed in range(1, ROUNDS + 1):
        run(calls // ROUNDS, seed)
        held[seed] = host_bytes()
    return np.diff(held) / (calls // ROUNDS)


def warmed_up_calls(device):
    values = torch.from_numpy(sample((512, 512))).to(device)
    run = functools.partial(
        call_with_ever_new_shapes, values, torch.randint(64, (512,), device=device)
    )
    run(max(4000, CALLS // 20), seed=0)
    return run


@needs_glibc
def test_memory_does_not_grow(device):
    run = warmed_up_calls(device)
    gc.collect()
    # Torch's allocator serves every output and scratch on the GPU.
    resident, gpu = resident_bytes(), torch.cuda.memory_allocated()
    growth = growth_per_call(run, CALLS)
    # CUDA loads a kernel when a shape first needs it, which a few rounds may see. A leak is in all.
    assert (growth.min() if device == "cuda" else growth.mean()) < MOST_BYTES_PER_CALL, growth
    assert torch.cuda.memory_allocated() == gpu
    assert resident_bytes() - resident < 8 << 20  # for pages that malloc does not count


@needs_glibc
@pytest.mark.parametrize("heap", ["malloc", "python"])
def test_a_small_leak_in_one_call_of_ten_would_show(heap):
    x, blocks = np.ones(8), []

    def run(calls, seed):
        for turn in range(calls):
            sb.sum(x)
            if turn % 10 == 0 and heap == "malloc":
                LIBC.malloc(24)
            elif turn % 10 == 0:
                blocks[:] = [(*blocks,)]  # a chain, so that no list grows

    run(100, 0)
    assert growth_per_call(run, 20_000).min() > MOST_BYTES_PER_CALL


@pytest.mark.gpu
def test_an_allocation_that_fails_leaves_out_untouched_and_the_library_working():
    values = sample((2**15, 2**10))
    x = torch.from_numpy(values).cuda()
    index = torch.zeros(len(x), dtype=torch.int64, device="cuda")
    out = torch.ones(1, 2**10, device="cuda")
    many = 2**21
    calls = [
        lambda: sb.sum(x, ()),
        lambda: sb.sum(x.expand(2**12, *x.shape), (0, 1), out=out[0]),
        lambda: sb.index_reduce(
            out[0], 0, index[:1].expand(x.numel()), x.view(-1), "sum", out=out[0]
        ),
        lambda: sb.softmax(x, 0),
        lambda: sb.partial("var", x.view(1, -1), axis=0, offset=0),
        lambda: sb.matmul(x, x.T),
        lambda: sb.attention(*3 * [x.view(1, 16, -1, 128)]),
        lambda: sb.cumsum(x, 0),
        lambda: sb.softmax(x, 0, order="exact"),
        lambda: sb.index_softmax(x, index, 1),
        lambda: sb.index_reduce(
            out, 0, index[:1].expand(many), x[:1].expand(many, -1), "sum", order="exact", out=out
        ),
    ]
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-6)
    try:
        for call in calls:
            with pytest.raises(torch.OutOfMemoryError):
                call()
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (out == 1).all()
    assert_same_bits(sb.sum(x, 0).cpu().numpy(), reference.reduce("sum", values, 0))


FILL_THE_GPU = """
import torch, samebits as sb
x = torch.arange(2.0**24, device="cuda").view(4096, -1).T[1:]
expected = sb.var(x.cpu())
hoard = []
for bits in range(36, 8, -1):
    try:
        while True:
            hoard.append(torch.empty(2**bits, dtype=torch.uint8, device="cuda"))
    except torch.OutOfMemoryError:
        pass
try:
    sb.var(x)
except RuntimeError as error:
    print(error)
hoard.clear()
torch.cuda.empty_cache()
assert torch.equal(sb.var(x).cpu(), expected)
"""


@pytest.mark.gpu
@pytest.mark.huge
def test_a_first_call_on_a_full_gpu_raises_and_the_next_one_works():
    command = [sys.executable, "-c", FILL_THE_GPU]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "out of memory" in done.stdout
