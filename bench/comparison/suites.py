"""Samebits' own calls in each benchmark, as a stream of cases that can be timed one by one."""

import functools
import itertools
from collections.abc import Callable, Iterator

import cliffs
import compiled
import cpu
import dense
import family
import host
import scatter
import sharded
import timing
import torch
import transposed
from cases import ELEMENT_BYTES, Case, cases

import samebits as sb
import samebits.torch

# A timer gives microseconds. It first makes a call that does not count, which loads the kernels.
Timer = Callable[[], float]
Timers = Iterator[tuple[str, Timer]]

# The seed of the random sweep that the manual reports.
SWEEP_SEED = 10


def in_graph(call: timing.Call, inputs: list[torch.Tensor]) -> Timer:
    return functools.partial(timing.microseconds, call, inputs, replays=3)


def sums(suite: str) -> Timers:
    for case in cases():
        if case.suite == suite:
            yield (
                case.name,
                in_graph(functools.partial(sb.sum, axis=case.axes), timing.inputs_for(case)),
            )


def variants() -> Timers:
    for case in cases():
        for name, call in dense.variants(case).items():
            yield f"{name} {case.name}", in_graph(call, timing.inputs_for(case))


def random_sums(count: int) -> Timers:
    memory = cliffs.random_memory()
    for seed in cliffs.case_seeds(SWEEP_SEED, count):
        name, inputs, axes = cliffs.random_case(seed, memory)
        yield name, in_graph(functools.partial(sb.sum, axis=axes), inputs)


def transposed_sums(count: int) -> Timers:
    for inputs in transposed.random_cases(0, count):
        x = inputs[0]
        name = f"{'x'.join(map(str, x.shape))} {str(x.dtype).removeprefix('torch.')}"
        yield name, in_graph(sb.sum, inputs)


def mixed() -> Timers:
    # In order of dtype, since only one dtype's random values are kept.
    for op, shape, axes, dtype in sorted(compiled.CASES, key=lambda case: case[-1]):
        case = Case("", shape, axes, dtype)
        call = functools.partial(getattr(sb, op), axis=compiled.axis_of(case))
        yield f"{op} {case.name}", in_graph(call, timing.inputs_for(case))


def reductions() -> Timers:
    for dtype, op, axis in itertools.product(ELEMENT_BYTES, family.OPS, family.AXES):
        case = family.reduction_case(dtype, axis)
        call = functools.partial(getattr(sb, op), axis=axis)
        yield f"{op} {case.name}", in_graph(call, timing.inputs_for(case))


def rowwise() -> Timers:
    for dtype, shape in itertools.product(ELEMENT_BYTES, family.ROWS + family.OTHER_ROWS):
        case = family.row_wise_case(dtype, shape)
        inputs = timing.inputs_for(case)
        for op, (_, ours) in family.row_wise_calls(inputs[0]).items():
            yield f"{op} {case.name}", in_graph(ours, inputs)


def grouped(*ways: str) -> Timers:
    for calls in scatter.all_calls():
        for way, call in calls.ours.items():
            if way in ways:
                yield f"{way} {calls.case}", functools.partial(scatter.microseconds, call)


def shards() -> Timers:
    for shape, axis in sharded.CASES:
        inputs = sharded.inputs_of(shape)
        for op in sharded.OPS:
            name = f"{op} {'x'.join(map(str, shape))} axis {axis}"
            yield name, in_graph(sharded.in_eight_shards(op, shape, axis), inputs)


def on_host(call: Callable[[], object]) -> float:
    call()
    return host.microseconds(call)


def tiny_calls() -> Timers:
    calls = {
        f"{op} {device}": host.tiny_calls(op, device)
        for device, op in itertools.product(host.devices(), host.OPS)
    }
    for name, (_, direct) in calls.items():
        yield name, functools.partial(on_host, direct)
    # The override stays on while these cases are timed.
    with samebits.torch.override(strict=True):
        for name, (stock, _) in calls.items():
            yield f"{name} override", functools.partial(on_host, stock)


def on_cpu() -> Timers:
    sb.set_num_threads(torch.get_num_threads())
    for name, ours, _ in cpu.all_calls(torch.float32):
        yield name, functools.partial(cpu.microseconds, ours, seconds=0.05)


def timers(suite: str, random_cases: int) -> Timers:
    """Every process gets the same cases in the same order, with the same data."""
    timing.release_inputs()
    torch.manual_seed(0)
    return {
        "table": sums("table"),
        "awkward": sums("awkward"),
        "variants": variants(),
        "random": random_sums(random_cases),
        "transposed": transposed_sums(random_cases),
        "mixed": mixed(),
        "reductions": reductions(),
        "rowwise": rowwise(),
        "planned": grouped("planned", *scatter.OTHERS),
        "unplanned": grouped("unplanned"),
        "shards": shards(),
        "host": tiny_calls(),
        "cpu": on_cpu(),
    }[suite]
