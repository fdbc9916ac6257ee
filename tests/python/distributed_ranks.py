"""What each rank of test_distributed.py runs: distributed_ranks.py DEVICE [dies|linear]."""

import contextlib
import datetime
import os
import sys
import types
from unittest import mock

import formulas
import numpy as np
import product_reference
import pytest
import reference
import torch
import torch.distributed as dist
from layer_calls import from_tensor, to_tensor
from support import FLOATS, assert_same_bits, sample

import samebits as sb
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


def exact_orders():
    x = sample((3, 501))
    numbers = np.random.default_rng(1).permutation(501)
    shard = tensor(own_shard(x[:, numbers], 1))
    for op in ("mean", "logsumexp"):
        check(sd.reduce(op, shard, 1, order="exact"), getattr(sb, op)(x, 1, order="exact"))
    expected = own_shard(sb.log_softmax(x, order="exact")[:, numbers], 1)
    check(sd.log_softmax(shard, order="exact"), expected)
    rows = sample((RANKS, 501))
    check(sd.all_reduce(tensor(rows[-1 - RANK]), order="exact"), sb.sum(rows, 0, order="exact"))


def log_softmax_gradients():
    """Within one rounding of float64's, also for huge logits and for halves."""
    rng = np.random.default_rng(0)
    for dtype, shift in [(torch.bfloat16, 0), (torch.float16, 0), (torch.float32, -1e9)]:
        x, upstream = rng.standard_normal(5001) + shift, np.zeros(5001)
        upstream[:100] = 1024  # their sum is past the largest float16
        whole = tensor(x).to(dtype).double().requires_grad_()
        whole.log_softmax(0).backward(tensor(upstream))
        shard = tensor(own_shard(x, 0)).to(dtype).requires_grad_()
        sd.log_softmax(shard).backward(tensor(own_shard(upstream, 0)).to(dtype))
        expected = tensor(own_shard(whole.grad.cpu().numpy(), 0))
        rounding = torch.finfo(dtype).eps / 2 + 1e-5
        torch.testing.assert_close(shard.grad.double(), expected, atol=0, rtol=rounding)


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
    everyone = sample((RANKS, 50))
    everyone[0, ::3] = np.nan
    for op in ("nansum", "nanmean"):
        check(sd.all_reduce(tensor(everyone[RANK]), op), reference.reduce(op, everyone, 0))
    for op in ("amax", "amin"):
        check(sd.all_reduce(tensor(everyone[RANK]), op), getattr(np, op)(everyone, 0))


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


def summed_by_position(indices, values, shape):
    dense = np.zeros(shape, values.dtype)
    for position in set(map(tuple, indices.T)):
        entries = values[(position == indices.T).all(1)]
        dense[position] = reference.reduce("sum", entries, 0, dtype=values.dtype)
    return dense


def sparse_all_reduce():
    """With repeated entries, positions that some ranks lack, and ranks that hold nothing."""
    for shape, sparse_axes, entries, dtype, op in [
        ((30, 5), 1, 40, "f4", "sum"),
        ((3, 9, 2), 2, 50, "f2", "mean"),
        ((4, 7), 2, 9, "i8", "amax"),
        ((6,), 1, 9, "c8", "sum"),
        ((5,), 0, 3, "f8", "sum"),
        ((30, 5), 1, 0, "f4", "sum"),
    ]:
        rng = np.random.default_rng(0)
        counts = [0 if rank == 1 and op == "mean" else entries for rank in range(RANKS)]
        indices = [rng.integers(0, shape[:sparse_axes], (n, sparse_axes)).T for n in counts]
        values = [sample((n, *shape[sparse_axes:]), dtype, seed=r) for r, n in enumerate(counts)]
        own = torch.sparse_coo_tensor(
            tensor(indices[RANK]), tensor(values[RANK]), shape, check_invariants=True
        )
        assert sd.all_reduce(own, op) is own
        assert own.is_coalesced()
        held = sorted({tuple(position) for each in indices for position in each.T})
        assert list(map(tuple, own.indices().T.tolist())) == held
        everyone = np.stack(
            [summed_by_position(*pair, shape) for pair in zip(indices, values, strict=True)]
        )
        expected = everyone.max(0) if op == "amax" else reference.reduce(op, everyone, 0)
        check(own.to_dense(), expected)
    with pytest.raises(TypeError, match="sparse_csr"):
        sd.all_reduce(torch.eye(3).to_sparse_csr())


def sparse_ddp():
    tokens = np.random.default_rng(0).integers(0, 20, (RANKS, 1, 30))
    upstream = sample((RANKS, 30, 8))
    everyone = [summed_by_position(*pair, (25, 8)) for pair in zip(tokens, upstream, strict=True)]
    embedding = torch.nn.Embedding(25, 8, sparse=True, device=DEVICE)
    model = torch.nn.parallel.DistributedDataParallel(embedding)
    model.register_comm_hook(None, sd.ddp_hook)
    for _ in range(2):
        model.zero_grad()
        model(tensor(tokens[RANK, 0])).backward(tensor(upstream[RANK]))
        assert embedding.weight.grad.is_sparse
        check(embedding.weight.grad.to_dense(), reference.reduce("mean", np.stack(everyone), 0))


def bucket_of(gradients):
    return types.SimpleNamespace(buffer=lambda: gradients)


def messages_of_the_program():
    """Receives that wait, and sends that wait, across every call."""
    tags = [0, 1, 2, 3, 2**31 - 1]
    for early in (0, 1):  # rank 0 receives and rank 1 sends
        messages = [torch.full((4,), 777.0 * RANK) for _ in tags]

        def post(messages=messages):
            transfer = dist.isend if RANK else dist.irecv
            return [transfer(m, 1 - RANK, tag=tag) for m, tag in zip(messages, tags, strict=True)]

        pending = post() if early == RANK else []
        ones = torch.ones(4 * RANKS, device=DEVICE)
        assert (sd.all_reduce(ones.clone()) == RANKS).all()
        assert (sd.all_reduce(ones.to_sparse()).values() == RANKS).all()
        assert (sd.ddp_hook(None, bucket_of(ones.clone())).wait() == 1).all()
        assert sd.reduce("sum", ones) == 4 * RANKS**2
        for work in post() if 1 - early == RANK else pending:
            work.wait()
        assert RANK > 1 or all((message == 777).all() for message in messages)


def a_group_without_the_first_rank():
    group = dist.new_group(list(range(1, RANKS)))
    x = torch.full((3,), float(RANK), device=DEVICE)
    everyone = np.arange(1, RANKS, dtype="f4").repeat(3)
    logits = formulas.normalize("log_softmax", everyone)[3 * RANK - 3 : 3 * RANK]
    total = np.full(3, sum(range(RANKS)), "f4")
    for call, inside, outside in [
        (lambda: sd.reduce("sum", x, group=group), everyone.sum(), None),
        (lambda: sd.log_softmax(x, group=group), logits, None),
        (lambda: sd.all_reduce(x.clone(), group=group), total, x),
        (lambda: sd.all_reduce(x.to_sparse(), group=group).to_dense(), total, x),
        (lambda: sd.ddp_hook(group, bucket_of(x.clone())).wait(), total / (RANKS - 1), x),
    ]:
        if RANK > 0:
            check(call(), inside)
            continue
        with pytest.warns(UserWarning, match="global rank 0 which does not belong"):
            result = call()
        assert result is None if outside is None else torch.equal(result, outside)


def objects_go_by_the_shards_gpu():
    """One GPU is always the current one, so this watches which is asked for."""
    shard = torch.ones(3, device=DEVICE)
    for given, outcome in [(shard, contextlib.nullcontext()), (None, pytest.raises(TypeError))]:
        with mock.patch.object(sd._ranks, "torch", wraps=torch) as watched, outcome:
            sd.reduce("sum", given)
        assert watched.cuda.device.call_args_list == [mock.call(shard.device)] * shard.is_cuda


def disagreements():
    last = RANK == RANKS - 1
    x = torch.ones(4, 3, device=DEVICE)
    for shard in (x[:, :2], x.double()):
        with pytest.raises(ValueError, match="the ranks disagree"):
            sd.reduce("sum", shard if last else x)
    with pytest.raises(IndexError, match=f"on rank {RANKS - 1}"):
        sd.reduce("sum", x, 5 if last else 0)
    for call in (lambda shard: sd.reduce("sum", shard), sd.log_softmax):
        with pytest.raises(TypeError, match=f"on rank {RANKS - 1}"):
            call(None if last else x)
    if x.is_cuda:
        with pytest.raises(ValueError, match="the ranks disagree"):
            sd.reduce("sum", x.cpu() if last else x)
    with pytest.raises(ValueError, match="sparse axes"):
        sd.all_reduce(x.to_sparse(1 if last else 2))


def row_parallel_linear():
    """Every number of ranks gives the bits of the unsharded product, and of its gradients."""
    cuts = [(256, None, 256 // RANKS)] if 8 % RANKS == 0 else []
    # The last shard is short, or else empty.
    cuts += [(32 * RANKS - 5, 16, 32), (48 * max(RANKS - 1, 1), 48, 48)]
    for dtype in FLOATS:
        for features, leaf, run in cuts:
            x, weight = sample((2, 2, features), dtype), sample((3, features), dtype, seed=1)
            x[0, 0, 0] = -np.nan
            bias, upstream = sample(3, dtype, seed=2), sample((2, 2, 3), dtype, seed=3)
            own = slice(RANK * run, (RANK + 1) * run)
            whole = [to_tensor(a, DEVICE).requires_grad_() for a in (x, weight, bias)]
            shards = [whole[0][..., own], whole[1][:, own], whole[2]]
            for bias_or_none in (None, bias):
                given = shards[: 2 if bias_or_none is None else 3]
                y = sd.row_parallel_linear(*given, leaf=leaf)
                expected = product_reference.matmul(x, weight.T, bias_or_none, leaf=leaf or 32)
                assert_same_bits(from_tensor(y), expected)
            grad = to_tensor(upstream, DEVICE)
            unsharded = sb.matmul(whole[0], whole[1].T, bias=whole[2])
            of_x, of_weight, of_bias = torch.autograd.grad(unsharded, whole, grad)
            wanted = of_x[..., own], of_weight[:, own], of_bias
            for found, one in zip(torch.autograd.grad(y, shards, grad), wanted, strict=True):
                assert_same_bits(from_tensor(found), from_tensor(one))


def bad_row_parallel_linears():
    last = RANK == RANKS - 1
    x, weight = torch.ones(2, 48), torch.ones(3, 48)
    with pytest.raises(ValueError, match="the same power of two times the leaf"):
        sd.row_parallel_linear(x, weight, leaf=16)
    with pytest.raises(ValueError, match="pass leaf"):
        sd.row_parallel_linear(x[:, :5], weight[:, :5])
    with pytest.raises(ValueError, match="disagree on the leaf"):
        sd.row_parallel_linear(x, weight, leaf=96 if last else 48)
    with pytest.raises(ValueError, match="disagree on the bias"):
        sd.row_parallel_linear(x, weight, torch.ones(3) if last else None, leaf=48)
    with pytest.raises(ValueError, match=f"on rank {RANKS - 1}: .* last axes"):
        sd.row_parallel_linear(x, weight[:, :16] if last else weight, leaf=48)


def a_row_parallel_linear_has_no_second_derivative():
    x = torch.ones(2, 16, requires_grad=True)
    y = sd.row_parallel_linear(x, torch.ones(3, 16), leaf=16)
    (first,) = torch.autograd.grad(y.square().sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        first.sum().backward()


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
elif "linear" in sys.argv:
    row_parallel_linear()
else:
    sharded_reductions()
    log_softmax_gradients()
    if DEVICE == "cpu":
        exact_orders()
    all_reduce()
    ddp()
    sparse_all_reduce()
    sparse_ddp()
    objects_go_by_the_shards_gpu()
    row_parallel_linear()
    if DEVICE == "cpu":
        a_row_parallel_linear_has_no_second_derivative()
    if RANKS > 1:
        bad_row_parallel_linears()
        messages_of_the_program()
        a_group_without_the_first_rank()
        disagreements()
    dist.barrier()
print(f"rank {RANK} passed;", end=" ", flush=True)
dist.destroy_process_group()
