"""Times the reductions other than sum, and the softmax family, beside torch and their floors."""

import argparse
import functools
import itertools
from pathlib import Path

import torch
from cases import ELEMENT_BYTES, Case
from peers import DEFAULT_LIBRARY, Peers
from tables import Row, ratio_table, ratios, write_csv
from timing import Call, inputs_for, microseconds

import samebits as sb

OPS = [
    "prod",
    "nansum",
    "amax",
    "argmax",
    "aminmax",
    "var",
    "vector_norm",
    "logsumexp",
    "any",
    "count_nonzero",
]
AXES = (None, 0, 1)
ROWS = [(1, 151936), (32, 151936), (1024, 151936), (16384, 4096), (8, 4096)]
# Short rows, a vocabulary that is not aligned, and a middle axis.
OTHER_ROWS = [(1048576, 8), (262144, 197), (1024, 50257), (64, 150, 4096)]


def stock(op: str, axis: int | None) -> Call:
    function = getattr(torch.linalg if op == "vector_norm" else torch, op)
    if axis is None:
        return functools.partial(function, dim=(0, 1)) if op == "logsumexp" else function
    return functools.partial(function, dim=axis)


def reduction_case(dtype: str, axis: int | None) -> Case:
    return Case("ops", (8192, 8192), None if axis is None else (axis,), dtype)


def row_wise_case(dtype: str, shape: tuple[int, ...]) -> Case:
    return Case("softmax", shape, (1,), dtype)


def row_wise_calls(example: torch.Tensor) -> dict[str, tuple[Call, Call]]:
    """Torch's call and ours, for each operation."""
    weight = example.new_empty(example.shape[-1]).normal_()
    return {
        "softmax": (lambda x: torch.softmax(x, 1), lambda x: sb.softmax(x, 1)),
        "log_softmax": (lambda x: torch.log_softmax(x, 1), lambda x: sb.log_softmax(x, 1)),
        "rms_norm": (
            lambda x: torch.rms_norm(x, weight.shape, weight, 1e-6),
            lambda x: sb.rms_norm(x, weight),
        ),
    }


def measure_reduction(dtype: str, op: str, axis: int | None, peers: Peers) -> Row:
    case = reduction_case(dtype, axis)
    inputs = inputs_for(case)
    return {
        "case": f"{op} {case.labels()['axes']} {dtype}",
        "floor_us": round(peers.floor(case, inputs), 2),
        "torch_us": round(microseconds(stock(op, axis), inputs), 2),
        "samebits_us": round(microseconds(lambda x: getattr(sb, op)(x, axis), inputs), 2),
    }


def measure_row_wise(dtype: str, shape: tuple[int, ...]) -> list[Row]:
    inputs = inputs_for(row_wise_case(dtype, shape))
    copy = round(min(microseconds(call, inputs) for call in (torch.clone, torch.neg)), 2)
    return [
        {
            "case": f"{op} {'x'.join(map(str, shape))} {dtype}",
            "floor_us": copy,
            "torch_us": round(microseconds(theirs, inputs), 2),
            "samebits_us": round(microseconds(ours, inputs), 2),
        }
        for op, (theirs, ours) in row_wise_calls(inputs[0]).items()
    ]


def summarise(reductions: list[Row], row_wise: dict[tuple[int, ...], list[Row]]) -> str:
    def rows_of(*shapes: tuple[int, ...]) -> list[Row]:
        return [row for shape in shapes for row in row_wise[shape]]

    singles = [row for row in reductions if row["case"].endswith("float32")]
    return ratio_table(
        {
            "torch / reductions": ratios(reductions, "torch", "samebits"),
            "read floor / float32 reductions": ratios(singles, "floor", "samebits"),
            "torch / row-wise, 1 and 32 rows of the vocabulary": ratios(
                rows_of(*ROWS[:2]), "torch", "samebits"
            ),
            "torch / row-wise, the other three shapes": ratios(
                rows_of(*ROWS[2:]), "torch", "samebits"
            ),
            "a plain copy / row-wise, the two large shapes": ratios(
                rows_of(*ROWS[2:4]), "floor", "samebits"
            ),
            "torch / row-wise, awkward": ratios(rows_of(*OTHER_ROWS), "torch", "samebits"),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--peers", type=Path, default=DEFAULT_LIBRARY)
    arguments = parser.parse_args()
    peers = Peers(arguments.peers)
    reductions: list[Row] = []
    row_wise: dict[tuple[int, ...], list[Row]] = {shape: [] for shape in ROWS + OTHER_ROWS}
    for dtype in ELEMENT_BYTES:
        reductions += [measure_reduction(dtype, op, axis, peers) for op in OPS for axis in AXES]
        for shape, rows in row_wise.items():
            rows += measure_row_wise(dtype, shape)
    write_csv(arguments.csv, [*reductions, *itertools.chain(*row_wise.values())])
    print(f"{torch.cuda.get_device_name()}\n{summarise(reductions, row_wise)}")


if __name__ == "__main__":
    main()
