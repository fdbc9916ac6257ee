"""Matrix products on a GPU as programs use them: in streams and graphs, and on other GPUs."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from product_cases import unrounded
from support import FLOATS, assert_same_bits, capturing, place, sample

import samebits as sb
from samebits.testing import other_tensor_cores, routes

pytestmark = pytest.mark.gpu

each_half = pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)


@pytest.fixture
def from_hopper_on():
    if torch.cuda.get_device_capability()[0] < 9:
        pytest.skip("this GPU's tensor cores do not follow the contract")


def route_of(a, b):
    return routes("matmul", place(a, "cuda"), place(b, "cuda"))


@each_half
def test_the_tensor_cores_pass_the_check(dtype, from_hopper_on):
    a, b = sample((40, 64), dtype), sample((64, 48), dtype, seed=1)
    is_hopper = torch.cuda.get_device_capability()[0] == 9
    assert route_of(a, b) == ["wgmma" if is_hopper else "mma"]
    assert route_of(a[:, 1:], b[1:]) == ["mma"]
    assert route_of(a, b[:, :8]) == ["mma"]


@each_half
def test_other_tensor_cores_get_the_portable_kernel_and_one_warning(dtype, from_hopper_on):
    a, b = sample((40, 200), dtype), sample((200, 48), dtype, seed=1)
    with other_tensor_cores(), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert route_of(a, b) == ["portable"]
        unrounded(a.astype("f4"), b.astype("f4"), "cuda")
        before = sample((40, 48), dtype)
        out = place(before, "cuda")
        with pytest.raises(RuntimeWarning):
            sb.matmul(place(a, "cuda"), place(b, "cuda"), out=out)
        assert_same_bits(out, before)
        with pytest.warns(RuntimeWarning, match=r"use_native_tensor_cores\(True\)"):
            assert_same_bits(unrounded(a, b, "cuda"), unrounded(a, b))
        assert_same_bits(unrounded(a, b, "cuda"), unrounded(a, b))


@each_half
def test_native_tensor_cores_are_free_of_batch_and_layout(dtype, from_hopper_on):
    a, b = sample((300, 1000), dtype), sample((1000, 200), dtype, seed=1)
    sb.use_native_tensor_cores(True)
    try:
        assert_same_bits(unrounded(a, b, "cuda"), unrounded(a, b))
        with other_tensor_cores(), warnings.catch_warnings():
            warnings.simplefilter("error")
            assert route_of(a, b) == ["mma"]
            whole = unrounded(a, b, "cuda")
            assert_same_bits(unrounded(a[7], b, "cuda"), whole[7])
            assert_same_bits(unrounded(a, b[:, 5], "cuda"), whole[:, 5])
            assert_same_bits(unrounded(b.T.copy(), a.T.copy(), "cuda"), whole.T)
    finally:
        sb.use_native_tensor_cores(False)
    expected = unrounded(a, b)
    assert (whole != expected).mean() > 0.5
    assert abs(whole - expected).max() < 1e-4 * abs(expected).max()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize(("rows", "width"), [(1, 512), (3, 259), (300, 512)])
def test_each_product_waits_for_the_one_before(rows, width, dtype):
    """A kernel starts early, and its operands are both results of the last."""

    def layers(x, weight):
        for leaf in (32768, 64, 32768):
            x = sb.matmul(x, weight.T, leaf=leaf)
            weight = sb.matmul(weight, weight.T, leaf=leaf)
            x = sb.matmul(x, weight, leaf=leaf)
        return x

    torch.manual_seed(0)
    x = torch.zeros(rows, width, dtype=dtype, device="cuda")
    weight = (torch.randn(width, width) / width**0.5 / 2).to(dtype).cuda()
    graph = torch.cuda.CUDAGraph()
    with capturing(graph):
        y = layers(x, weight)
    for _ in range(2):
        x.normal_()
        weight.copy_(weight.T.roll(1, 0))
        graph.replay()
        expected = layers(x.cpu(), weight.cpu())
        assert expected.isfinite().all()
        assert torch.equal(y.cpu(), expected)
        assert torch.equal(layers(x, weight).cpu(), expected)


def test_the_first_call_may_be_captured():
    program = """
import torch, samebits as sb
a = torch.randn(40, 64, dtype=torch.bfloat16, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = sb.matmul(a, a.T, leaf=16)
graph.replay()
assert torch.equal(y.cpu(), sb.matmul(a.cpu(), a.cpu().T, leaf=16))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_threads_with_streams_of_their_own():
    a = torch.randn(700, 1024).half()
    expected, on_gpu = sb.matmul(a, a[:512].T, leaf=128), a.cuda()

    def differences(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [sb.matmul(on_gpu, on_gpu[:512].T, leaf=128) for _ in range(20)]
            return sum(not torch.equal(y.cpu(), expected) for y in results)

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(differences, range(4))) == 0


@pytest.mark.huge
@pytest.mark.parametrize("width", [1024, 1025])
def test_arrays_past_two_to_the_32_elements(width):
    a = torch.randn(2**22 + 5, width, dtype=torch.bfloat16, device="cuda")
    b = torch.randn(width, width, dtype=torch.bfloat16, device="cuda")
    rows = [0, 2**21 + 1, -1]
    assert torch.equal(sb.matmul(a, b)[rows].cpu(), sb.matmul(a[rows].cpu(), b.cpu()))
    columns = a[:, -2:].cpu()
    assert torch.equal(sb.matmul(a.T, a)[-2:, -2:].cpu(), sb.matmul(columns.T, columns))
