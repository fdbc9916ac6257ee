"""The float32 error of samebits and of torch, against torch in float64."""

import functools
from collections.abc import Callable
from typing import Any

import torch

import samebits as sb

ROWS, LENGTH = 512, 20_000
# (samebits, torch)
CALLS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "sum": (sb.sum, torch.sum),
    "var": (sb.var, functools.partial(torch.var, correction=0)),
    "std": (sb.std, functools.partial(torch.std, correction=0)),
    **{
        f"norm {order}": (
            functools.partial(sb.vector_norm, ord=order),
            functools.partial(torch.linalg.vector_norm, ord=order),
        )
        for order in (1, 2, 3)
    },
    "logsumexp": (sb.logsumexp, torch.logsumexp),
    "softmax": (sb.softmax, torch.softmax),
    "log_softmax": (sb.log_softmax, torch.log_softmax),
    "rms_norm": (
        lambda x, dim: sb.rms_norm(x),
        lambda x, dim: torch.rms_norm(x, x.shape[1:], eps=1e-6),
    ),
}


def data(rows: int = ROWS) -> dict[str, torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    normal = torch.randn(rows, LENGTH, generator=generator)
    powers = torch.rand(rows, LENGTH, generator=generator) * 24 - 20
    return {"normal": normal, "offset": normal + 1000, "wide": normal * 2**powers}


def errors(name: str, x: torch.Tensor) -> list[float]:
    """For samebits and torch: the norm of the error over the result's, in units of 2^-24."""
    exact = CALLS[name][1](x.double(), dim=1)
    return [float((call(x, dim=1) - exact).norm() / exact.norm()) * 2**24 for call in CALLS[name]]


def main() -> None:
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    inputs = data()
    print(
        f"samebits / torch on {' / '.join(devices)}\n| | {' | '.join(inputs)} |\n|---|---|---|---|"
    )
    for name in CALLS:
        cells = []
        for x in inputs.values():
            pairs = [errors(name, x.to(device)) for device in devices]
            cells.append(
                " / ".join(f"{e:.2f}" for e in [pairs[0][0], *(pair[1] for pair in pairs)])
            )
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
