"""Times one sum in every block shape that fits its route. This is how shapes.cpp is set."""

import argparse
import contextlib
import itertools

import torch
from cases import ELEMENT_BYTES, Case
from timing import inputs_for, microseconds

import samebits as sb
from samebits.testing import forced, routes

SIDES = sorted({2**k for k in range(10)} | {3, 5, 96, 160})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", type=int, nargs="+", required=True)
    parser.add_argument("--axes", type=int, nargs="+")
    parser.add_argument("--dtype", choices=ELEMENT_BYTES, default="float32")
    parser.add_argument("--route", help="the default is the planner's choice")
    arguments = parser.parse_args()
    case = Case("", tuple(arguments.shape), arguments.axes, arguments.dtype)
    inputs = inputs_for(case)
    route = arguments.route or routes("sum", inputs[0], case.axes)[0]

    def call(x: torch.Tensor) -> torch.Tensor:
        return sb.sum(x, case.axes)

    times = {"the planner's choice": microseconds(call, inputs)}
    for x, y, steps in itertools.product(SIDES, SIDES, (1, 2, 4, 8, 16, 32)):
        # A few lanes that share a long row among many blocks are never the answer, and take long.
        if x * y >= 64 and ("rows" not in route or x >= min(32, case.length / 64)):
            with forced(route, (x, y, steps)), contextlib.suppress(ValueError):
                times[f"{route} {x} x {y}, {steps} steps"] = microseconds(call, inputs, replays=3)
    print(sb.explain("sum", inputs[0], case.axes))
    for rank, (name, time) in enumerate(sorted(times.items(), key=lambda item: item[1])):
        if rank < 10 or "planner" in name:
            print(f"{rank + 1:4} {time:9.2f} us  {name}")


if __name__ == "__main__":
    main()
