"""The results of layer, group, instance and batch norm."""

import layer_cases as cases
import numpy as np
import pytest
import torch
from layer_calls import assert_routes, by_library, to_tensor
from layer_cases import BF16, F16, F32, F64, NORMS, SMALL_NORMS, check_refused, each, norm
from support import assert_same_bits, sample

import samebits as sb
from samebits.testing import recorded_routes


@each(NORMS)
def test_bits_and_routes(case, device):
    for call in case.calls(device):
        with recorded_routes() as routes:
            call.check_results(device)
        assert_routes(routes, case.forward, device)


@each(SMALL_NORMS)
def test_views(case, device):
    cases.check_views(case, device)


@each(SMALL_NORMS)
def test_out_keeps_its_gaps(case, device):
    cases.check_out(case, device)


def test_each_parameter_may_have_its_own_dtype(device):
    for dtype in (F32,) if device == "cuda" else (BF16, F32, F64):
        call = norm("batch_norm", (5, 6, 7, 7), dtype, parameters=F64)
        kinds = {"weight": F16, "bias": BF16, "running_var": F32}
        call = call.replace(**{name: call.arguments[name].astype(kinds[name]) for name in kinds})
        call.check_results(device)
        call.check_gradients(device)


def test_running_statistics_are_updated_through_their_strides():
    for op in ("batch_norm", "instance_norm"):
        call = norm(op, (5, 6, 7), F32)
        table = np.stack([call.arguments[k] for k in ("running_mean", "bias", "running_var")], 1)
        by_library(op, **call.replace(running_mean=table[:, 0], running_var=table[:, 2]).arguments)
        expected = call.results["running_mean"], call.arguments["bias"], call.results["running_var"]
        assert_same_bits(table, np.stack(expected, 1), op)


def test_defaults(device):
    x = sample((5, 6, 7, 7))
    cases.Call("instance_norm", x).check_results(device)
    norm("batch_norm", x.shape, F32, training=None, weight=None, bias=None).check_results(device)


def test_evaluation_takes_statistics_that_cannot_be_written():
    jnp = pytest.importorskip("jax.numpy")
    call = norm("batch_norm", (5, 6, 7), F32, training=False)
    for convert in (cases.read_only, jnp.asarray):
        arguments = call.converted(convert)
        assert_same_bits(np.asarray(sb.batch_norm(**arguments)), call.results["result"])
        with pytest.raises((TypeError, ValueError)):
            sb.batch_norm(**arguments | {"training": True})


@each(SMALL_NORMS[1:])
def test_a_new_tensor_is_laid_out_as_the_input(case, device):
    call = cases.viewed(case.call(), "channels-last")
    found = call.on_tensors(device)
    assert found["result"].stride() == found["x"].stride() == to_tensor(call.x, "cpu").stride()


def test_autograd_notices_an_update_of_the_running_statistics():
    arguments, _ = norm("batch_norm", (5, 6), F32).tensors("cpu")
    saved = arguments["running_mean"] * arguments["weight"]
    sb.batch_norm(**arguments)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        torch.sum(saved).backward()


def test_bad_arguments(device):
    layer, group, instance, batch, evaluation = (case.call() for case in SMALL_NORMS)
    for call, error, message, wrong in [
        (layer, TypeError, "int32", {"x": layer.x.astype("i4")}),
        (layer, TypeError, "complex64", {"x": layer.x.astype("c8")}),
        (layer, TypeError, "weight", {"weight": np.ones(197, int)}),
        (layer, ValueError, "weight", {"weight": sample(196), "bias": None}),
        (layer, ValueError, "bias|weight", {"bias": sample((7, 197))}),
        (layer, ValueError, "eps", {"eps": -1.0}),
        (layer, ValueError, "out", {"out": sample((5, 7, 196))}),
        (layer, TypeError, "out", {"out": sample((5, 7, 197), F64)}),
        (group, ValueError, "groups", {"groups": 4}),
        (group, ValueError, "groups", {"groups": 0}),
        (group, ValueError, "bias", {"bias": sample(2)}),
        (group, ValueError, "channels|axes", {"x": sample(6), "out": sample(6)}),
        (batch, ValueError, "running_", {"running_var": None}),
        (batch, ValueError, "running_mean", {"running_mean": sample(5)}),
        (batch, ValueError, "one element", {"x": sample((1, 6)), "out": sample((1, 6))}),
        (batch, ValueError, "out", {"out": sample((5, 6, 7))}),
        (instance, ValueError, "one element", {"x": sample((5, 3, 1)), "out": sample((5, 3, 1))}),
        (evaluation, ValueError, "running", {"running_mean": None, "running_var": None}),
    ]:
        check_refused(call, error, message, device, **wrong)


def test_what_is_written_may_overlap_nothing():
    x, statistics = sample((4, 4)), np.ones((2, 4), F32)
    out = x.copy()
    for bad in [
        lambda: sb.layer_norm(out, out=out),
        lambda: sb.layer_norm(out[::-1], out=out),
        lambda: sb.group_norm(x, 2, None, out[1], out=out),
        lambda: sb.batch_norm(x, out[0], statistics[1], out=out),
        lambda: sb.batch_norm(x, statistics[0], statistics[0], training=True),
        lambda: sb.batch_norm(out, out[0], statistics[1], training=True),
    ]:
        with pytest.raises(ValueError, match="overlap"):
            bad()
    assert_same_bits(out, x)
    assert (statistics == 1).all()
