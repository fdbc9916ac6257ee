"""The results of the losses over classes and over elements."""

import layer_cases as cases
import numpy as np
import pytest
from layer_calls import Call, assert_all_same, assert_routes
from layer_cases import BF16, F16, F32, F64, LOGITS, SMALL_LOSSES, check_refused, each, make
from support import INTEGERS, assert_same_bits, place, sample, to_numpy

import samebits as sb
from samebits.testing import recorded_routes

CLASS_OPS = ["cross_entropy", "nll_loss", "token_log_prob"]
ROWS = (9, 197)


@each(cases.CLASS_LOSSES + cases.ELEMENT_LOSSES)
def test_bits_and_routes(case, device):
    for call in case.calls(device):
        with recorded_routes() as routes:
            call.check_results(device)
        assert_routes(routes, case.forward, device)


@each(SMALL_LOSSES)
def test_views(case, device):
    cases.check_views(case, device)


@each(SMALL_LOSSES)
def test_out_keeps_its_gaps(case, device):
    cases.check_out(case, device)


@each(SMALL_LOSSES)
def test_every_reduction_and_wider_dtype(case):
    for dtype, wider in [(F16, "float32"), (BF16, "float64"), (F32, "float64"), (F32, None)]:
        for reduction in [None] if case.op == "token_log_prob" else ["none", "sum", "mean"]:
            case.call(dtype).replace(dtype=wider, reduction=reduction).check_gradients("cpu")


def test_token_log_prob_is_an_element_of_log_softmax(device):
    call = make("token_log_prob", ROWS, F32, target=np.arange(9) * 24)
    whole = to_numpy(sb.log_softmax(place(call.x, device)))
    assert_same_bits(call.on_arrays(device)["result"], whole[range(9), call.arguments["target"]])


def test_targets_of_every_integer_dtype(device):
    call = make("cross_entropy", ROWS, F32, target=np.arange(9) * 15, weighted=True)
    for dtype in INTEGERS if device == "cpu" else ["int32", "uint8"]:
        call.replace(target=call.arguments["target"].astype(dtype)).check_results(device)
    # -100 has the bits of this class.
    call.replace(target=np.full(9, 156, np.uint8)).check_results(device)


def test_targets_and_weights_broadcast_and_may_be_integers(device):
    x, bits = sample(ROWS), sample(ROWS, bool)
    for call in [
        Call("mse_loss", x, target=sample(197, "int8")),
        Call("l1_loss", x, target=sample((), F64), reduction="none"),
        Call(LOGITS, x, target=bits, weight=sample((9, 1), "uint8"), pos_weight=np.array(3)),
        Call("binary_cross_entropy", abs(x) / 64, target=bits[:, :1], weight=bits[0]),
    ]:
        call.check_results(device)
        call.check_gradients(device)


@pytest.mark.parametrize("op", CLASS_OPS)
def test_an_ignored_row_may_hold_anything(op, device):
    call = make(op, ROWS, F32)
    x = call.x.copy()
    x[2], x[7, :2] = np.nan, (np.inf, -np.inf)
    assert_all_same(call.replace(x=x).on_tensors(device), call.expected)
    nothing = call.replace(target=np.full(9, -100)).on_tensors(device)
    assert not nothing["x"].any()
    assert (nothing["result"] == 0 if op == "token_log_prob" else nothing["result"].isnan()).all()


def test_a_row_without_weight_or_upstream_gradient_gets_zeros(device):
    call = make("cross_entropy", ROWS, F32, weighted=True, reduction="none")
    call.x[:2] = np.nan
    call.arguments["weight"][call.arguments["target"][0]] = call.upstream[1] = 0
    assert not call.gradients["x"][:2].any()
    call.check_gradients(device)


@pytest.mark.parametrize("op", ["l1_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy"])
def test_the_ends_of_each_piece(op, device):
    ends = np.array([0, -0.0, 1e-45, 1e-20, 0.5, 1 - 2**-24, 1], F32)
    x, target = (a.copy() for a in np.meshgrid(ends, ends))
    Call(op, x, target=target, reduction="none").check_gradients(device)


@pytest.mark.parametrize("op", CLASS_OPS)
def test_a_target_out_of_range_is_named(op, device):
    call = make(op, ROWS, F32)
    for bad in (197, -1, 2**32 + 5):
        target = call.arguments["target"].copy()
        target[8] = bad
        check_refused(call, IndexError, f" {bad} ", device, target=target)
    if device == "cpu":
        check_refused(call, IndexError, f" {bad} ", device, target=target, check=False)


def test_a_probability_out_of_range_is_refused(device):
    call = make("binary_cross_entropy", ROWS, F32, reduction="none", weighted=True)
    for name, bad in [("x", 1.5), ("x", -1e-9), ("target", 2), ("target", -1)]:
        values = call.arguments[name].copy()
        values[8, 196] = bad
        check_refused(call, ValueError, r"\[0, 1\]|0 and 1", device, **{name: values})


@pytest.mark.gpu
@pytest.mark.parametrize("op", [*CLASS_OPS, "binary_cross_entropy"])
def test_a_bad_target_that_is_not_checked_gives_nan(op):
    call = make(op, ROWS, F32, reduction=None if op == "token_log_prob" else "none")
    target = call.arguments["target"].copy()
    target[8] = 197
    bad = Call(op, **call.arguments | {"target": target, "check": False})
    found = bad.on_tensors("cuda", upstream=call.upstream, leaves=["x"])
    assert found["result"][8].isnan().all()
    assert op not in CLASS_OPS or found["x"][8].isnan().all()
    assert_all_same({k: v[:8] for k, v in found.items()}, {k: call.expected[k][:8] for k in found})


def test_bad_arguments(device):
    entropy, nll, token = (make(op, ROWS, F32) for op in CLASS_OPS)
    mse, smooth, huber, logits = (
        make(op, ROWS, F32) for op in ("mse_loss", "smooth_l1_loss", "huber_loss", LOGITS)
    )
    for call, error, message, wrong in [
        (entropy, TypeError, "int32", {"x": sample(ROWS, "i4")}),
        (entropy, ValueError, "target", {"target": np.zeros(8, int)}),
        (entropy, ValueError, "target", {"target": sample((9, 196))}),
        (entropy, ValueError, "weight", {"weight": sample(9)}),
        (entropy, IndexError, "axis 2", {"axis": 2}),
        (entropy, ValueError, "reduction", {"reduction": "max"}),
        (entropy, ValueError, "label_smoothing", {"label_smoothing": 1.5}),
        (entropy, TypeError, "dtype|float16", {"dtype": "float16", "out": np.array(7, F16)}),
        (entropy, ValueError, "out", {"out": sample(9)}),
        (nll, TypeError, "target", {"target": sample(ROWS)}),
        (token, TypeError, "target", {"target": sample(9)}),
        (mse, ValueError, "target", {"target": sample((2, *ROWS))}),
        (mse, TypeError, "target|complex", {"target": sample(ROWS, "c8")}),
        (mse, TypeError, "out", {"out": np.array(7.0)}),
        (smooth, ValueError, "beta", {"beta": -1.0}),
        (huber, ValueError, "delta", {"delta": 0.0}),
        (logits, ValueError, "pos_weight", {"pos_weight": sample(9)}),
    ]:
        check_refused(call, error, message, device, **wrong)
    with pytest.raises(ValueError, match="overlap"):
        sb.token_log_prob(token.x, token.arguments["target"], out=token.x[:, 0])
