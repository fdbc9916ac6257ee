"""Torch's own samples and error inputs, under the override in strict mode, against stock torch."""

import contextlib
import functools
import itertools
import warnings

import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits.torch

NAMES = """sum nansum mean nanmean prod amax amin aminmax max min argmax argmin any all
count_nonzero var std var_mean std_mean logsumexp softmax log_softmax scatter_add scatter_reduce
index_add index_reduce index_put"""
# OpInfo's name, and the name in stats() where that differs.
OPERATORS = {
    **dict.fromkeys(NAMES.split()),
    "linalg.vector_norm": "vector_norm",
    "nn.functional.rms_norm": "rms_norm",
    "_segment_reduce": "segment_reduce",
    "_softmax_backward_data": "softmax_backward",
    # These reduce in their backward passes.
    "nn.functional.embedding": "embedding_dense_backward",
    "gather": "scatter_add",
    "index_select": "index_add",
    "__getitem__": "index_put",
}
LAYERS = """layer_norm group_norm instance_norm batch_norm cross_entropy nll_loss mse_loss l1_loss
smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits embedding_bag"""
DTYPES = [
    torch.float64,
    torch.float32,
    torch.bfloat16,
    torch.int32,
    torch.uint8,
    torch.bool,
    torch.complex64,
]
TOLERANCES = {torch.bfloat16: 6e-2, torch.float32: 1e-4, torch.complex64: 1e-4}


@functools.cache
def infos(name):
    from torch.testing._internal.common_methods_invocations import op_db

    found = [op for op in op_db if op.name == name and op.variant_test_name != "binary"]
    assert found
    return found


def is_covered(info, dtype, sample):
    """Mirrors the list in docs/torch.md."""
    if dtype.is_complex and info.name in ("logsumexp", "nn.functional.rms_norm"):
        return False
    if dtype.is_complex and info.name in ("scatter_reduce", "index_reduce"):
        return info.variant_test_name in ("sum", "mean")
    if info.name == "_softmax_backward_data":
        return sample.args[-1] == dtype  # stock torch fails on its other samples
    return not sample.kwargs.get("sparse")


def stock_miscounts_ties(info, sample):
    """It counts an old value that is not included. test_gradients.py has the right values."""
    return (
        info.variant_test_name in ("amax", "amin")
        and not sample.kwargs.get("include_self", True)
        and torch.isin(sample.input.double(), sample.args[2].double()).any()
    )


def call(function, sample, **more):
    x, args = tree_map_only(torch.Tensor, torch.clone, (sample.input, sample.args))
    return function(x, *args, **sample.kwargs, **more)


def with_gradients(function, sample):
    result = call(function, sample)
    outputs = [t for t in tree_leaves(result) if t.requires_grad]
    inputs = [
        t for t in tree_leaves((sample.input, sample.args)) if getattr(t, "requires_grad", False)
    ]
    if not outputs or function.__name__ == "aminmax":
        return tree_leaves(result), []
    weights = [
        torch.arange(t.numel(), device=t.device).cos().view(t.shape).to(t.dtype) for t in outputs
    ]
    if "segment_reduce" in function.__name__:
        weights = [w.abs() for w in weights]  # stock torch's ties share only a positive gradient
    return tree_leaves(result), torch.autograd.grad(outputs, inputs, weights, allow_unused=True)


def assert_alike(actual, expected, dtype, sample):
    tolerance = TOLERANCES.get(dtype, 1e-9)
    for ours, theirs in zip(actual, expected, strict=True):
        if theirs is None:
            assert ours is None
            continue
        finite = theirs.detach()[theirs.isfinite()].to(torch.complex128).abs()
        scale = max(1, finite.max().item()) if finite.numel() else 1
        tolerance = max(tolerance, TOLERANCES.get(theirs.dtype, 0))
        torch.testing.assert_close(
            ours,
            theirs,
            rtol=tolerance,
            atol=tolerance * scale,
            equal_nan=True,
            msg=lambda text: f"{text}\n{sample}",
        )


def real_strides(t):
    return [
        stride
        for stride, extent in zip(t.stride(), t.shape, strict=True)
        if extent > 1 and t.numel()
    ]


@pytest.fixture(autouse=True)
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@pytest.mark.parametrize("name", OPERATORS)
def test_samples_forward_and_backward(name, device):
    samebits.torch.stats(reset=True)
    for info, dtype in itertools.product(infos(name), DTYPES):
        if not info.supports_dtype(dtype, device):
            continue
        grad = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
        samples = [
            s
            for s in info.sample_inputs(device, dtype, requires_grad=grad)
            if is_covered(info, dtype, s)
        ]
        samples += [sample.noncontiguous() for sample in samples if dtype == torch.float32]
        stock = [with_gradients(info.op, sample) for sample in samples]
        with samebits.torch.override(strict=True):
            ours = [with_gradients(info.op, sample) for sample in samples]
        for sample, (results, grads), (stock_results, stock_grads) in zip(
            samples, ours, stock, strict=True
        ):
            assert_alike(results, stock_results, dtype, sample)
            if not stock_miscounts_ties(info, sample):
                assert_alike(grads, stock_grads, dtype, sample)
            assert list(map(real_strides, results)) == list(map(real_strides, stock_results))
    counts = samebits.torch.stats()
    assert counts["served"][OPERATORS[name] or name] > 0
    assert not counts["fell_through"]


@pytest.mark.parametrize("name", LAYERS.split())
def test_samples_of_layers(name, device):
    samebits.torch.stats(reset=True)
    info = infos(f"nn.functional.{name}")[0]
    for sample in info.sample_inputs(device, torch.float64, requires_grad=True):
        if sample.kwargs.get("sparse") or sample.kwargs.get("max_norm"):
            continue
        found = []
        for scope in (contextlib.nullcontext(), samebits.torch.override(strict=True)):
            # Each run updates running statistics of its own.
            copy = sample.transform(lambda t: t.clone() if torch.is_tensor(t) else t)
            with scope:
                found.append(tree_leaves(with_gradients(info.op, copy)))
        assert_alike(found[1], found[0], torch.float64, sample)
    assert samebits.torch.stats()["served"][name] > 0


@pytest.mark.parametrize("name", OPERATORS)
def test_out_and_in_place(name, device):
    for info in infos(name):
        for sample in info.sample_inputs(device, torch.float32):
            if not is_covered(info, torch.float32, sample):
                continue
            expected = tree_leaves(call(info.op, sample))
            with samebits.torch.override(strict=True):
                assert_alike(
                    tree_leaves(call(info.inplace_variant or info.op, sample)),
                    expected,
                    torch.float32,
                    sample,
                )
                if not info.supports_out:
                    continue
                for make in (lambda t: t.new_empty(0), lambda t: t.new_empty(*t.shape, 2)[..., 0]):
                    outs = tuple(map(make, expected))
                    returned = call(info.op, sample, out=outs if len(outs) > 1 else outs[0])
                    assert all(a is b for a, b in zip(tree_leaves(returned), outs, strict=True))
                    assert_alike(outs, expected, torch.float32, sample)


@pytest.mark.parametrize("strict", [False, True])
def test_error_inputs(strict, device):
    cases = [
        (info, case)
        for name in OPERATORS
        for info in infos(name)
        if info.error_inputs_func
        for case in info.error_inputs(device)
    ]
    assert len(cases) > 30
    with samebits.torch.override(strict=strict):
        for info, case in cases:
            sample = case.sample_input
            with pytest.raises(case.error_type, match=None if strict else case.error_regex or None):
                info.op(sample.input, *sample.args, **sample.kwargs)
