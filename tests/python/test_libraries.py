"""NumPy, torch, CuPy and JAX arrays come back as their own kind, with the same bits."""

import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import reference
import torch
from support import DTYPES, assert_same_bits, place, sample

import samebits as sb
from samebits.testing import routes


def to_torch(x, device):
    tensor = torch.from_numpy(x.view(np.uint8).copy()).to(device)
    return tensor.view(getattr(torch, x.dtype.name))


def from_torch(tensor):
    dtype = str(tensor.dtype).removeprefix("torch.")
    return tensor.cpu().reshape(-1).view(torch.uint8).numpy().view(dtype).reshape(tensor.shape)


def test_numpy_scalars_subclasses_and_foreign_byte_order(tmp_path):
    x = sample((5, 300))
    np.save(tmp_path / "x.npy", x)
    record = np.zeros(x.shape, [("flag", "u1"), ("value", "f4")])
    record["value"] = x
    swapped = x.astype(x.dtype.newbyteorder())
    for view in (np.load(tmp_path / "x.npy", mmap_mode="r"), record["value"], swapped):
        assert type(sb.sum(view, 1)) is np.ndarray
        assert_same_bits(sb.sum(view, 1), reference.reduce("sum", x, 1))
    assert_same_bits(sb.sum(np.float32(3), 0), np.float32(3))


def test_argument_spellings():
    x = sample((4, 5, 6))
    expected = reference.reduce("sum", x, (0, 2), keepdims=True, dtype=np.float64)
    for dtype in (float, "float64", "f8", np.float64, torch.float64):
        assert_same_bits(sb.sum(x, dim=[np.int64(-1), 0], keepdim=True, dtype=dtype), expected)
    assert pickle.loads(pickle.dumps(sb.nansum)) is sb.nansum


def test_explain_shows_merged_axes_and_writes_nothing():
    x, out = sample((4, 5, 60)), np.zeros(4, np.float32)
    assert sb.explain(sb.mean, x, (1, 2), out=out).splitlines() == [
        "mean of float32 on cpu",
        "kept: 4 (stride 1200 B)",
        "reduced: 300 (stride 4 B)",
        "route cpu_rows",
    ]
    assert not out.any()
    assert routes("sum", np.broadcast_to(x[0, 0, 0], (2**40, 2)), 1)  # and allocates nothing
    assert routes("sum", x, 0) == ["cpu_columns"]
    with pytest.raises(ValueError, match="explain takes one of sum"):
        sb.explain(x, 1)


def test_import_loads_no_other_array_library():
    program = "import sys, samebits; assert not {'torch', 'jax', 'cupy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_package_carries_the_kernel_headers():
    assert Path(sb.get_include(), "samebits", "detail", "fold.cuh").is_file()


def test_the_gil_is_released():
    x = np.broadcast_to(sample(4096), (100_000, 4096))
    worker = threading.Thread(target=sb.sum, args=(x,))
    previous = sys.getswitchinterval()
    sb.sum(x[0])
    sys.setswitchinterval(100)  # now only the call itself can let this thread run
    try:
        worker.start()
        assert worker.is_alive()
    finally:
        sys.setswitchinterval(previous)
        worker.join()


EXIT_DURING_CALLS = """
import threading, time, numpy as np, samebits as sb
x, index = np.ones((300, 300)), np.zeros(300, int)

def forever(call):
    while True:
        call()

for call in (
    lambda: sb.sum(x),
    lambda: sb.softmax(x),
    lambda: sb.index_reduce(x, 0, sb.ScatterPlan(index, 300), x, "sum"),
    lambda: sb.partial("var", x).result(),
):
    threading.Thread(target=forever, args=(call,), daemon=True).start()
time.sleep(0.1)
"""


def test_the_interpreter_exits_while_daemon_threads_are_inside_calls():
    for _ in range(4):
        run = subprocess.run([sys.executable, "-c", EXIT_DURING_CALLS], capture_output=True)
        assert (run.returncode, run.stderr) == (0, b"")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_torch(dtype, device):
    x = sample((33, 1000), dtype)
    tensor = to_torch(x, device)
    for view, axis in [(tensor, 1), (tensor.T, 0)]:
        result = sb.sum(view, axis)
        assert result.device == tensor.device
        expected = reference.reduce("sum", x, 1, dtype=np.int64 if dtype.kind in "biu" else None)
        assert_same_bits(from_torch(result), expected)
    assert_same_bits(from_torch(sb.mean(tensor)), reference.reduce("mean", x))


def test_torch_lazy_conjugation_and_negation(device):
    x = sample((7, 100), "complex64")
    tensor = to_torch(x, device).conj()
    assert tensor.is_conj() and tensor.imag.is_neg()
    assert_same_bits(from_torch(sb.sum(tensor, 1)), reference.reduce("sum", x.conj(), 1))
    assert_same_bits(from_torch(sb.sum(tensor.imag, 1)), reference.reduce("sum", -x.imag, 1))
    with pytest.raises(ValueError, match="conjugated"):
        sb.sum(tensor, 1, out=to_torch(x[:, 0].copy(), device).conj())


def test_torch_gradients_are_never_dropped_silently(device):
    x = torch.ones(3, 4, device=device)
    assert sb.sum(torch.nn.Parameter(x)).requires_grad
    with pytest.raises(ValueError, match="out cannot be used"):
        sb.sum(torch.nn.Parameter(x), 1, out=torch.ones(3, device=device))
    with pytest.raises(ValueError, match="out requires grad"):
        sb.sum(x, 1, out=torch.ones(3, device=device, requires_grad=True))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(ValueError, match="requires grad"):
        sb.sum(torch.autograd.forward_ad.make_dual(x, x))


def test_torch_autograd_notices_a_write_to_out(device):
    weight = torch.ones(3, device=device, requires_grad=True)
    saved = torch.ones(3, device=device)
    loss = (weight * saved).sum()
    assert sb.sum(torch.ones(3, 4, device=device), 1, out=saved) is saved
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_torch_results_are_ordinary_tensors(device):
    with torch.inference_mode():
        x = torch.ones(3, 4, device=device)
        assert sb.sum(x, 1, out=torch.empty(3, device=device)).tolist() == [4, 4, 4]
    assert sb.sum(torch.ones(3, 4, device=device), 1).resize_(100).shape == (100,)
    assert sb.prod(torch.ones(2, 0, device=device), 1).tolist() == [1, 1]


def test_torch_tensors_without_plain_memory_are_refused():
    for x in (torch.eye(3).to_sparse(), torch.empty(3, device="meta")):
        with pytest.raises(TypeError, match="not plain strided memory"):
            sb.sum(x)
    with pytest.raises(TypeError, match="unsupported dtype float8_e5m2"):
        sb.sum(torch.empty(3, dtype=torch.float8_e5m2fnuz))
    with pytest.raises(TypeError, match="not an array of the input's library"):
        sb.sum(torch.ones(3), out=np.zeros((), np.float32))


def test_torch_views_of_no_memory_are_refused():
    from torch.testing._internal.two_tensor import TwoTensor

    x = torch.ones(5)
    for view in (torch._efficientzerotensor(5)[1:], TwoTensor(x, x)[1:]):
        with pytest.raises(TypeError, match="the input is not plain strided memory"):
            sb.sum(view)
        with pytest.raises(TypeError, match="out is not plain strided memory"):
            sb.sum(x[1:], (), out=view)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_jit_tracing_is_refused_because_it_would_miss_the_call():
    x = torch.ones(2, 3)
    with pytest.raises(TypeError, match="cannot be traced"):
        torch.jit.trace(lambda x: sb.sum(x, 1), x)


@pytest.mark.gpu
def test_out_on_another_device_is_refused():
    with pytest.raises(ValueError, match="out is on the device cpu but the input is on cuda:0"):
        sb.sum(torch.ones(3, device="cuda"), out=torch.zeros(()))


@pytest.mark.gpu
def test_cupy_results_are_cupy_arrays():
    import cupy

    result = sb.sum(place(np.ones((3, 4), np.uint8), "cuda"), 1)
    assert isinstance(result, cupy.ndarray)
    assert (result.dtype, result.tolist()) == (np.uint64, [4, 4, 4])


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "bfloat16", "float32", "complex64"])
def test_jax(dtype, device):
    import jax

    x = sample((9, 70_001), dtype)
    array = jax.device_put(x, jax.devices(device)[0])
    results = {
        (op, axis): getattr(sb, op)(array, axis) for op in ("sum", "mean") for axis in (None, 0, 1)
    }
    for (op, axis), result in results.items():
        assert isinstance(result, jax.Array)
        assert result.devices() == array.devices()
        own_type = jax.eval_shape(jax.numpy.sum, x).dtype if op == "sum" else None
        assert_same_bits(np.asarray(result), reference.reduce(op, x, axis, dtype=own_type))


def test_a_bfloat16_fill_is_rounded_without_ml_dtypes():
    for fill in (1.00390625, 1.01171875, -3.14159, 3.4e38, -np.inf, np.nan):
        result = sb.segment_reduce(torch.ones(1).bfloat16(), torch.tensor([0, 0]), "sum", fill=fill)
        assert_same_bits(from_torch(result), np.array([fill], "bfloat16"))


def test_jax_refuses_out():
    import jax

    x = jax.device_put(np.ones(3, np.float32), jax.devices("cpu")[0])
    with pytest.raises(TypeError, match="immutable"):
        sb.sum(x, (), out=x + 1)
