"""Shows that a sentence's embedding depends on neither its batch nor the device.

Needs transformers, and downloads the model from Hugging Face unless `--model` names a folder.
"""

import argparse
import contextlib
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

import samebits.torch

SENTENCES = [
    "A cache of embeddings should not change when its batches do.",
    "Short one.",
    "Two searches for the same words ought to find the same neighbours, whichever machine "
    "computed the vectors and whatever else it was working on at the time.",
]


def embeddings(model: Any, tokenizer: Any, sentences: list[str]) -> Tensor:
    batch = tokenizer(sentences, padding=True, return_tensors="pt").to(model.device)
    weights = batch["attention_mask"][..., None]
    mean = (model(**batch).last_hidden_state * weights).sum(1) / weights.sum(1)
    return torch.nn.functional.normalize(mean).cpu()


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--dtype", default="float16")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModel.from_pretrained(arguments.model, dtype=arguments.dtype)
    ours = samebits.torch.override(strict=True, cover="all")
    for name, context in (("stock torch", contextlib.nullcontext()), ("samebits", ours)):
        with context:
            alone = torch.cat([embeddings(model.cpu(), tokenizer, [one]) for one in SENTENCES])
            together = embeddings(model.to(arguments.device), tokenizer, SENTENCES)
        print(
            f"{name}: {int((alone != together).sum())} of {alone.numel()} numbers differ between "
            f"single sentences on the CPU and a batch on {arguments.device}"
        )


if __name__ == "__main__":
    main()
