"""Casts and products fold into compiled reductions: the bits stay, and the float32 buffer goes."""

import pytest
import torch
import torch.nn.functional as F
from functorch.compile import make_boxed_func
from support import sample
from torch._inductor import compile_fx, config
from torch._inductor.utils import run_and_get_code

from samebits.torch import override, stats

SHAPE = (6, 10, 331)


@pytest.fixture(autouse=True)
def fresh_state():
    torch._dynamo.reset()
    with (
        config.patch(fx_graph_cache=False),
        torch._functorch.config.patch(enable_autograd_cache=False),
    ):
        yield


def values(device, dtype=torch.bfloat16, shape=SHAPE, seed=0):
    return torch.from_numpy(sample(shape, seed=seed)).to(device, dtype)


def assert_same_bits(actual, expected):
    for index, (a, b) in enumerate(zip(actual, expected, strict=True)):
        assert (a.dtype, a.shape) == (b.dtype, b.shape), index
        assert torch.equal(*(t.detach().flatten().clone().view(torch.uint8) for t in (a, b))), index


class Traced:
    """Compiles up to Inductor's code generation, which is slow, and runs the graphs as they are."""

    def __init__(self, function, **options):
        self.function, self.graphs = function, []
        self.compiled = torch.compile(function, backend=self._backend, fullgraph=True, **options)

    def _backend(self, graph, inputs):
        def keep(module, *args, **kwargs):
            self.graphs.append(module.graph)
            return make_boxed_func(module.forward)

        return compile_fx.compile_fx(graph, inputs, inner_compile=keep)

    def check(self, *inputs, **settings):
        """Compares results, gradients and counts of calls with those of eager code."""

        def run(function):
            stats(reset=True)
            results = list(function(*inputs))
            if leaves := [x for x in inputs if x.requires_grad]:
                grads = [values(r.device, r.dtype, r.shape, seed=9) for r in results]
                results += torch.autograd.grad(results, leaves, grads)
            counts = stats()
            # A fused gradient is an operator, and so is counted, only in a graph.
            counts["served"].pop("cross_entropy_backward", None)
            counts["served"].pop("logsumexp_backward", None)
            return results, counts

        with override(strict=True, **settings):
            self.compiled(*inputs)  # tracing may count calls of its own
            (actual, counts), (expected, eager_counts) = run(self.compiled), run(self.function)
        assert_same_bits(actual, expected)
        assert counts == eager_counts
        return self

    def calls(self):
        return [n for graph in self.graphs for n in graph.nodes if "samebits" in str(n.target)]

    def wide_buffers(self):
        """The large float32 tensors that the opaque calls read or write, or that are saved."""
        nodes = [n for call in self.calls() for n in (call, *call.all_input_nodes)]
        nodes += [n for graph in self.graphs[1:] for n in graph.find_nodes(op="placeholder")]
        return {
            node.name
            for node in nodes
            if isinstance(value := node.meta.get("val"), torch.Tensor)
            and value.dtype == torch.float32
            and value.numel() >= 1000
        }


def with_specials(x):
    x[0, 0, :3], x[0, 1, 0], x[0, 2], x[0, 3] = torch.inf, torch.nan, -0.0, 1e-21
    return x


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_widening_cast_folds_into_each_reduction(device, dtype):
    def program(x):
        x = x.float()
        plain = (torch.sum, torch.nansum, torch.mean, torch.nanmean, torch.prod, torch.logsumexp)
        others = (torch.amax, torch.amin, torch.argmax, torch.argmin, torch.var, torch.std)
        return (
            *(reduce(x, 2) for reduce in (*plain, *others)),
            *(reduce(x[1:]) for reduce in (torch.sum, torch.mean, torch.prod)),
            *(torch.linalg.vector_norm(x, order, (0, 2)) for order in (1, 2, 3, torch.inf)),
            *torch.var_mean(x, 2, correction=0, keepdim=True),
            *torch.std_mean(x, 2),
        )

    assert not Traced(program).check(with_specials(values(device, dtype))).wide_buffers()


def test_the_casts_around_a_loss_and_its_gradient_fold(device):
    target = torch.arange(60, device=device).view(6, 10) * 5

    def program(x, y, z):
        return (
            F.cross_entropy(x.float().view(-1, 331), target.view(-1)),
            F.cross_entropy(
                y.float()[:, 1:].reshape(-1, 331), target[:, 1:].flatten(), label_smoothing=0.1
            ),
            z.float().logsumexp(2),
        )

    leaves = [values(device, seed=seed).requires_grad_() for seed in range(3)]
    assert not Traced(program).check(*leaves).wide_buffers()
    squares = Traced(lambda x, y: [F.mse_loss(x.float(), y.float())])
    assert not squares.check(values(device), values(device, seed=1)).wide_buffers()


def language_model_head(x, weight, bias):
    logits = torch.addmm(bias, x.flatten(0, 1), weight.T).unflatten(0, x.shape[:2]).float()
    target = torch.arange(x.shape[0] * x.shape[1], device=x.device) * 5
    return [F.cross_entropy(logits.view(-1, len(weight)), target)]


def head_inputs(device, vocabulary, batch=6):
    shapes = [(batch, 10, 16), (vocabulary, 16), (vocabulary,)]
    return [values(device, shape=shape).requires_grad_() for shape in shapes]


def pitch_of_gradient(traced):
    (call,) = (call for call in traced.calls() if "class_loss_backward" in call.name)
    return call.meta["val"].stride(0)


@pytest.mark.parametrize(("vocabulary", "pitch"), [(1027, 1088), (1088, 1088), (331, 331)])
def test_products_read_a_loss_gradient_in_aligned_rows(device, vocabulary, pitch):
    traced = Traced(language_model_head).check(*head_inputs(device, vocabulary), cover="all")
    assert pitch_of_gradient(traced) == pitch


def test_a_gradient_that_leaves_the_graph_has_no_gaps(device):
    target = torch.arange(60, device=device)
    traced = Traced(lambda x: [F.cross_entropy(x, target)])
    traced.check(values(device, shape=(60, 1027)).requires_grad_())
    assert pitch_of_gradient(traced) == 1027


def test_a_gradient_whose_classes_merge_with_another_axis_has_no_gaps():
    def program(weight, hidden):  # there are as many tokens as classes
        logits = (weight @ hidden).view(2, 1027, -1).permute(2, 0, 1).reshape(-1, 1027)
        return [F.cross_entropy(logits, torch.arange(len(logits)) % 1027)]

    inputs = [values("cpu", shape=shape).requires_grad_() for shape in [(2054, 4), (4, 1027)]]
    assert pitch_of_gradient(Traced(program).check(*inputs)) == 1027


@pytest.mark.parametrize("cover", ["reductions", "all"])
def test_generated_code_takes_the_aligned_rows(device, cover):
    compiled = torch.compile(language_model_head, fullgraph=True)
    for batch in (6, 7):  # the second makes the batch dynamic
        inputs = head_inputs(device, 1027, batch)
        with override(cover=cover):
            actual, code = run_and_get_code(torch.autograd.grad, compiled(*inputs), inputs)
            expected = torch.autograd.grad(language_model_head(*inputs), inputs)
        assert "pitch=1088" in "".join(code)
        (assert_same_bits if cover == "all" else torch.testing.assert_close)(actual, expected)


def test_a_widening_cast_folds_through_views(device):
    def program(x):
        return (
            x.float().view(-1, 331).sum(1),
            x.float()[:, :-1].reshape(-1, 331).logsumexp(1),
            x[:, ::2, 1:].float().view(-1).sum(),  # only the cast makes this view possible
            x.float().transpose(0, 2).unsqueeze(0).expand(2, -1, -1, -1).mean((1, 2)),
            x.float()[2].contiguous().amax(1),
        )

    assert not Traced(program).check(values(device)).wide_buffers()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_casts_fold_on_both_sides(device, dtype):
    def program(x):
        return (
            x.float().softmax(2).to(dtype),
            F.log_softmax(x, 1, dtype=torch.float32).view(60, -1).to(dtype),
            x.float().sum(0).to(dtype),
            x.float().mean(0).to(dtype),
        )

    assert not Traced(program).check(values(device, dtype)).wide_buffers()


def test_a_narrowing_cast_folds_through_the_gradient_of_a_slice(device):
    def program(x):
        background = torch.full(SHAPE, 0.1, device=x.device)
        return (
            background.slice_scatter(x.float()[:, 1:].softmax(2), 1, 1).bfloat16(),
            background.select_scatter(x.float().sum(0), 0, 2).bfloat16(),
        )

    assert not Traced(program).check(values(device)).wide_buffers()


def test_a_result_that_is_needed_in_float32_stays_so(device):
    def program(x):
        y = x.float().softmax(2)
        return y, y.bfloat16(), x.float().log_softmax(2).half(), x.float().var(0).bfloat16()

    traced = Traced(program).check(values(device))
    assert traced.wide_buffers() == {call.name for call in traced.calls()}
    assert len(traced.calls()) == 3


@pytest.mark.parametrize("order", ["tree", "inner_tree"])
def test_squares_and_products_fold(device, order):
    def program(x, y, wide, long):
        return (
            x.float().pow(2).mean(-1, keepdim=True),
            x.float().square().sum((1, 2)),
            (x.float() * y.float()).mean((1, 0), keepdim=True),
            (x.float() * y.float()[0, 0]).sum(2),
            (x.float()[:, :1] * y.float()[:, 0]).sum(2),
            (wide * x).sum(2),
            wide.square().mean(),
            long.float().square().mean(),
        )

    x, y = with_specials(values(device)), values(device, torch.float16, seed=1)
    wide, long = values(device, torch.float32, seed=2), values(device, shape=(100_003,))
    traced = Traced(program).check(x, y, wide, long, order=order)
    assert all("of_products" in call.name for call in traced.calls())
    assert len(traced.wide_buffers()) == 1  # the input `wide`


def test_what_would_change_bits_or_cost_more_does_not_fold(device):
    def program(x, wide):
        return (
            (x * x).sum(2),  # its products are rounded to bfloat16
            (x.float() * x.float()).sum(2, dtype=torch.float64),
            wide.pow(3).sum(2),
            (wide * 3).sum(2),
            (wide * wide[:, :, :1]).sum(2),
            wide.square().sum((0, 2)),
            wide.transpose(0, 1).square().sum(),
            ((wide + 1) * (wide - 1)).sum(2),
            x.float().sum(2, dtype=torch.float16),
        )

    traced = Traced(program).check(values(device), values(device, torch.float32, seed=1))
    assert not any("of_products" in call.name for call in traced.calls())


def rms_norm(x, weight):
    wide = x.float()
    return [weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)]


def test_a_hand_written_rms_norm_trains_without_a_float32_buffer(device):
    x, weight = values(device).requires_grad_(), values(device, shape=(331,)).requires_grad_()
    traced = Traced(rms_norm).check(x, weight)
    assert len(traced.graphs) == 2
    assert not traced.wide_buffers()


def test_dynamic_shapes_need_one_graph(device):
    def program(x):
        rows = x.float().view(-1, x.shape[2])
        return rows.square().mean(1), rows.softmax(1).to(x.dtype), (rows * x[0, 0]).sum(1)

    traced = Traced(program, dynamic=True)
    for shape in (SHAPE, (3, 7, 100)):
        traced.check(values(device, shape=shape))
    assert len(traced.graphs) == 1
    assert all(call.args[0].meta["val"].dtype == torch.bfloat16 for call in traced.calls())


def test_generated_code_allocates_nothing_for_a_folded_call(device):
    def program(x):
        return x.float().pow(2).mean(-1), x.float().view(60, -1).softmax(1).bfloat16()

    x, passes = values(device), compile_fx.joint_graph_passes
    compiled = torch.compile(program, fullgraph=True)
    with override(strict=True):
        results, (code,) = run_and_get_code(compiled, x)
        assert_same_bits(results, program(x))
    assert f"empty_strided_{device}((" not in code
    assert compile_fx.joint_graph_passes is passes
    # The code outlives the block, and then calls torch's own kernels.
    stats(reset=True)
    assert_same_bits(compiled(x)[:1], program(x)[:1])
    assert not stats()["served"]
