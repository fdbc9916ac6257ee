"""Shows that a language model's logits for a prompt do not depend on how it is run.

Needs transformers, and downloads the model from Hugging Face unless `--model` names a folder.
"""

import argparse
import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import samebits.torch

PROMPTS = [
    "The order of a sum decides its last bits, and so",
    "Once upon a time",
    "A training run that can be repeated exactly is much easier to debug than one that",
]


def padded(sequences: list[Tensor], side: str) -> dict[str, Tensor]:
    def stacked(rows: list[Tensor]) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)

    mask = stacked([torch.ones_like(tokens) for tokens in sequences])
    return {"input_ids": stacked(sequences), "attention_mask": mask}


def in_padded_batch(model: Any, sequences: list[Tensor], side: str) -> Tensor:
    batch = padded(sequences, side)
    mask = batch["attention_mask"]
    logits: Tensor = model(**batch, position_ids=(mask.cumsum(1) - 1).clamp(min=0)).logits
    return logits[0, mask[0].bool()]


def in_chunks(model: Any, tokens: Tensor, length: int) -> Tensor:
    cache = DynamicCache(config=model.config)
    chunks = tokens[None].split(length, 1)
    return torch.cat([model(chunk, past_key_values=cache).logits[0] for chunk in chunks])


def on_one_thread(model: Any, tokens: Tensor) -> Tensor:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    samebits.set_num_threads(1)
    logits: Tensor = model(tokens[None]).logits[0]
    torch.set_num_threads(threads)
    samebits.set_num_threads(0)
    return logits


def other_ways(model: Any, sequences: list[Tensor]) -> Iterator[tuple[str, Tensor]]:
    """The first sequence's logits."""
    tokens = sequences[0]
    yield "in a batch", model(torch.stack([tokens, tokens.flip(0)])).logits[0]
    yield "padded on the left", in_padded_batch(model, sequences, "left")
    yield "padded on the right", in_padded_batch(model, sequences, "right")
    yield "in chunks", in_chunks(model, tokens, 5)
    yield "decoded with a cache", in_chunks(model, tokens, 1)
    yield "on one thread", on_one_thread(model, tokens)


def continuations(model: Any, sequences: list[Tensor]) -> list[list[int]]:
    settings = {"max_new_tokens": 6, "min_new_tokens": 6, "do_sample": False, "pad_token_id": 0}
    tokens: list[list[int]] = model.generate(**padded(sequences, "left"), **settings)[
        :, -6:
    ].tolist()
    return tokens


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--dtype", nargs="+", default=["bfloat16", "float32"])
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    sequences = [torch.tensor(tokenizer.encode(text), device=arguments.device) for text in PROMPTS]
    for dtype in arguments.dtype:
        model: Any = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
        model.to(arguments.device)
        ours = samebits.torch.override(strict=True, cover="all")
        for name, context in (("stock torch", contextlib.nullcontext()), ("samebits", ours)):
            with context:
                alone = model(sequences[0][None]).logits[0]
                for way, logits in other_ways(model, sequences):
                    count = int((logits != alone).sum())
                    print(f"{name}, {dtype}, {way}: {count} of {alone.numel()} logits differ")
                each = [continuations(model, [tokens])[0] for tokens in sequences]
                is_same = each == continuations(model, sequences)
                print(f"{name}, {dtype}, the same text in a batch: {is_same}")


if __name__ == "__main__":
    main()
