"""No reduction of Inductor's own runs unnoticed under the override."""

import subprocess
import sys

import pytest
import torch
from support import sample
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass

import samebits.torch
from samebits.torch import FallthroughError, override

aten = torch.ops.aten
X = torch.from_numpy(sample((8, 3001)))

# A process traces Inductor's patterns once, so this needs a fresh one.
HAND_WRITTEN_SOFTMAX = """
import contextlib, sys, torch, samebits.torch
from torch._dynamo.exc import BackendCompilerFailed
from torch._inductor import config
from torch._inductor.fx_passes import post_grad

device = sys.argv[1]
config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = False
if device == "cpu":
    post_grad.prepare_softmax_extra_check = lambda match: True  # which asks for a GPU

def softmax(x):
    e = (x - x.amax(-1, keepdim=True)).exp()
    return e, e.sum(-1, keepdim=True)

def sampler(x):
    p = torch.nn.functional.softmax(x, dim=-1)
    return torch.argmax(p / torch.empty_like(p).exponential_(1), dim=-1, keepdim=True)

def final_graph(function=softmax):
    graphs = []

    def stop(graph):  # a CPU could not compile the fused form
        graphs.append(str(graph))
        raise InterruptedError

    torch._dynamo.reset()
    with config.patch(post_grad_custom_post_pass=stop), contextlib.suppress(BackendCompilerFailed):
        torch.compile(function)(x)
    return graphs[0]

x = torch.randn(256, 3001, device=device)
with samebits.torch.override(strict=True):
    assert "prepare_softmax_online" not in final_graph()
assert "prepare_softmax_online" in final_graph()
with samebits.torch.override(strict=True):
    assert "prepare_softmax_online" not in final_graph()
    assert "samebits.aten__softmax" in final_graph(sampler)
    if device == "cuda":
        e, total = torch.compile(softmax)(x)
        assert torch.equal(total, samebits.sum(e, -1, keepdims=True))
"""


@pytest.fixture(autouse=True)
def fresh_state():
    torch._dynamo.reset()
    samebits.torch.stats(reset=True)


def test_a_hand_written_softmax_keeps_its_sums_and_stock_torch_its_pattern(device):
    command = [sys.executable, "-c", HAND_WRITTEN_SOFTMAX, device]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


class PutsBackTheSum(CustomGraphPass):
    """A user's pass, which gives Inductor a sum after the decompositions have run."""

    def __call__(self, graph):
        for node in graph.nodes:
            if "aten_sum_dim_IntList" in str(node.target):
                node.target = aten.sum.dim_IntList

    def uuid(self):
        return "puts back the sum"


def test_an_escaped_reduction_is_counted_or_refused_on_every_run(device):
    x, compiled = X.to(device), torch.compile(lambda x: x.sum(1))
    with config.patch(post_grad_custom_post_pass=PutsBackTheSum()):
        for _ in ("compiled", "loaded from the cache"):
            torch._dynamo.reset()
            counters.clear()
            with override():
                compiled(x), compiled(x)
            assert samebits.torch.stats(reset=True) == {"served": {}, "fell_through": {"sum": 2}}
            with override(strict=True), pytest.raises(FallthroughError, match="sum: Inductor"):
                compiled(x)
        assert counters["inductor"]["fxgraph_cache_hit"] == 1
        torch.testing.assert_close(compiled(x), x.sum(1), rtol=1e-4, atol=1e-2)


def test_the_older_scatter_is_refused_when_compiled_too(device):
    x, index = X[0].to(device), torch.zeros(5, dtype=torch.int64, device=device)
    with override(strict=True), pytest.raises(FallthroughError, match="scatter"):
        torch.compile(lambda x: x.scatter(0, index, 2.0, reduce="add"))(x)


def test_a_backward_graph_from_before_the_block_is_refused(device):
    x = X[0, :1].to(device).requires_grad_()
    compiled, grad = torch.compile(lambda x: x.expand(3001) * 2), X[1].to(device)
    compiled(x).backward(grad)
    result = compiled(x)
    with override(strict=True), pytest.raises(FallthroughError, match="sum: Inductor"):
        result.backward(grad)


def test_what_stays_outside_does_not_raise(device):
    def model(x, target):
        F = torch.nn.functional
        image = F.max_pool2d(F.avg_pool2d(x.view(1, 2, 8, 8), 2), 2)
        rows = x.cumsum(1).index_put((target,), x[0])
        return F.cross_entropy(torch.max(rows, x), target) + image.flatten() @ x[0, :8]

    x = X[:, :16].to(device).contiguous().requires_grad_()
    with override(strict=True):
        torch.compile(model, fullgraph=True)(x, torch.arange(8, device=device)).backward()
    assert samebits.torch.stats()["served"]


def test_only_what_was_compiled_while_off_is_dropped():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    compiled = torch.compile(lambda x: x.sum(), backend=backend)
    counters.clear()
    with override():
        pass
    compiled(X)
    counters.clear()
    for _ in range(2):
        with override():
            compiled(X)
        assert len(graphs) == 2
