"""Times a 1B-class decoder and two training steps under `cover="all"`, beside stock torch."""

import argparse
import contextlib
import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from tables import Row, write_csv
from torch.nn.attention import SDPBackend, sdpa_kernel
from training import Training
from transformers import AutoConfig, AutoModelForCausalLM, DynamicCache, StaticCache

import samebits.torch

Step = Callable[[], object]

# The sizes of Llama 3.2 1B.
SIZES = {"hidden_size": 2048, "intermediate_size": 8192}
SIZES |= {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128_256}
ROUNDS, STEPS_PER_ROUND = 8, 3
SPARE = 64  # positions in a static cache, of which each step takes one
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# A CPU takes fewer layers and tokens, in float32, and does not train.
LAYERS, CONTEXT, DTYPE = (16, 1024, torch.bfloat16) if DEVICE == "cuda" else (2, 32, torch.float32)


def milliseconds(step: Step) -> float:
    """One round. An untimed step comes first, since the other library has just had its turn."""
    step()
    getattr(torch, DEVICE).synchronize()
    start = time.perf_counter()
    for _ in range(STEPS_PER_ROUND):
        step()
    getattr(torch, DEVICE).synchronize()
    return round((time.perf_counter() - start) / STEPS_PER_ROUND * 1e3, 2)


def random_tokens(*shape: int) -> torch.Tensor:
    return torch.randint(SIZES["vocab_size"], shape, device=DEVICE)


def prefill(model: Any, batch: int) -> Step:
    return functools.partial(model, random_tokens(batch, 2 * CONTEXT), logits_to_keep=1)


def eager_decoding(model: Any, batch: int) -> Step:
    cache = DynamicCache(config=model.config)
    model(random_tokens(batch, CONTEXT), past_key_values=cache, logits_to_keep=1)
    # cuDNN would build a kernel for each new length, which takes far longer than the step.
    without_cudnn = sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION])
    step: Step = functools.partial(
        without_cudnn(model), random_tokens(batch, 1), past_key_values=cache
    )
    return step


def decoding_in_a_graph(model: Any, batch: int) -> Step:
    cache = StaticCache(config=model.config, max_cache_len=CONTEXT + SPARE)
    model(random_tokens(batch, CONTEXT), past_key_values=cache, logits_to_keep=1)
    mask = (torch.arange(CONTEXT + SPARE, device=DEVICE) <= CONTEXT).expand(batch, 1, 1, -1)
    inputs = {"attention_mask": mask, "position_ids": mask.sum(-1)[:, 0] - 1}
    step = functools.partial(model, random_tokens(batch, 1), past_key_values=cache, **inputs)
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    # The graph uses the step's tensors, which must stay alive.
    return lambda: (graph.replay(), step)  # type: ignore[func-returns-value]


def timed(case: str, prepare: Callable[[], Step]) -> Row:
    """The best round of each library. They take turns, since the host's speed drifts."""
    scopes: dict[str, Callable[[], Any]] = {
        "torch_ms": contextlib.nullcontext,
        "samebits_ms": functools.partial(samebits.torch.override, cover="all"),
    }
    row: Row = {"case": case, **dict.fromkeys(scopes, math.inf)}
    steps: dict[str, Step] = {}
    for _, (name, scope) in itertools.product(range(ROUNDS), scopes.items()):
        with scope():
            if name not in steps:
                steps[name] = prepare()
            row[name] = min(row[name], milliseconds(steps[name]))
    row["fell_through"] = " ".join(samebits.torch.stats(reset=True)["fell_through"])
    print(*row.values(), f"{row['samebits_ms'] / row['torch_ms']:.2f}", sep=", ", flush=True)
    return row


def all_rows() -> Iterator[Row]:
    config = AutoConfig.for_model("llama", **SIZES, num_hidden_layers=LAYERS)
    with torch.device(DEVICE):
        model = AutoModelForCausalLM.from_config(config, dtype=DTYPE).eval()
    in_graphs = (1, 32) if DEVICE == "cuda" else ()
    for kind, batches in (
        (prefill, (4,)),
        (decoding_in_a_graph, in_graphs),
        (eager_decoding, (1, 8)),
    ):
        for batch in batches:
            with torch.no_grad():
                case = f"{kind.__name__.replace('_', ' ')} of {batch}"
                row = timed(case, functools.partial(kind, model, batch))
            yield row
    for name in ("qwen3", "gpt2") if DEVICE == "cuda" else ():
        training = Training(name, "cuda", False)
        yield timed(f"training {name}", lambda training=training: training.step)  # type: ignore[misc]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    arguments = parser.parse_args()
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "CPU")
    write_csv(arguments.csv, list(all_rows()))


if __name__ == "__main__":
    main()
