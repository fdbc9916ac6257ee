"""When the override is on, and with whose settings."""

import asyncio
import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import reference
import torch
from support import sample

import samebits.torch
from samebits.torch import FallthroughError, disable, enable, is_enabled, override

ROW = sample(100_000)
ORDERS = {reference.reduce("sum", ROW, order=name).item(): name for name in ("tree", "inner_tree")}
X = torch.from_numpy(ROW)


@pytest.fixture(autouse=True)
def off_afterwards():
    assert len(ORDERS) == 2
    yield
    assert not is_enabled()


def in_force():
    """The order and the strictness that the caller's reductions get, or None for stock torch."""
    samebits.torch.stats(reset=True)
    total = X.sum().item()
    if not samebits.torch.stats()["served"]:
        return None
    try:
        torch.ones(2, dtype=torch.complex64).logsumexp(0)
    except FallthroughError:
        return ORDERS[total], True
    return ORDERS[total], False


class Thread(ThreadPoolExecutor):
    """Another thread, which does one thing at a time."""

    def __init__(self):
        super().__init__(1)
        self.blocks = contextlib.ExitStack()

    def do(self, function, *args, **kwargs):
        return self.submit(function, *args, **kwargs).result()

    def enter(self, **settings):
        self.do(self.blocks.enter_context, override(**settings))

    def leave(self):
        self.do(self.blocks.close)


@pytest.mark.parametrize("first_ends_first", [True, False])
def test_blocks_overlap_in_two_threads(first_ends_first):
    with Thread() as first, Thread() as second:
        first.enter(strict=True)
        second.enter(order="inner_tree")
        expected = {first: ("tree", True), second: ("inner_tree", False)}
        assert {thread: thread.do(in_force) for thread in expected} == expected
        assert in_force() == expected[second]
        ends, stays = (first, second) if first_ends_first else (second, first)
        ends.leave()
        assert stays.do(in_force) == in_force() == expected[stays]
        stays.leave()
    assert in_force() is None


def test_enable_and_disable_beside_another_threads_block():
    with Thread() as other:
        other.enter(strict=True)
        enable(order="inner_tree")
        assert (in_force(), other.do(in_force)) == (("inner_tree", False), ("tree", True))
        other.leave()
        other.enter(strict=True)
        assert in_force() == ("inner_tree", False)
        disable()
        assert other.do(in_force) == ("tree", True)
        other.do(disable)
        assert in_force() is None
        enable()
        assert in_force() == ("tree", False)
        disable()
        other.leave()


def test_enable_and_disable_inside_a_block_last_until_its_end():
    with override():
        enable(True, order="inner_tree")
        assert in_force() == ("inner_tree", True)
    assert in_force() is None
    enable(True)
    with override(), override():
        disable()
        assert not is_enabled()
        with override(order="inner_tree"):
            assert in_force() == ("inner_tree", False)
        assert in_force() is None
        enable()
        assert in_force() == ("tree", False)
    assert in_force() == ("tree", True)
    disable()


def test_generators_end_their_blocks_in_any_order_and_thread():
    def holding(**settings):
        with override(**settings):
            yield

    first, second = holding(strict=True), holding(order="inner_tree")
    next(first), next(second)
    first.close()
    assert in_force() == ("inner_tree", False)
    with Thread() as other:
        other.do(second.close)
    assert in_force() is None


def test_asyncio_tasks_keep_their_own_settings():
    async def task(turns, strict, order):
        with override(strict, order=order):
            for _ in range(turns):
                await asyncio.sleep(0)
                assert in_force() == (order, strict)

    async def both():
        await asyncio.gather(task(2, True, "tree"), task(4, False, "inner_tree"))

    asyncio.run(both())


def test_blocks_come_and_go_while_other_threads_are_in_torch():
    stop, ones = threading.Event(), torch.ones(100)

    def without_a_block():
        while not stop.is_set():
            assert ones.sum() == 100

    def with_blocks(order):
        for _ in range(15):
            with override(order=order):
                assert ORDERS[X.sum().item()] == order

    with ThreadPoolExecutor(3) as pool:
        bystander = pool.submit(without_a_block)
        try:
            list(pool.map(with_blocks, ORDERS.values()))
        finally:
            stop.set()
        bystander.result()


def test_a_backward_pass_gets_its_blocks_order(device):
    def order_of_gradient():
        scale = torch.ones((), device=device, requires_grad=True)
        return ORDERS[torch.autograd.grad(scale.expand(len(X)), scale, X.to(device))[0].item()]

    with Thread() as other, override(order="inner_tree"):
        assert order_of_gradient() == "inner_tree"
        other.enter()
        with torch.autograd.set_multithreading_enabled(False):
            assert order_of_gradient() == "inner_tree"
        other.leave()


@pytest.mark.parametrize(
    "failing", ["torch.library.Library.impl", "torch._dynamo.reset_code_caches"]
)
def test_a_failed_enable_leaves_nothing_patched(failing, monkeypatch):
    from torch._inductor import config, decomposition, pattern_matcher
    from torch._inductor.output_code import CompiledFxGraph

    def patchable():
        return (
            dict(decomposition.select_decomp_table()),
            torch.compiler.config.cache_key_tag,
            config.apply_gumbel_max_trick,
            pattern_matcher.gen_pattern_and_search_gm,
            dict(vars(CompiledFxGraph)),
        )

    def fail(*args, **kwargs):
        raise MemoryError

    with override():
        pass
    torch.compile(lambda x: x + 1, backend="eager")(X)
    before = patchable()
    with monkeypatch.context() as patch:
        patch.setattr(failing, fail)
        with pytest.raises(MemoryError):
            enable(True, order="inner_tree")
    assert not is_enabled()
    assert in_force() is None
    assert patchable() == before
    with override():
        assert in_force() == ("tree", False)
    assert patchable() == before


def test_a_program_may_end_while_the_override_is_on():
    program = """
import sys, samebits.torch, torch._inductor.decomposition
samebits.torch.enable(cover="all")
sys.kept = dict(sys.modules)  # Python then empties each module, as it does after a compilation
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.returncode == 0
    assert "Exception ignored" not in run.stderr
