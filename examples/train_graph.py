"""Trains a GraphSAGE network twice on a skewed graph, with stock torch and with samebits.

Needs torch_geometric. Stock torch's two runs differ on a GPU, where its scatter uses atomics.
"""

import argparse
import contextlib
import statistics
import time
from collections.abc import Iterator

import torch
from torch_geometric.nn import GraphSAGE

import samebits.torch

FEATURES, CLASSES = 128, 16


def train(edges: int, steps: int, device: str) -> tuple[torch.Tensor, float]:
    """All weights, and the median milliseconds of a step."""
    torch.manual_seed(0)
    nodes = edges // 10
    sources = torch.randint(nodes, (edges,), device=device)
    # A few nodes have most of the edges.
    targets = (nodes ** torch.rand(edges, device=device) - 1).long()
    graph = torch.stack([sources, targets])
    features = torch.randn(nodes, FEATURES, device=device)
    labels = torch.randint(CLASSES, (nodes, 1), device=device)
    model = GraphSAGE(FEATURES, FEATURES, num_layers=3, out_channels=CLASSES).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = -model(features, graph).log_softmax(1).gather(1, labels).mean()
        loss.backward()
        optimizer.step()
        loss.item()
        times.append(time.perf_counter() - start)
    weights = torch.cat([weight.detach().flatten() for weight in model.parameters()])
    return weights, statistics.median(times) * 1000


@contextlib.contextmanager
def deterministic_mode() -> Iterator[None]:
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=1_000_000)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    arguments = vars(parser.parse_args())
    modes: dict[str, contextlib.AbstractContextManager[None]] = {
        "stock torch": contextlib.nullcontext(),
        "torch's deterministic mode": deterministic_mode(),
        "samebits": samebits.torch.override(strict=True),
    }
    for name, mode in modes.items():
        with mode:
            (first, _), (second, milliseconds) = train(**arguments), train(**arguments)
        differing = int((first != second).sum())
        print(f"{name}: {differing} of {len(first)} weights differ; {milliseconds:.2f} ms a step")


if __name__ == "__main__":
    main()
