"""The training steps of bench/models.py: bfloat16 models with random weights, and their batches."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

Batch = dict[str, Tensor]


def _language_model(config: Any, sequences: int, tiny: bool) -> tuple[Any, Batch]:
    config.use_cache = False
    tokens = torch.randint(config.vocab_size, (2, 24) if tiny else (sequences, 1024))
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.loss_type = "ForCausalLM"  # GPT-2 else logs a warning, which breaks the graph
    return model, {"input_ids": tokens, "labels": tokens.clone()}


def _classifier(config: Any, tiny: bool, layout: torch.memory_format) -> tuple[Any, Batch]:
    config.num_labels = 1000
    config.problem_type = "single_label_classification"  # or the first step sets it, and recompiles
    count, side = (2, 32) if tiny else (64, 224)
    images = torch.randn(count, 3, side, side, dtype=torch.bfloat16).to(memory_format=layout)
    model = transformers.AutoModelForImageClassification.from_config(config, dtype=torch.bfloat16)
    batch = {"pixel_values": images, "labels": torch.randint(config.num_labels, (count,))}
    return model.to(memory_format=layout), batch


def qwen3(tiny: bool) -> tuple[Any, Batch]:
    config = transformers.Qwen3Config(
        vocab_size=1000 if tiny else 151936,
        hidden_size=64 if tiny else 1024,
        intermediate_size=96 if tiny else 3072,
        num_hidden_layers=1 if tiny else 4,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=8 if tiny else 128,
        tie_word_embeddings=True,
    )
    return _language_model(config, 8, tiny)


def gpt2(tiny: bool) -> tuple[Any, Batch]:
    config = transformers.GPT2Config(n_layer=1 if tiny else 4, n_embd=48 if tiny else 768)
    return _language_model(config, 16, tiny)


def vit(tiny: bool) -> tuple[Any, Batch]:
    sizes = {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 1, "image_size": 32}
    config = transformers.ViTConfig(**(sizes if tiny else {}))
    return _classifier(config, tiny, torch.contiguous_format)


def resnet18(tiny: bool) -> tuple[Any, Batch]:
    widths = [8] if tiny else [64, 128, 256, 512]
    config = transformers.ResNetConfig(
        layer_type="basic", embedding_size=widths[0], hidden_sizes=widths, depths=[2] * len(widths)
    )
    return _classifier(config, tiny, torch.channels_last)


class Training:
    def __init__(self, name: str, device: str, tiny: bool) -> None:
        build = {model.__name__: model for model in (qwen3, gpt2, vit, resnet18)}[name]
        torch.manual_seed(0)
        with torch.device(device):
            model, self.batch = build(tiny)
        self.optimizer = torch.optim.SGD(model.train().parameters(), lr=1e-4)
        self.loss: Callable[[Batch], Tensor] = lambda batch: model(**batch).loss

    def step(self, samples: int | None = None) -> Tensor:
        """Trains on the batch, or on its first samples, and returns the loss."""
        loss = self.loss({name: tensor[:samples] for name, tensor in self.batch.items()})
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.detach()
