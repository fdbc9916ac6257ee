import functools
import importlib.util

import pytest

import samebits as sb


@functools.cache
def why_no_gpu():
    import torch

    if not sb.built_with_cuda():
        return "samebits was built without CUDA"
    if not torch.cuda.is_available():
        return "no CUDA GPU"
    if importlib.util.find_spec("cupy") is None:
        return "the GPU tests need CuPy"
    import cupy

    # Without the pool, compute-sanitizer sees the true end of each output and scratch.
    cupy.cuda.set_allocator(None)
    return None


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail where GPU tests would skip")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        (pytest.fail if item.config.getoption("--require-gpu") else pytest.skip)(reason)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def pyg():
    """Importing PyG replaces two functions of torch, which other tests compare with stock."""
    import torch

    if not hasattr(torch.jit, "script"):
        pytest.skip("PyG needs torch.jit.script, which this torch no longer has")
    stock = torch.index_select, torch.select
    import torch_geometric

    torch.index_select, torch.select = stock
    return torch_geometric
