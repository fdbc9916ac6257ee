"""Unchanged models under `cover="all"`: random ones of each kind, and pretrained ones."""

import copy
import re
import runpy
import sys
from pathlib import Path

import pytest
import torch
from support import capturing

import samebits as sb
import samebits.torch

EXAMPLES = Path(__file__).parents[2] / "examples"
SIZES = {"vocab_size": 301, "hidden_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
GATED = SIZES | {"intermediate_size": 200, "num_key_value_heads": 2, "head_dim": 24}
CONFIGS = {
    "llama": GATED,
    "qwen3": GATED,
    "gemma3_text": GATED
    | {"sliding_window": 19, "layer_types": ["sliding_attention", "full_attention"]},
    "mixtral": GATED | {"num_local_experts": 4, "experts_implementation": "eager"},
    "gpt2": SIZES | {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0},
    "bert": SIZES | {"intermediate_size": 200},
}
each_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)


def strictly():
    return samebits.torch.override(strict=True, cover="all")


def new_model(kind, dtype):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForMaskedLM

    torch.manual_seed(0)
    config = AutoConfig.for_model(kind, **CONFIGS[kind], initializer_range=0.2)
    auto = AutoModelForMaskedLM if kind == "bert" else AutoModelForCausalLM
    return auto.from_config(config, dtype=dtype).eval()


def sequences_on(device):
    generator = torch.Generator().manual_seed(1)
    return [torch.randint(3, 301, (n,), generator=generator).to(device) for n in (37, 5, 58)]


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLES / "same_logits.py"))


@each_dtype
@pytest.mark.parametrize("kind", CONFIGS)
@torch.no_grad()
def test_logits_are_the_same_however_they_are_computed(kind, dtype, device, example):
    model, sequences = new_model(kind, dtype), sequences_on(device)
    stock = model(sequences[0][None].cpu()).logits[0]
    with strictly():
        on_cpu = model(sequences[0][None].cpu()).logits[0]
        model.to(device)
        ways = [("alone", model(sequences[0][None]).logits[0])]
        if kind == "bert":
            ways += [
                (side, example["in_padded_batch"](model, sequences, side))
                for side in ("left", "right")
            ]
        else:
            ways += example["other_ways"](model, sequences)
            each = [example["continuations"](model, [tokens])[0] for tokens in sequences]
            assert each == example["continuations"](model, sequences)
    assert [way for way, logits in ways if not torch.equal(logits.cpu(), on_cpu)] == []
    assert (on_cpu - stock).norm() < stock.norm() * (1e-4 if dtype == torch.float32 else 0.1)


def trained(model, device, autocast):
    model = copy.deepcopy(model).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    batches = torch.randint(20, (20, 3, 24), generator=torch.Generator().manual_seed(2))
    losses = []
    with strictly():
        for tokens in batches.to(device):
            with torch.autocast(device, torch.bfloat16, enabled=autocast):
                losses.append(model(tokens, labels=tokens).loss)
            losses[-1].backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
    assert losses[-1] < losses[0] * 0.8
    return {name: weight.detach().cpu() for name, weight in model.named_parameters()}


@pytest.mark.parametrize(
    ("kind", "dtype", "autocast"),
    [
        ("llama", torch.float32, False),
        ("qwen3", torch.bfloat16, False),
        ("gpt2", torch.float32, False),
        ("llama", torch.float32, True),
    ],
    ids=str,
)
def test_twenty_steps_give_the_same_weights(kind, dtype, autocast, device):
    model, threads = new_model(kind, dtype), torch.get_num_threads()
    found = trained(model, device, autocast)
    try:
        torch.set_num_threads(1)
        sb.set_num_threads(1)
        # Torch's autocast converts other operators on each device.
        again = trained(model, device if autocast else "cpu", autocast)
    finally:
        torch.set_num_threads(threads)
        sb.set_num_threads(0)
    assert [name for name in found if not torch.equal(found[name], again[name])] == []


@pytest.mark.gpu
@torch.no_grad()
def test_a_cuda_graph():
    model, tokens = new_model("llama", torch.bfloat16).cuda(), sequences_on("cuda")[0][None]
    mask = torch.ones(1, 1, 37, 37, dtype=torch.bool, device="cuda").tril()
    with strictly():
        expected = model(tokens.flip(1)).logits
        model(tokens, attention_mask=mask)
        graph = torch.cuda.CUDAGraph()
        with capturing(graph):
            logits = model(tokens, attention_mask=mask).logits
    tokens.copy_(tokens.flip(1))
    graph.replay()
    assert torch.equal(logits, expected)


def output_of(name, monkeypatch, capsys):
    """On the CPU and in this process, which has imported transformers already."""
    monkeypatch.setattr(sys, "argv", [name, "--device=cpu"])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    return capsys.readouterr().out


def test_distilgpt2(monkeypatch, capsys):
    output = output_of("same_logits.py", monkeypatch, capsys)
    assert re.findall(r"samebits, .*: (\w+)", output) == 2 * (6 * ["0"] + ["True"]), output
    assert re.search(r"stock torch, .*: [1-9]\d* of", output)


def test_minilm(monkeypatch, capsys):
    assert "samebits: 0 of 1152" in output_of("same_embeddings.py", monkeypatch, capsys)
