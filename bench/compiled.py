"""Times a dozen reductions beside torch.compile, which makes a kernel for each shape."""

import functools
import sys
from pathlib import Path

import torch
from cases import Case
from tables import Row, ratio_table, ratios, write_csv
from timing import Call, inputs_for, microseconds

import samebits as sb

CASES = [
    ("sum", (1024, 1024), (1,), "float32"),
    ("sum", (4096, 4096), (0,), "float32"),
    ("sum", (8192, 8192), (0, 1), "float32"),
    ("sum", (8192, 16384), (1,), "bfloat16"),
    ("sum", (16384, 4097), (1,), "bfloat16"),
    ("sum", (16777216, 3), (0,), "float32"),
    ("sum", (32, 151936), (1,), "bfloat16"),
    ("mean", (256, 256, 32, 32), (0, 2, 3), "float32"),
    ("argmax", (8192, 8192), (0,), "float32"),
    ("var", (8192, 8192), (1,), "float32"),
    ("logsumexp", (8192, 8192), (1,), "bfloat16"),
    ("softmax", (1024, 151936), (1,), "bfloat16"),
]


def axis_of(case: Case) -> int | tuple[int, ...] | None:
    return case.axes[0] if case.axes and len(case.axes) == 1 else case.axes


def measure(op: str, case: Case) -> Row:
    inputs = inputs_for(case)
    axis = axis_of(case)

    def stock(x: torch.Tensor) -> object:
        return getattr(torch, op)(x, axis)

    torch.compiler.reset()
    calls: dict[str, Call] = {
        "torch": stock,
        "compiled": torch.compile(stock, dynamic=False, fullgraph=True),
        "samebits": functools.partial(getattr(sb, op), axis=axis),
    }
    return {
        "case": f"{op} {case.name}",
        **{f"{name}_us": round(microseconds(call, inputs), 2) for name, call in calls.items()},
    }


def main() -> None:
    rows = [measure(op, Case("", shape, axes, dtype)) for op, shape, axes, dtype in CASES]
    write_csv(Path(sys.argv[1]), rows)
    groups = {
        f"{peer} / samebits": ratios(rows, peer, "samebits") for peer in ("torch", "compiled")
    }
    print(f"{torch.cuda.get_device_name()}\n{ratio_table(groups)}")


if __name__ == "__main__":
    main()
