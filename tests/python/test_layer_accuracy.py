"""Against float64, the layers and their gradients are no less accurate than stock torch's."""

import layer_cases as cases
import numpy as np
import pytest
import torch
from layer_calls import Call, by_torch
from layer_cases import BF16, F16, F32, F64, each, make
from support import place, sample, to_numpy

import samebits as sb

# Many rows, so that an error is an average and not one row's luck.
SHAPES = {"layer_norm": (64, 768), "group_norm": (8, 64, 7, 7)}
SHAPES |= dict.fromkeys(["instance_norm", "batch_norm"], (8, 64, 7, 7))


def spiked(x):
    """The variance is taken around a row's first element, which is here far from the rest."""
    x = x.copy()
    x[(slice(None), 0) if x.ndim == 2 else (..., 0, 0)] = 300
    return x


INPUTS = {"plain": lambda x: x, "shifted": lambda x: x + 100, "spiked": spiked}


def error(actual, exact):
    return ((actual - exact).norm() / exact.norm().clamp(min=1e-300)).item()


@pytest.mark.parametrize("kind", INPUTS)
@each(cases.SMALL)
def test_results_and_gradients(case, kind):
    for dtype in (F16, BF16, F32):
        call = make(case.op, SHAPES.get(case.op, (128, 197)), dtype, **case.arguments)
        bounded = case.op == "binary_cross_entropy"
        x = np.clip(call.x, 0.001, 0.99) if bounded else INPUTS[kind](call.x)
        call = call.replace(x=x.astype(dtype))
        if call.results["result"].ndim == 0:
            call = call.replace(reduction="none")
        wide = Call(
            call.op, **call.converted(lambda a: a if a.dtype == np.int64 else a.astype(F64))
        )
        exact = wide.on_tensors("cpu", by_torch, call.upstream, call.gradients)
        ours, stock = call.on_tensors("cpu"), call.on_tensors("cpu", by_torch)
        for name, value in exact.items():
            # Which of two results within float32's last place is the nearer is chance.
            limit = 1.1 * error(stock[name], value) + torch.finfo(torch.float32).eps
            assert error(ours[name], value) <= limit, (name, dtype)


def test_an_outlier_in_front_costs_float64_no_digits(device):
    x = sample((2, 4096), F64) / 64
    x[:, 0] = 1e6
    wide = x.astype(np.longdouble)
    exact = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    error = to_numpy(sb.layer_norm(place(x, device))) - exact
    assert np.linalg.norm(error) < 1e-15 * np.linalg.norm(exact)
