"""Times norms, softmax and losses under the override and without, forward and with backward."""

import argparse
import contextlib
import dataclasses
import functools
import math
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cpu
import timing
import torch
import torch.nn.functional as F
from cases import Shape
from tables import Row, ratio_table, ratios, write_csv
from torch import Tensor

import samebits as sb
import samebits.torch

LISTED: list[tuple[str, Shape]] = [
    *(
        (op, shape)
        for shape in ((16384, 4096), (65536, 768), (524288, 128))
        for op in ("layer_norm", "rms_norm")
    ),
    *(
        (op, shape)
        for shape in ((2048, 151936), (4096, 50257), (65536, 1024), (262144, 197))
        for op in ("softmax", "cross_entropy")
    ),
    ("group_norm", (16, 320, 64, 64)),
    ("batch_norm", (64, 256, 56, 56)),
]
# In bfloat16 only, and summarised apart.
UNLISTED: list[tuple[str, Shape]] = [
    ("group_norm channels_last", (16, 320, 64, 64)),
    ("batch_norm channels_last", (64, 256, 56, 56)),
    ("cross_entropy upcast", (4096, 50257)),
    ("log_softmax", (4096, 50257)),
    ("logsumexp", (4096, 50257)),
    ("mse_loss", (16384, 4096)),
]
CPU_ELEMENTS = 2**22


@dataclasses.dataclass(frozen=True)
class Case:
    suite: str
    op: str
    shape: Shape
    dtype: str

    @property
    def name(self) -> str:
        return f"{self.op} {'x'.join(map(str, self.shape))} {self.dtype}"

    def with_smaller_batch(self, elements: int) -> "Case":
        batch = max(2, elements // math.prod(self.shape[1:]))
        return dataclasses.replace(self, shape=(batch, *self.shape[1:]))


CASES = [
    *(Case("listed", *case, dtype) for dtype in ("bfloat16", "float32") for case in LISTED),
    *(Case("unlisted", *case, "bfloat16") for case in UNLISTED),
]


def function_for(op: str, x: Tensor) -> tuple[Callable[..., Tensor], list[Tensor]]:
    """A function of x and some parameters, and those parameters. Axis 1 has the features."""
    rows, width = x.shape[:2]
    weight, bias = x.new_empty(2, width).normal_()
    mean, variance = x.new_zeros(width), x.new_ones(width)
    labels = torch.randint(width, (rows,), device=x.device)
    if op == "mse_loss":
        return functools.partial(F.mse_loss, target=torch.randn_like(x)), []
    functions: dict[str, tuple[Callable[..., Tensor], list[Tensor]]] = {
        "layer_norm": (lambda x, w, b: F.layer_norm(x, [width], w, b), [weight, bias]),
        "rms_norm": (lambda x, w: F.rms_norm(x, [width], w, 1e-6), [weight]),
        "group_norm": (lambda x, w, b: F.group_norm(x, 32, w, b), [weight, bias]),
        "batch_norm": (lambda x, w, b: F.batch_norm(x, mean, variance, w, b, True), [weight, bias]),
        "softmax": (lambda x: x.softmax(1), []),
        "log_softmax": (lambda x: x.log_softmax(1), []),
        "logsumexp": (lambda x: x.logsumexp(1), []),
        "cross_entropy": (lambda x: F.cross_entropy(x, labels), []),
        "cross_entropy upcast": (lambda x: F.cross_entropy(x.float(), labels), []),
    }
    return functions[op.removesuffix(" channels_last")]


class Layer:
    """A case with its tensors."""

    def __init__(self, case: Case, device: str) -> None:
        self.x = torch.randn(case.shape, dtype=getattr(torch, case.dtype), device=device)
        if case.op.endswith("channels_last"):
            self.x = self.x.contiguous(memory_format=torch.channels_last)
        self.function, self.parameters = function_for(case.op, self.x)
        self.grad = torch.randn_like(self.forward(self.x))

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.parameters)

    def with_backward(self, x: Tensor) -> list[Tensor]:
        # New leaves belong to the current stream, which a capture needs.
        leaves = [tensor.detach().requires_grad_() for tensor in (x, *self.parameters)]
        result = self.function(*leaves)
        return [result.detach(), *torch.autograd.grad(result, leaves, self.grad)]

    def microseconds(self, call: timing.Call) -> float:
        if self.x.is_cuda:
            return round(timing.microseconds(call, [self.x] * 4), 1)
        return cpu.microseconds(lambda: call(self.x))

    def temporaries(self) -> float:
        """The peak memory beyond the result and the gradients, in multiples of the input."""
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        results = sum(tensor.nbytes for tensor in self.with_backward(self.x))
        return round((torch.cuda.max_memory_allocated() - before - results) / self.x.nbytes, 3)


def compile_kernels(cases: list[Case]) -> None:
    """Runs the cases side by side, since compiling their kernels in turn takes longest of all."""

    def run(case: Case) -> None:
        # A failure shows again when the case is measured.
        with contextlib.suppress(Exception), torch.autograd.set_multithreading_enabled(False):
            layer = Layer(case, "cuda")
            layer.with_backward(layer.x)

    with samebits.torch.override(), ThreadPoolExecutor(12) as pool:
        list(pool.map(run, cases))


def measure(case: Case, device: str) -> Row:
    torch.cuda.empty_cache()  # a capture cannot free what earlier graphs left
    layer = Layer(case, device)
    row: Row = {"suite": case.suite, "case": case.name}
    row["copy_us"] = min(layer.microseconds(call) for call in (torch.clone, torch.neg))
    for name in ("torch", "samebits"):
        with samebits.torch.override() if name == "samebits" else contextlib.nullcontext():
            row[f"{name}_us"] = layer.microseconds(layer.forward)
            row[f"{name}_with_backward_us"] = layer.microseconds(layer.with_backward)
            if device == "cuda":
                row[f"{name}_temporaries"] = layer.temporaries()
    return row


def summarise(rows: list[Row]) -> str:
    groups: dict[str, dict[str, float]] = {}
    for suite in dict.fromkeys(row["suite"] for row in rows):
        own = [row for row in rows if row["suite"] == suite]
        groups |= {
            f"torch / samebits, {suite}, with backward": ratios(
                own, "torch_with_backward", "samebits_with_backward"
            ),
            f"torch / samebits, {suite}, forward": ratios(own, "torch", "samebits"),
            f"a copy / samebits, {suite}, forward": ratios(own, "copy", "samebits"),
        }
    lines = [ratio_table(groups), ""]
    for name in ("torch", "samebits"):
        if (key := f"{name}_temporaries") in rows[0]:
            worst = max(rows, key=lambda row: row[key])
            lines.append(f"{name}'s temporaries: up to {worst[key]} inputs ({worst['case']})")
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--cpu", action="store_true", help="time smaller batches on the CPU")
    parser.add_argument("--only", default="", help="the cases whose name has this text")
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.only in case.name]
    if not cases:
        parser.error(f"no case's name has {arguments.only!r}")
    if arguments.cpu:
        cases = [case.with_smaller_batch(CPU_ELEMENTS) for case in cases]
        sb.set_num_threads(torch.get_num_threads())
    else:
        print(torch.cuda.get_device_name(), flush=True)
        compile_kernels(cases)
    rows: list[Row] = []
    for case in cases:
        try:
            rows.append(measure(case, "cpu" if arguments.cpu else "cuda"))
        except Exception:
            print(f"{case.name} failed:\n{traceback.format_exc(-3)}", flush=True)
            continue
        if len(rows) == 1:
            print(*rows[0], sep=",")
        print(*rows[-1].values(), sep=",", flush=True)
        write_csv(arguments.csv, rows)
    if rows:
        print(summarise(rows))
    return int(len(rows) < len(cases))


if __name__ == "__main__":
    sys.exit(main())
