"""A layer allocates nothing of its input's size but its result and its gradients."""

import ctypes
import re
from pathlib import Path

import pytest
import torch
from layer_calls import by_library, by_torch
from layer_cases import BF16, F32, LOGITS, Case, each

from samebits.torch import override

MATRIX, IMAGES = (1024, 4096), (32, 64, 32, 64)
CASES = [
    Case("layer_norm", MATRIX, BF16),
    Case("group_norm", IMAGES, BF16, groups=8),
    Case("group_norm", IMAGES, BF16, groups=8, last=True),
    Case("instance_norm", IMAGES, BF16, parameters=F32),
    Case("batch_norm", IMAGES, BF16, parameters=F32, last=True),
    *(Case(op, MATRIX, BF16) for op in ("softmax", "log_softmax", "logsumexp", "rms_norm")),
    Case("cross_entropy", MATRIX, BF16, label_smoothing=0.1, weighted=True),
    Case("cross_entropy", MATRIX, BF16, soft=True),
    Case("token_log_prob", MATRIX, BF16, wide=True),
    Case("nll_loss", MATRIX, BF16),
    Case("mse_loss", MATRIX, BF16),
    Case(LOGITS, MATRIX, BF16),
]
PR_SET_THP_DISABLE = 41


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def with_peak(function, device):
    """The result, and the most bytes that were held at once to make it."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return function(), torch.cuda.max_memory_allocated() - before
    try:
        # NumPy may have asked for huge pages in the heap, where a small buffer counts as 2 MiB.
        ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        ctypes.CDLL(None).malloc_trim(0)  # or a temporary could reuse pages that are resident
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmHWM")
    except (AttributeError, OSError):
        pytest.skip("the peak of resident memory cannot be reset here")
    return function(), resident("VmHWM") - before


def test_a_temporary_would_show(device):
    x = torch.ones(MATRIX, dtype=torch.bfloat16, device=device)
    for _ in range(3):
        assert with_peak(lambda: (x * 2)[0, 0].item(), device)[1] > x.nbytes * 0.75


@each(CASES)
def test_no_full_size_temporary(case, device):
    arguments, leaves = case.call().tensors(device, ["x"])
    x = leaves["x"]
    if case.op.endswith("norm"):
        leaves |= {k: arguments[k].requires_grad_() for k in ("weight", "bias") if k in arguments}
    # Torch's own form of `dtype` is a copy, and on a GPU its group norm makes the input row-major.
    is_reordered = (case.op, device) == ("group_norm", "cuda") and not x.is_contiguous()
    in_torch = [] if "dtype" in arguments or is_reordered else [by_torch]
    # The first round loads code and starts threads.
    for turn, function in enumerate([by_library, by_library, *in_torch]):
        with override(strict=True):
            y, forward = with_peak(lambda f=function: f(case.op, **arguments), device)
            g = y.detach()
            _, backward = with_peak(
                lambda y=y, g=g: torch.autograd.grad(y, [*leaves.values()], g), device
            )
        if turn:
            assert forward < y.nbytes + x.nbytes / 2, function
            assert backward < x.nbytes * 1.5, function
