"""Shows that a decoder's norms and log-probabilities for one sequence do not depend on its batch.

Needs transformers. The default cover leaves products and attention to torch, so the hidden states
and logits are computed once, and then go through the reductions in batches of each size.
"""

import argparse
import contextlib
from collections.abc import Callable

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import samebits.torch

BATCHES = (1, 2, 4, 16, 64)


def dependent_sequences(layer: Callable[[torch.Tensor], torch.Tensor], inputs: torch.Tensor) -> int:
    """How many sequences get other bits in some batch size than in the others."""
    results = [torch.cat([layer(batch) for batch in inputs.split(size)]) for size in BATCHES]
    differs = torch.stack([(result != results[0]).any(-1) for result in results])
    return int(differs.any(0).sum())


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=50_257,
        hidden_size=1024,
        intermediate_size=1024,
        num_hidden_layers=2,
        num_attention_heads=8,
    )
    with torch.device(device):
        model = LlamaForCausalLM(config)
        tokens = torch.randint(config.vocab_size, (max(BATCHES), 8))
    # The last position of each sequence, as in decoding.
    hidden = model.model(tokens).last_hidden_state[:, -1]
    logits = model.lm_head(hidden)
    entropy_terms = torch.special.entr(logits.softmax(-1))
    layers: dict[str, tuple[Callable[[torch.Tensor], torch.Tensor], torch.Tensor]] = {
        "RMSNorm": (model.model.norm, hidden * 3),
        "log_softmax": (lambda x: x.log_softmax(-1), logits),
        "logits less logsumexp": (lambda x: x - x.logsumexp(-1, keepdim=True), logits),
        # With a column for each sequence, as `weight @ hidden.T` gives. Stock torch adds up a
        # single column in another order than several, even on one CPU thread.
        "entropy down columns": (lambda x: x.T.contiguous().sum(0)[:, None], entropy_terms),
    }
    modes: dict[str, contextlib.AbstractContextManager[None]] = {
        "stock torch": contextlib.nullcontext(),
        "samebits": samebits.torch.override(strict=True),
    }
    for mode_name, mode in modes.items():
        with mode:
            for name, (layer, inputs) in layers.items():
                count = dependent_sequences(layer, inputs)
                print(
                    f"{mode_name}, {name}: {count} of {len(inputs)} sequences depend on the batch"
                )


if __name__ == "__main__":
    main()
