"""The gradients of the norms, the losses and the row-wise operations, by direct calls."""

import layer_cases as cases
import numpy as np
import pytest
import torch
from layer_calls import RUNNING, assert_all_same, assert_routes, by_library, by_torch, to_tensor
from layer_cases import BF16, F32, F64, SMALL, each, make
from support import FLOATS

import samebits as sb
from samebits.testing import instruction_set, recorded_routes


@each(cases.NORMS + cases.ROW_WISE + cases.CLASS_LOSSES + cases.ELEMENT_LOSSES)
def test_bits_and_routes(case, device):
    for call in case.calls(device):
        arguments, leaves = call.tensors(device)
        result, g = by_library(call.op, **arguments), to_tensor(call.upstream, device)
        with torch.autograd.set_multithreading_enabled(False), recorded_routes() as routes:
            result.backward(g)
        assert_all_same({name: leaf.grad for name, leaf in leaves.items()}, call.gradients, call)
        assert_routes(routes, case.backward, device)


@each(SMALL)
def test_views(case, device):
    call = case.call()
    for view in cases.views_for(case, device, list(cases.VIEWS)[:3])[: 3 if device == "cpu" else 1]:
        upstream = cases.VIEWS[view](call.upstream) if call.upstream.ndim else None
        cases.viewed(call, view).check_gradients(device, upstream=upstream)
    if device == "cpu":
        call.check_gradients(device, upstream=call.upstream.T.copy().T)
        call.replace(x=np.broadcast_to(call.x[:1], call.x.shape)).check_gradients(device)


@each(SMALL)
def test_an_expanded_upstream_gradient(case, device):
    call = case.call()
    call.upstream = np.broadcast_to(np.array(0.3, F32), call.upstream.shape)
    call.check_gradients(device)


@each(SMALL)
def test_a_gradient_does_not_depend_on_which_others_are_asked_for(case):
    call = case.call()
    for name, expected in call.gradients.items():
        assert_all_same(call.on_tensors("cpu", leaves=[name]), call.results | {name: expected})
    found = call.on_tensors("cpu", create_graph=True)
    assert_all_same(found, call.expected, "with create_graph")


@each([case for case in SMALL if case.op != "batch_norm"])
def test_a_row_alone_equals_it_in_a_batch(case, device):
    call = case.call().replace(running_mean=None, running_var=None)
    call = call.replace(reduction="none") if call.upstream.ndim == 0 else call
    batch = call.on_tensors(device, leaves=["x"])
    for row in (slice(1, 2), slice(2, None)):
        alone = call.replace(
            **call.converted(lambda a, r=row: a[r] if len(a) == len(call.x) else a)
        )
        found = alone.on_tensors(device, upstream=call.upstream[row], leaves=["x"])
        assert_all_same(found, {name: value[row] for name, value in batch.items()}, alone)


@each([case for case in SMALL if case.op != "binary_cross_entropy"])
def test_special_values(case, device):
    for dtype in FLOATS if device == "cpu" else [F32]:
        cases.with_special_values(case, dtype).check_gradients(device)


@each(SMALL)
def test_empty_axes(case, device):
    for axis in range(len(case.shape)):
        if axis == 1 and case in cases.SMALL_LOSSES[:5]:
            continue  # no target could name a class
        shape = [0 if a == axis else n for a, n in enumerate(case.shape)]
        call = make(case.op, shape, F32, **case.arguments)
        if call.arguments.get("training"):
            call = call.replace(running_mean=None, running_var=None)
        if case in cases.SMALL_ROW_WISE:
            x = to_tensor(call.x, device).requires_grad_()
            y = by_library(call.op, x, **{"axis": -1} if call.op != "rms_norm" else {})
            assert torch.autograd.grad(y, x, torch.ones_like(y))[0].shape == x.shape
        else:
            call.check_gradients(device)


def test_half_logits_with_a_float32_result(device):
    for op in ("softmax", "log_softmax", "rms_norm"):
        make(op, (33, 197), BF16).replace(dtype="float32").check_gradients(device)


# Each has work for seven threads.
THREADED = [
    cases.Case("layer_norm", (301, 768), BF16, parameters=F32),
    cases.Case("layer_norm", (1, 230_001), F32),
    cases.Case("group_norm", (40, 120, 7, 7), F32, groups=4, last=True),
    cases.Case("instance_norm", (5, 15, 56, 56), cases.F16, parameters=F32),
    cases.Case("batch_norm", (40, 120, 7, 7), F64),
    cases.Case("batch_norm", (25, 3, 56, 56), F32, last=True),
    cases.Case("softmax", (1201, 197), cases.F16),
    cases.Case("log_softmax", (1801, 130), F32, axis=0),
    cases.Case("logsumexp", (47, 5001), F32),
    cases.Case("rms_norm", (1801, 128), F64),
    cases.Case("cross_entropy", (5, 50_257), BF16, wide=True),
    cases.Case("cross_entropy", (33_001, 7), F32, weighted=True, label_smoothing=0.1),
    cases.Case("huber_loss", (230_001,), F64, delta=0.3),
    cases.Case(cases.LOGITS, (1201, 197), F32, weighted=True),
]


@each(THREADED + SMALL)
def test_every_instruction_set_and_thread_count(case):
    plain = case in THREADED or case.op == "binary_cross_entropy"
    call = case.call() if plain else cases.with_special_values(case, F32)
    try:
        for name in sb.info()["instruction_sets"]:
            for threads in (1, 2, 3, 7) if case in THREADED else (1,):
                sb.set_num_threads(threads)
                with instruction_set(name):
                    assert_all_same(call.on_tensors("cpu"), call.expected, (name, threads))
    finally:
        sb.set_num_threads(0)


def tiny(case):
    return make(case.op, [min(n, 4) for n in case.shape], F64, **case.arguments)


@each(SMALL)
def test_first_and_second_derivatives_against_differences(case):
    call = tiny(case)
    # Probabilities have a gradient too, as in torch.
    names = {*call.gradients, *["target"] * ("soft" in case.arguments)}
    arguments, leaves = call.tensors("cpu", sorted(names))

    def function(*values):
        fresh = {name: arguments[name].clone() for name in RUNNING if name in arguments}
        return by_library(call.op, **arguments | fresh | dict(zip(leaves, values, strict=True)))

    assert torch.autograd.gradcheck(function, [*leaves.values()], fast_mode=True)
    assert torch.autograd.gradgradcheck(function, [*leaves.values()], fast_mode=True)


def test_a_broadcast_target_gets_the_sum_of_its_gradients(device):
    call = make(cases.LOGITS, (9, 197), F32, target=cases.uniform(197, F32, 1))
    whole = call.replace(target=np.broadcast_to(call.arguments["target"], (9, 197)))
    found = call.on_tensors(device, leaves=["target"])["target"]
    torch.testing.assert_close(found.cpu(), torch.from_numpy(whole.gradients["target"].sum(0)))


@each(cases.SMALL_NORMS + cases.SMALL_LOSSES)
def test_no_gradient_is_dropped_silently(case):
    call = tiny(case)
    arguments, _ = call.tensors("cpu")
    with pytest.raises(ValueError, match="grad"):
        by_library(call.op, **arguments, out=to_tensor(call.upstream, "cpu"))
    for name in {"weight", "pos_weight"} & arguments.keys() - call.gradients.keys():
        # A loss may refuse a weight that requires grad, as most of torch's do.
        try:
            found = call.on_tensors("cpu", leaves=[name])[name]
        except (ValueError, RuntimeError) as error:
            assert name in str(error)
        else:
            step = np.full_like(call.arguments[name], 1e-6)
            ends = [call.replace(**{name: call.arguments[name] + s}) for s in (step, -step)]
            ends = [end.on_tensors("cpu", by_torch, leaves=[])["result"].numpy() for end in ends]
            slope = ((ends[0] - ends[1]) * call.upstream).sum() / 2e-6
            assert found.sum().item() == pytest.approx(slope, rel=1e-5)
