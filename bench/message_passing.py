"""Times gather-and-sum and the grouped softmax on a million edges, beside torch and PyG."""

import argparse
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from tables import Row, ratio_table, ratios, write_csv
from torch import Tensor
from torch_geometric.utils import softmax

import samebits as sb

EDGES, NODES = 1_000_000, 50_000
Function = Callable[..., Tensor]


def microseconds(function: Function, inputs: list[Tensor], with_backward: bool) -> float:
    """The best of five calls."""
    grad = torch.randn_like(function(*inputs))

    def run() -> None:
        with torch.set_grad_enabled(with_backward):
            result = function(*inputs)
        if with_backward:
            torch.autograd.grad(result, inputs, grad)
        if result.is_cuda:
            torch.cuda.synchronize()

    return round(min(timeit.repeat(run, number=1, repeat=5)) * 1e6, 1)


def rows_for(columns: int, device: str) -> Iterator[Row]:
    targets, sources = torch.randint(NODES, (2, EDGES), device=device)
    plan, zeros = sb.ScatterPlan(targets, NODES), torch.zeros(NODES, columns, device=device)
    nodes, weights, scores = (
        torch.randn(shape, device=device, requires_grad=True)
        for shape in ((NODES, columns), (EDGES,), (EDGES, columns))
    )

    def ours(x: Tensor, weights: Tensor | None = None) -> Tensor:
        return sb.index_reduce(zeros, 0, plan, x, "sum", gather=sources, weights=weights)

    def stock(x: Tensor, weights: Tensor | None = None) -> Tensor:
        rows = x.index_select(0, sources)
        return zeros.index_add(0, targets, rows if weights is None else rows * weights[:, None])

    suites: dict[str, tuple[Function, Function, list[Tensor]]] = {
        "gather and sum": (ours, stock, [nodes]),
        "with weights": (ours, stock, [nodes, weights]),
        "softmax": (
            lambda x: sb.index_softmax(x, plan),
            lambda x: softmax(x, targets, num_nodes=NODES),
            [scores],
        ),
    }
    for suite, (own, peer, inputs) in suites.items():
        for with_backward in (False, True):
            yield {
                "suite": suite + ", with backward" * with_backward,
                "case": f"{columns} columns",
                "peer_us": microseconds(peer, inputs, with_backward),
                "samebits_us": microseconds(own, inputs, with_backward),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    rows = [row for columns in (8, 64, 128) for row in rows_for(columns, arguments.device)]
    write_csv(arguments.csv, rows)
    groups = {
        f"{suite}: peer / samebits": ratios(
            [r for r in rows if r["suite"] == suite], "peer", "samebits"
        )
        for suite in dict.fromkeys(row["suite"] for row in rows)
    }
    print(sb.info(), ratio_table(groups), sep="\n")


if __name__ == "__main__":
    main()
