"""Sorts every operator of torch's OpInfo into exact, served or reported, under `cover="all"`."""

import itertools
import warnings
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import samebits.torch

EXACT = set(Path(__file__).with_name("exact_operators.txt").read_text().split())


def samples_of(info, device):
    """A few with elements. One variant reads outside its view, which a copy does not have."""
    dtypes = [
        d for d in (torch.float32, torch.int64, torch.complex64) if info.supports_dtype(d, device)
    ]
    is_cpu_only = info.full_name == "sparse.mm.reduce" and device != "cpu"
    if not dtypes or is_cpu_only or info.variant_test_name == "partial_views":
        return []
    torch.manual_seed(0)

    def has_elements(sample):
        return all(
            x.numel() for x in tree_leaves((sample.input, sample.args)) if torch.is_tensor(x)
        )

    # For plain "cuda", this operator also has samples that torch itself refuses.
    if (info.name, device) == ("_softmax_backward_data", "cuda"):
        device = "cuda:0"
    return list(itertools.islice(filter(has_elements, info.sample_inputs(device, dtypes[0])), 6))


def outcome(info, sample):
    x, args, kwargs = tree_map_only(
        torch.Tensor, torch.clone, (sample.input, sample.args, sample.kwargs)
    )
    return info(x, *args, **kwargs)


def kinds_by_name(device):
    """Checks on the way that each call that is served has torch's result."""
    from torch.testing._internal.common_methods_invocations import op_db

    # The jiterator runs the user's own CUDA code.
    calls = [
        (info, s)
        for info in op_db
        if "jiterator" not in info.name
        for s in samples_of(info, device)
    ]
    kinds, served = {}, []
    with samebits.torch.override(cover="all"):
        for info, sample in calls:
            if kinds.setdefault(info.full_name, "exact") == "reported":
                continue
            samebits.torch.stats(reset=True)
            found = outcome(info, sample)
            counts = samebits.torch.stats()
            if counts["fell_through"]:
                kinds[info.full_name] = "reported"
            elif counts["served"]:
                kinds[info.full_name] = "served"
                served.append((info, sample, found))
    for info, sample, found in served:
        is_random = "dropout" in str(sample.kwargs) or info.name in ("normal", "multinomial")
        if not is_random:
            torch.testing.assert_close(
                {info.name: found},
                {info.name: outcome(info, sample)},
                atol=1e-3,
                rtol=1e-3,
                equal_nan=True,
            )
    return kinds


def test_only_the_listed_operators_pass_unnoticed(device):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kinds = kinds_by_name(device)
    assert {name for name, kind in kinds.items() if kind == "exact"} - EXACT == set()
    assert {kinds[name] for name in ("matmul", "einsum", "nn.functional.gelu", "sum")} == {"served"}
    assert {kinds[name] for name in ("nn.functional.conv2d", "fft.fft", "linalg.svd")} == {
        "reported"
    }
