"""Times attention on a GPU beside cuDNN and torch's flash kernel, and measures its error."""

import argparse
import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from attention_shapes import DECODING, PREFILL, Case, Operands, at_random
from tables import Row, ratio_table, ratios, write_csv
from timing import microseconds
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import samebits as sb

Attention = Callable[..., Tensor]
PEERS = ("cudnn", "flash", "deterministic", "stock", "causal")


def stock(query: Tensor, key: Tensor, value: Tensor, causal: bool, mask: Any = None) -> Tensor:
    shares = query.shape[1] != key.shape[1]
    return torch.nn.functional.scaled_dot_product_attention(
        query, key, value, mask, is_causal=causal, enable_gqa=shares
    )


cudnn = sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(stock)
flash = sdpa_kernel(SDPBackend.FLASH_ATTENTION)(stock)


@contextlib.contextmanager
def deterministic_mode() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def with_backward(attend: Attention) -> Attention:
    def both(*operands: Tensor, **settings: Any) -> Tensor:
        leaves = [x.detach().requires_grad_() for x in operands]
        result = attend(*leaves, **settings)
        return torch.autograd.grad(result, leaves, operands[0])[0]

    return both


def timed(suite: str, case: Case, calls: dict[str, Attention], **settings: Any) -> Row:
    """The calls take turns, each after a rest, since a hot GPU lowers its clock."""
    operands = case.cold_operands()
    found: dict[str, float] = {}
    settings = {"causal": case.causal} | settings
    for name, attend in 2 * list(calls.items()):

        def call(three: Operands, attend: Attention = attend) -> Tensor:
            return attend(*three, **settings)

        time.sleep(0.005)
        found[name] = min(found.get(name, float("inf")), round(microseconds(call, operands, 3), 2))
    times = {f"{name}_us": found.get(name, "") for name in (*PEERS, "samebits")}
    return {"suite": suite, "case": case.name} | times


def padding_mask(case: Case) -> Tensor:
    """What `transformers` passes for a batch whose sequences are up to half padding on the left."""
    key = torch.arange(case.keys, device="cuda")
    starts = torch.randint(case.keys // 2, (case.batch, 1, 1, 1), device="cuda")
    is_earlier = key <= key[-case.queries :, None]
    return (key >= starts) & (is_earlier | (not case.causal))


def all_rows(seed: int) -> Iterator[Row]:
    forward: dict[str, Attention] = {"cudnn": cudnn, "flash": flash, "samebits": sb.attention}
    suites = {"prefill": PREFILL, "decoding": DECODING}
    suites |= {
        "random prefill": at_random(seed, 8, False),
        "random decoding": at_random(seed, 8, True),
    }
    cases = [case for suite in suites.values() for case in suite]
    with ThreadPoolExecutor() as pool:  # compiles on all cores
        operands = (case.operands(torch.bfloat16, "cuda") for case in cases)
        list(pool.map(lambda three: sb.attention(*three).shape, operands))
    for name, suite in suites.items():
        yield from (timed(name, case, forward) for case in suite)

    training = {name: with_backward(attend) for name, attend in forward.items()}
    training["deterministic"] = deterministic_mode()(training["flash"])
    yield from (timed("with backward", case, training) for case in PREFILL)
    for case in PREFILL[1:5] + DECODING[2:]:
        masked: dict[str, Attention] = {"stock": stock, "samebits": sb.attention}
        yield timed("padded", case, masked, causal=False, mask=padding_mask(case))
    windowed: dict[str, Attention] = {"causal": sb.attention}
    windowed["samebits"] = functools.partial(sb.attention, window=1024)
    for key_heads in (8, 32):
        yield timed("window of 1024", PREFILL[0]._replace(key_heads=key_heads), windowed)


def summary(rows: list[Row]) -> str:
    groups = {}
    for suite in dict.fromkeys(row["suite"] for row in rows):
        own = [row for row in rows if row["suite"] == suite]
        for peer in (peer for peer in PEERS if own[0][f"{peer}_us"]):
            groups[f"{suite}, {peer} / ours"] = ratios(own, peer, "samebits")
    return ratio_table(groups)


def errors(attend: Attention, operands: Operands, grad: Tensor) -> list[float]:
    """Of the result and the three gradients, as the root of the sum of squares."""

    def results(function: Attention, dtype: torch.dtype) -> list[Tensor]:
        leaves = [x.to(dtype).detach().requires_grad_() for x in operands]
        result = function(*leaves, causal=True)
        return [result.detach(), *torch.autograd.grad(result, leaves, grad.to(dtype))]

    pairs = zip(results(attend, grad.dtype), results(stock, torch.float64), strict=True)
    return [float((found - exact).norm()) for found, exact in pairs]


def accuracy() -> str:
    """Our error against float64 over that of the flash kernel, for flat and for peaked weights."""
    lines = ["| dtype | keys | spread of scores | result | gradients |", "|---" * 5 + "|"]
    for dtype in (torch.bfloat16, torch.float16):
        for keys, spread in [(128, 1), (4096, 1), (4096, 4), (4096, 30)]:
            query, key, value = Case(1, 4, 2, keys, keys, 128).operands(dtype, "cuda")
            inputs = (query * spread, key, value), torch.randn_like(query)
            pairs = zip(errors(sb.attention, *inputs), errors(flash, *inputs), strict=True)
            first, *others = (f"{ours / theirs:.2f}" for ours, theirs in pairs)
            lines.append(f"| {dtype} | {keys} | {spread} | {first} | {', '.join(others)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    rows = list(all_rows(arguments.seed))
    write_csv(arguments.csv, rows)
    print(torch.cuda.get_device_name(), summary(rows), sep="\n\n", flush=True)
    print(f"\n{accuracy()}")


if __name__ == "__main__":
    main()
