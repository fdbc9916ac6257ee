"""Under the override, torch's norms and losses have the direct calls' bits and stock's manners."""

import copy
import functools
import subprocess
import sys

import layer_cases as cases
import pytest
import torch
from layer_calls import RUNNING, Call, assert_all_same, by_torch, to_tensor
from layer_cases import BF16, F32, F64, each, make
from support import capturing, sample
from torch import nn
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import samebits.torch
from samebits.torch import override

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")


def in_torch(candidates):
    """Torch has no token_log_prob, and its class axis is fixed."""
    losses = ("cross_entropy", "nll_loss")
    return [
        case
        for case in candidates
        if case.op != "token_log_prob" and not (case.op in losses and "axis" in case.arguments)
    ]


SMALL = in_torch(cases.SMALL)
LAYERS = in_torch(cases.SMALL_NORMS + cases.SMALL_LOSSES)
EVERY = in_torch(cases.NORMS + cases.ROW_WISE + cases.CLASS_LOSSES + cases.ELEMENT_LOSSES)


@pytest.fixture(autouse=True)
def nothing_falls_through():
    samebits.torch.stats(reset=True)
    yield
    assert not samebits.torch.stats()["fell_through"]


def served():
    return samebits.torch.stats(reset=True)["served"]


def manners(found):
    return {
        name: (t.shape, t.dtype, [s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1])
        for name, t in found.items()
    }


@each([case for case in EVERY if cases.LONG not in case.shape])
def test_the_direct_calls_bits(case, device):
    call = case.call().replace(dtype=None)
    if device == "cuda" and case.op in ("layer_norm", "group_norm"):
        # There torch refuses parameters of another dtype.
        call = Call(call.op, **call.converted(lambda a: a.astype(call.x.dtype)))
    with override(strict=True):
        call.check_gradients(device, by_torch)
    assert call.op in served()


@each(LAYERS)
def test_stocks_shapes_dtypes_and_strides(case, device):
    plain = case.call()
    for view in [None, "channels-last", "transposed"] if device == "cpu" else [None]:
        call = cases.viewed(plain, view) if view else plain
        stock = call.on_tensors(device, by_torch)
        with override(strict=True):
            found = call.on_tensors(device, by_torch)
        assert_all_same(found, call.expected, view)
        if case in cases.SMALL_LOSSES:  # whose gradients are laid out as the input, to save a copy
            found, stock = ({"result": own["result"]} for own in (found, stock))
        assert manners(found) == manners(stock), view


@pytest.mark.parametrize("dtype", [F32, BF16], ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_modules_in_training_and_evaluation(layout, dtype, device):
    modules = [
        ("batch_norm", nn.BatchNorm2d(64), {"momentum": 0.1}),
        ("batch_norm", nn.BatchNorm2d(64, momentum=None), {"momentum": 1.0}),
        ("instance_norm", nn.InstanceNorm2d(64, affine=True, track_running_stats=True), {}),
    ]
    if device == "cpu" or dtype == F32:
        modules += [("group_norm", nn.GroupNorm(4, 64), {"groups": 4})]
        modules += [("layer_norm", nn.LayerNorm(7), {})] * (device == "cpu")
    for op, module, arguments in modules:
        last = layout == torch.channels_last
        call = make(op, (7, 64, 7, 7), dtype, parameters=F32, last=last, **arguments)
        state = {k: v for k, v in call.tensors(device)[0].items() if k in module.state_dict()}
        module.to(device).load_state_dict(state, strict=False)
        for training in (True, False):
            x = to_tensor(call.x, device).requires_grad_()
            stock = copy.deepcopy(module).train(training)(x)
            module.train(training).zero_grad()
            with override(strict=True):
                y = module(x)
                y.backward(to_tensor(call.upstream, device))
            found = {name: p.grad for name, p in module.named_parameters()}
            found |= {name: b for name, b in module.named_buffers() if name in RUNNING}
            assert_all_same(found | {"result": y, "x": x.grad}, call.expected, call)
            assert y.stride() == stock.stride(), call
            if updated := {name: call.results[name] for name in RUNNING if name in found}:
                call = call.replace(**updated, training=False)


@each(SMALL)
def test_inference_mode_and_create_graph(case, device):
    call = case.call()
    with override(strict=True):
        call.check_gradients(device, by_torch, create_graph=True)
        for mode in (torch.inference_mode, torch.no_grad):
            with mode():
                assert_all_same(call.on_tensors(device, by_torch, leaves=[]), call.results)


@each(SMALL)
def test_checkpoints(case, device):
    call = case.call()
    if call.arguments.get("training"):  # the second forward pass would update them again
        call = call.replace(running_mean=None, running_var=None)
    with override(strict=True):
        call.check_gradients(device, functools.partial(checkpoint, by_torch, use_reentrant=False))


@each(LAYERS)
def test_a_backward_pass_after_the_override_has_ended(case, device):
    call = case.call()
    found = call.on_tensors(device, override(strict=True)(by_torch))
    # These keep torch's derivative, which now calls torch's kernel.
    if call.op == "batch_norm" or (call.op, device) == ("layer_norm", "cuda"):
        torch.testing.assert_close(found, case.call().on_tensors(device), rtol=1e-4, atol=1e-4)
    else:
        assert_all_same(found, call.expected, call)


@each(LAYERS)
def test_a_backward_pass_of_stocks_forward_pass(case, device):
    call = case.call()
    arguments, leaves = call.tensors(device)
    y, g = by_torch(call.op, **arguments), to_tensor(call.upstream, device)
    stock = torch.autograd.grad(y, [*leaves.values()], g, retain_graph=True)
    with override(strict=True):
        found = torch.autograd.grad(y, [*leaves.values()], g)
    torch.testing.assert_close(found, stock, rtol=1e-4, atol=1e-4)


@each(LAYERS)
def test_autocast_gives_stocks_dtypes(case, device):
    if device == "cuda" and case.op == "binary_cross_entropy":
        pytest.skip("torch refuses it")
    call = case.call()
    call = call.replace(x=call.x.astype(BF16))
    function = torch.autocast(device, torch.bfloat16)(by_torch)
    stock = call.on_tensors(device, function)
    with override(strict=True):
        found = call.on_tensors(device, function)
    assert call.op in served()
    assert manners(found) == manners(stock)
    for name, value in stock.items():
        ours, value = (own.nan_to_num(0, 0, 0) for own in (found[name], value))
        assert (ours - value).norm() <= 0.02 * value.norm(), name


@each([case for case in SMALL if case.op != "rms_norm"])  # which falls through under torch.func
def test_higher_and_forward_derivatives_agree_with_stock(case):
    call = make(case.op, [min(n, 4) for n in case.shape], F64, **case.arguments)
    if call.arguments.get("training"):  # which torch.func cannot update
        call = call.replace(running_mean=None, running_var=None)
    leaves = call.tensors("cpu")[1]
    values, constants = tuple(leaves.values()), call.tensors("cpu", [])[0]
    x = constants["x"]

    def program(*values):
        return by_torch(call.op, **constants | dict(zip(leaves, values, strict=False)))

    def loss(*values):
        return program(*values).sin().sum()

    def derivatives():
        slopes = torch.autograd.grad(loss(*values), values, create_graph=True)
        second = torch.autograd.grad(sum(s.square().sum() for s in slopes), values)
        with forward_ad.dual_level():
            duals = [forward_ad.make_dual(v, v.detach().cos()) for v in values]
            tangent = forward_ad.unpack_dual(program(*duals)).tangent
        pair = torch.stack([x, x / 2])
        return {
            "second": second,
            "forward mode": tangent,
            "grad": torch.func.grad(loss, tuple(range(len(values))))(*values),
            "vmap": torch.func.vmap(program)(pair),
            "vmap of grad": torch.func.vmap(torch.func.grad(loss))(pair),
            "jvp": torch.func.jvp(program, (x,), (x.cos(),)),
            "jacrev": torch.func.jacrev(program)(x),
            "batched": torch.autograd.functional.jacobian(program, x, vectorize=True),
        }

    stock = derivatives()
    with override(strict=True):
        torch.testing.assert_close(derivatives(), stock)


def test_compiled_code_has_eagers_bits(device):
    calls = [case.call() for case in LAYERS]
    arguments, leaves = zip(*(call.tensors(device) for call in calls), strict=True)
    ops = [call.op for call in calls]

    def everything(arguments):
        return [by_torch(op, **given) for op, given in zip(ops, arguments, strict=True)]

    torch._dynamo.reset()
    with override(strict=True):
        results = torch.compile(everything, fullgraph=True)(arguments)
        torch.autograd.backward(results, [to_tensor(call.upstream, device) for call in calls])
    for call, given, own, result in zip(calls, arguments, leaves, results, strict=True):
        found = {name: leaf.grad for name, leaf in own.items()} | {"result": result}
        assert_all_same(found | {k: given[k] for k in RUNNING if k in given}, call.expected, call)


def test_a_compiled_model_serves_any_batch(device):
    def step(model, x, target):
        return {"loss": nn.functional.cross_entropy(model(x), target)}

    model = nn.Sequential(nn.BatchNorm1d(197), nn.LayerNorm(197)).to(device)
    models = model, copy.deepcopy(model)
    torch._dynamo.reset()
    steps = step, torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    with override(strict=True):
        for rows in (9, 33):
            x, target = to_tensor(sample((rows, 197)), device), torch.arange(rows, device=device)
            found = [f(m, x, target) for f, m in zip(steps, models, strict=True)]
            for own, m in zip(found, models, strict=True):
                own["loss"].backward()
                own |= {k: p.grad for k, p in m.named_parameters()} | dict(m.named_buffers())
            assert_all_same(*found)


@pytest.mark.gpu
@each(SMALL)
def test_a_cuda_graph_replays_both_passes(case):
    call, graph = case.call(), torch.cuda.CUDAGraph()
    (arguments, leaves), g = call.tensors("cuda"), to_tensor(call.upstream, "cuda")
    x = arguments["x"].detach()
    values = x.clone()
    with override(strict=True):
        call.check_gradients("cuda", by_torch)
        x.zero_()
        with capturing(graph):  # in which any wait is an error
            result = by_torch(call.op, **arguments)
            gradients = torch.autograd.grad(result, [*leaves.values()], g)
    x.copy_(values)
    graph.replay()
    found = dict(zip(leaves, gradients, strict=True), result=result)
    assert_all_same(found | {k: arguments[k] for k in RUNNING if k in arguments}, call.expected)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("F.cross_entropy(x, index)", "target 7 is out of range for 3 classes"),
        ("F.embedding_bag(index[None], x)", "samebits: 7 at position 1"),
    ],
)
def test_a_bad_index_on_cuda_is_named_and_fails_an_assertion(call, message):
    program = f"""
import torch, torch.nn.functional as F, samebits.torch
samebits.torch.enable()
x, index = torch.zeros(2, 3, device="cuda"), torch.tensor([0, 7], device="cuda")
{call}
torch.cuda.synchronize()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert message in run.stdout
    assert "device-side assert" in run.stderr


def test_learned_probabilities_get_their_gradient_in_any_mode():
    x, target = (torch.from_numpy(sample((9, 7), seed=s)).sin().requires_grad_() for s in (0, 1))
    expected = -x.detach().log_softmax(1) / 9
    for mode in (torch.no_grad, torch.inference_mode):
        with override(strict=True):
            loss = nn.functional.cross_entropy(x, target)
            with mode():
                torch.testing.assert_close(torch.autograd.grad(loss, target)[0], expected)


def test_a_sparse_embedding_bag_compiles():
    module, index = nn.EmbeddingBag(5, 3, sparse=True, mode="sum"), torch.tensor([[0, 4], [4, 1]])
    torch._dynamo.reset()
    with override(strict=True):
        torch.compile(module)(index).backward(torch.ones(2, 3))
    assert module.weight.grad.to_dense()[:, 0].tolist() == [1, 1, 0, 0, 2]
