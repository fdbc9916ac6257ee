"""What each rank of test_distributed.py runs: distributed_ranks.py DEVICE [dies]."""

import datetime
import os
import sys

import formulas
import numpy as np
import pytest
import reference
import torch
import torch.distributed as dist
from support import assert_same_bits, sample

import samebits.distributed as sd

DEVICE = sys.argv[1]


def tensor(array):
    return torch.from_numpy(array.copy()).to(DEVICE)


def check(actual, expected):
    assert_same_bits(actual.detach().cpu().numpy(), expected)


def own_shard(x, axis):
    """Uneven, and from three ranks on one of them is empty."""
    cuts = np.sort(np.random.default_rng(0).integers(0, x.shape[axis], RANKS - 1))
    cuts[1:2] = cuts[:1] if RANKS > 2 else []
    return np.split(x, cuts, axis)[RANK]


def sharded_reductions():
    x = sample((3, 5001))
    shard = tensor(own_shard(x, 1))
    for op in ("sum", "mean"):
        check(sd.reduce(op, shard, 1), reference.reduce(op, x, 1))
    for op, arguments in [("argmax", {}), ("std", {"correction": 1}), ("logsumexp", {})]:
        check(sd.reduce(op, shard, axis=-1, **arguments), formulas.reduce(op, x, 1, **arguments)[0])
    x[1, ::2], x[2, 7] = -np.inf, np.nan
    for logits in (x, x.astype("f2")):
        check(
            sd.log_softmax(tensor(own_shard(logits, 1))),
            own_shard(formulas.normalize("log_softmax", logits), 1),
        )
    whole, shard = tensor(x[0]).requires_grad_(), tensor(own_shard(x[0], 0)).requires_grad_()
    whole.log_softmax(0).backward(whole.detach())
    sd.log_softmax(shard).backward(shard.detach())
    torch.testing.assert_close(
        shard.grad, tensor(own_shard(whole.grad.cpu().numpy(), 0)), atol=1e-4, rtol=1e-4
    )


def all_reduce():
    for shape, dtype, op in [
        ((1,), "f4", "sum"),
        ((1001,), "f4", "sum"),
        ((600_001,), "f8", "sum"),
        ((40, 9), "f2", "mean"),
        ((50,), "i2", "prod"),
    ]:
        everyone = sample((RANKS, *shape), dtype, op)
        own = tensor(everyone[RANK].T).t()
        assert sd.all_reduce(own, op) is own
        check(own, reference.reduce(op, everyone, 0, dtype=dtype))


def ddp():
    inputs = sample((RANKS, 1, 300))
    for bucket_megabytes in (25, 0.001):
        layers = torch.nn.ModuleList(torch.nn.Linear(300, 1, bias=False) for _ in range(4))
        layers.forward = lambda x, layers=layers: sum(layer(x) for layer in layers)
        model = torch.nn.parallel.DistributedDataParallel(
            layers.to(DEVICE), bucket_cap_mb=bucket_megabytes
        )
        model.register_comm_hook(None, sd.ddp_hook)
        for _ in range(2):  # the second step has the buckets rebuilt
            model.zero_grad()
            model(tensor(inputs[RANK])).backward()
            for layer in layers:
                check(layer.weight.grad, reference.reduce("mean", inputs, 0))


def disagreements():
    last = RANK == RANKS - 1
    x = torch.ones(4, 3, device=DEVICE)
    for shard in (x[:, :2], x.double()):
        with pytest.raises(ValueError, match="the ranks disagree"):
            sd.reduce("sum", shard if last else x)
    with pytest.raises(IndexError, match=f"on rank {RANKS - 1}"):
        sd.reduce("sum", x, 5 if last else 0)


def a_rank_dies():
    dist.barrier()
    if RANK == 1:
        os._exit(0)
    for call in (sd.all_reduce, lambda x: sd.reduce("sum", x)):
        with pytest.raises(RuntimeError):
            call(torch.ones(9))


dist.init_process_group(os.environ.get("BACKEND", "gloo"), timeout=datetime.timedelta(seconds=100))
RANK, RANKS = dist.get_rank(), dist.get_world_size()
if "dies" in sys.argv:
    a_rank_dies()
else:
    sharded_reductions()
    all_reduce()
    ddp()
    if RANKS > 1:
        disagreements()
    dist.barrier()
print(f"rank {RANK} passed;", end=" ", flush=True)
dist.destroy_process_group()
