"""Times matmul on a GPU beside cuBLAS, and measures both against float64."""

import argparse
import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from product_cases import Product, at_random, batches, layers
from tables import Row, ratio_table, ratios, write_csv
from timing import microseconds
from torch import Tensor

import samebits as sb
from samebits.testing import forced_product, routes

Pair = tuple[Tensor, Tensor]


def times(calls: dict[str, Callable[[Pair], object]], operands: list[Pair]) -> dict[str, float]:
    """The calls take turns, each after a rest, since a hot GPU lowers its clock."""
    found = dict.fromkeys(calls, float("inf"))
    for name, call in 2 * list(calls.items()):
        time.sleep(0.005)
        found[name] = min(found[name], microseconds(call, operands))
    return {f"{name}_us": round(value, 2) for name, value in found.items()}


def timed(case: Product) -> Row:
    operands = case.operands(most=100)
    a, b = operands[0]
    out = a @ b
    bias = torch.randn_like(out[0]) if case.suite == "with a bias" else None
    cublas = torch.matmul if bias is None else functools.partial(torch.addmm, bias)
    calls: dict[str, Callable[[Pair], object]] = {
        "cublas": lambda pair: cublas(*pair, out=out),
        "samebits": lambda pair: sb.matmul(*pair, bias=bias, out=out),
    }
    row = {"suite": case.suite, "dtype": case.dtype, "case": case.name, "rows": case.m}
    return row | {"route": routes("matmul", a, b)[0]} | times(calls, operands)


def compile_for(cases: list[Product]) -> None:
    """On all cores, which takes far less time than one kernel after the other."""
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda pair: sb.matmul(*pair).shape, [c.operands(1)[0] for c in cases]))


def all_cases(seed: int) -> list[Product]:
    cases = [*layers("bfloat16"), *layers("float32")]
    cases += [
        c._replace(suite="with a bias") for c in cases[:90] if c.layout == "NT" and c.k < 4096
    ]
    cases += [c for c in layers("float16") if c.layout == "NT" and c.k in (4096, 4099)]
    cases += [c for c in layers("float64") if c.layout == "NT"]
    for dtype in ("bfloat16", "float32"):
        cases += [*at_random(dtype, seed, 60, 8), *at_random(dtype, seed, 30, 1), *batches(dtype)]
    return cases


def summary(rows: list[Row]) -> str:
    groups = {}
    for dtype, suite in dict.fromkeys((row["dtype"], row["suite"]) for row in rows):
        own = [row for row in rows if (row["dtype"], row["suite"]) == (dtype, suite)]
        groups[f"{dtype}, {suite}"] = own
        if (dtype, suite) == ("bfloat16", "forward"):
            groups["- up to 8 rows"] = [row for row in own if row["rows"] <= 8]
            groups["- aligned, from 512 rows"] = [
                row for row in own if row["rows"] >= 512 and row["route"] == "wgmma"
            ]
    return ratio_table({name: ratios(own, "cublas", "samebits") for name, own in groups.items()})


def other_routes() -> str:
    """What GPUs without wgmma run, and a shorter leaf."""
    lines = []
    for rows in (1, 4096):
        operands = Product("", "bfloat16", rows, 4096, 4096, "NT").operands()
        found = times({"leaf 512": lambda pair: sb.matmul(*pair, leaf=512)}, operands)
        for route in ("wgmma", "mma", "portable"):
            with forced_product(route):
                found |= times(
                    {route: lambda pair: sb.matmul(*pair)}, operands[: 8 if rows == 1 else 2]
                )
        lines.append(f"{rows}x4096x4096: {found}")
    return "\n".join(lines)


def host_times() -> str:
    x, weight = (torch.randn(rows, 64, dtype=torch.bfloat16, device="cuda") for rows in (1, 64))
    b, found = weight.T, []
    for multiply in 2 * [torch.matmul, sb.matmul]:
        start = time.perf_counter()
        for _ in range(1000):
            multiply(x, b)  # type: ignore[operator]
        found.append((time.perf_counter() - start) * 1000)
    return f"An eager call takes the host {found[-1]:.1f} us, and torch's {found[-2]:.1f}."


def accuracy() -> str:
    """Of normal data: the root mean square of the errors, over that of the results."""
    lines = ["| k | dtype | cuBLAS | samebits | with leaf 256 |", "|---" * 5 + "|"]
    for k in (256, 4096, 2**15, 2**20):
        for dtype in (torch.bfloat16, torch.float32):
            a, b = (torch.randn(256, k, dtype=dtype, device="cuda") for _ in range(2))
            exact = a.double() @ b.double().T
            peer = a @ b.T if dtype == torch.float32 else torch.mm(a, b.T, torch.float32)
            ours = functools.partial(sb.matmul, a, b.T, out_dtype=torch.float32)
            errors = ((y - exact).norm() / exact.norm() for y in (peer, ours(), ours(leaf=256)))
            lines.append(f"| {k} | {dtype} | {' | '.join(f'{e:.1e}' for e in errors)} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    cases = all_cases(arguments.seed)
    compile_for(cases)
    rows = [timed(case) for case in cases]
    write_csv(arguments.csv, rows)
    print(torch.cuda.get_device_name(), summary(rows), sep="\n\n", flush=True)
    print(other_routes(), host_times(), accuracy(), sep="\n\n")


if __name__ == "__main__":
    main()
