"""One call of a norm or a loss, to be run by the reference, by the library and by torch."""

import functools

import layer_formulas
import numpy as np
import torch
import torch.nn.functional as F
from reference import BFLOAT16
from support import assert_same_bits, place, sample, to_numpy

import samebits as sb

RUNNING = ("running_mean", "running_var")


def to_tensor(x, device):
    """With the strides and the alignment of `x`, which must suit torch."""
    skipped = x.ctypes.data % 16 // x.itemsize
    strides = [stride // x.itemsize for stride in x.strides]
    span = 1 + sum((n - 1) * step for n, step in zip(x.shape, strides, strict=True))
    memory = np.zeros(skipped + (span if x.size else 0), x.dtype)
    np.ndarray(x.shape, x.dtype, memory, skipped * x.itemsize, x.strides)[...] = x
    flat = torch.from_numpy(memory.view(f"i{x.itemsize}")).view(getattr(torch, x.dtype.name))
    return flat.to(device, copy=True).as_strided(x.shape, strides, skipped).detach()


def from_tensor(x):
    x = x.detach().cpu()
    return x.view(torch.int16).numpy().view(BFLOAT16) if x.dtype == torch.bfloat16 else x.numpy()


def by_library(op, x, **arguments):
    return getattr(sb, op)(x, **arguments)


def by_torch(op, x, **arguments):
    """Torch's function for the arguments of a direct call."""
    if (dtype := arguments.pop("dtype", None)) is not None:
        x = x.to(getattr(torch, dtype))
    if op in ("softmax", "log_softmax", "logsumexp"):
        return getattr(torch, op)(x, arguments.get("axis", -1))
    if op == "token_log_prob":
        return -F.cross_entropy(x.movedim(-1, min(1, x.ndim - 1)), **arguments, reduction="none")
    if op in ("layer_norm", "rms_norm"):
        shapes = [a.shape for a in arguments.values() if torch.is_tensor(a)]
        arguments = {"eps": 1e-6 if op == "rms_norm" else 1e-5, **arguments}
        arguments["normalized_shape"] = shapes[0] if shapes else x.shape[-1:]
    elif op == "group_norm":
        arguments["num_groups"] = arguments.pop("groups")
    elif op == "instance_norm":
        arguments["use_input_stats"] = arguments.pop("training", True)
    elif op == "batch_norm":
        arguments = dict.fromkeys(RUNNING) | arguments
    return getattr(F, op)(x, **arguments)


class Call:
    def __init__(self, op, x, **arguments):
        self.op, self.x = op, x
        self.arguments = {k: v for k, v in {"x": x, **arguments}.items() if v is not None}

    def __repr__(self):
        described = self.converted(lambda a: (a.dtype.name, a.shape, a.strides))
        return f"{self.op} of {described}"

    def replace(self, **arguments):
        return Call(self.op, **self.arguments | arguments)

    def converted(self, convert):
        return {
            k: convert(v) if isinstance(v, np.ndarray) else v for k, v in self.arguments.items()
        }

    @functools.cached_property
    def formula(self):
        return layer_formulas.evaluate(self.op, **self.arguments)

    @functools.cached_property
    def results(self):
        """The reference's, and the running statistics as the call must leave them."""
        return {k: v for k, v in self.arguments.items() if k in RUNNING} | self.formula[0]

    @functools.cached_property
    def upstream(self):
        result = self.results["result"]
        return sample(result.shape, result.dtype, seed=9)

    @functools.cached_property
    def gradients(self):
        return self.formula[1](self.upstream)

    @property
    def expected(self):
        return self.results | self.gradients

    def on_arrays(self, device, **more):
        """The library's results for NumPy's or CuPy's arrays."""
        copies = {k: v.copy() for k, v in self.arguments.items() if k in RUNNING}
        arguments = self.replace(**copies).converted(lambda a: place(a, device))
        result = by_library(self.op, **arguments, **more)
        assert result is more.get("out", result)
        return {"result": to_numpy(result), **{k: to_numpy(arguments[k]) for k in copies}}

    def tensors(self, device, leaves=None):
        arguments = self.converted(lambda a: to_tensor(a, device))
        leaves = self.gradients if leaves is None else leaves
        return arguments, {name: arguments[name].requires_grad_() for name in leaves}

    def on_tensors(self, device, function=by_library, upstream=None, leaves=None, **options):
        """The results and the gradients, as tensors."""
        arguments, leaves = self.tensors(device, leaves)
        result = function(self.op, **arguments)
        found = {"result": result, **{k: v for k, v in arguments.items() if k in RUNNING}}
        if leaves:
            g = to_tensor(self.upstream if upstream is None else upstream, device).to(result.dtype)
            with torch.autograd.set_multithreading_enabled(False):
                gradients = torch.autograd.grad(result, list(leaves.values()), g, **options)
            found.update(zip(leaves, gradients, strict=True))
        return found

    def check_results(self, device):
        assert_all_same(self.on_arrays(device), self.results, self)

    def check_gradients(self, device, function=by_library, **options):
        assert_all_same(self.on_tensors(device, function, **options), self.expected, self)


def assert_all_same(actual, expected, context=""):
    assert actual.keys() == expected.keys(), context
    for name in expected:
        pair = (from_tensor(a) if torch.is_tensor(a) else a for a in (actual[name], expected[name]))
        assert_same_bits(*pair, f"{name} in {context}")


def assert_routes(ran, wanted, device):
    """`wanted` names GPU routes without their prefix. A fused fold is a fold of rows too."""
    if device == "cpu":
        names = {f"cpu_sweep_{name.removeprefix('fused_')}" for name in wanted.split()}
        assert names - {"cpu_sweep_combine"} <= set(ran)
    else:
        assert {f"sweep_{name}" for name in wanted.split()} <= {
            *ran,
            *(name.replace("fused_", "") for name in ran),
        }
