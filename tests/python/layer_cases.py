"""The calls that the tests of the norms and the losses share.

A GPU compiles a kernel for each operation, dtype, layout and class of row length. So a case has one
dtype there, and the tests of results and of gradients use the same cases.
"""

import math

import ml_dtypes
import numpy as np
import pytest
from layer_calls import RUNNING, Call, by_library
from support import FLOATS, assert_same_bits, at_offset, place, sample

F16, BF16, F32, F64 = FLOATS


def channels_last(x):
    return np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def uniform(shape, dtype, seed):
    return np.asarray(np.random.default_rng(seed).random(shape)).astype(dtype)


def norm(op, shape, dtype, *, last=False, axes=1, parameters=None, **arguments):
    """The rows' means are far from 0, so that the subtraction rounds too."""
    x, kind = (sample(shape, F64) + 0.7).astype(dtype), parameters or dtype
    each = shape[-axes:] if op in ("layer_norm", "rms_norm") else shape[1]
    arrays = {"weight": sample(each, kind, seed=1)}
    if op != "rms_norm":
        arrays["bias"] = sample(each, kind, seed=2)
    if op in ("batch_norm", "instance_norm"):
        arrays |= {"running_mean": sample(each, kind, seed=3), "training": True}
        arrays["running_var"] = uniform(each, kind, 4)
    return Call(op, channels_last(x) if last else x, **arrays | arguments)


def row_wise(op, shape, dtype, **arguments):
    return Call(op, sample(shape, dtype), **{"axis": -1} | arguments)


def class_loss(op, shape, dtype, *, weighted=False, soft=False, wide=False, **arguments):
    """Every fifth target is ignored."""
    axis = arguments.get("axis", -1 if op == "token_log_prob" else min(1, len(shape) - 1))
    target = np.asarray(np.random.default_rng(1).integers(0, shape[axis], np.delete(shape, axis)))
    target.reshape(-1)[2::5] = arguments.get("ignore_index", -100)
    if soft:
        shares = uniform(shape, F64, 1)
        target = (shares / shares.sum(axis, keepdims=True)).astype(dtype)
    arrays = {"target": target, "weight": uniform(shape[axis], dtype, 2) if weighted else None}
    call = Call(op, sample(shape, dtype), **arrays | arguments)
    return call.replace(dtype="float32") if wide and dtype.itemsize == 2 else call


def element_loss(op, shape, dtype, *, weighted=False, **arguments):
    x = uniform(shape, dtype, 0) if op == "binary_cross_entropy" else sample(shape, dtype)
    arrays = {
        "target": uniform(shape, dtype, 1) if "binary" in op else sample(shape, dtype, seed=1)
    }
    if weighted:
        arrays["weight"] = uniform((*shape[:-1], 1), dtype, 2)
    if weighted and "logits" in op:
        arrays["pos_weight"] = uniform(shape[-1], dtype, 3)
    return Call(op, x, **arrays | arguments)


def make(op, shape, dtype, **arguments):
    if op.endswith("norm"):
        return norm(op, shape, dtype, **arguments)
    if op in ("cross_entropy", "nll_loss", "token_log_prob"):
        return class_loss(op, shape, dtype, **arguments)
    maker = row_wise if op in ("softmax", "log_softmax", "logsumexp") else element_loss
    return maker(op, shape, dtype, **arguments)


class Case:
    """`forward` and `backward` name routes that must be among those that run."""

    def __init__(self, op, shape, dtype, forward="", backward="", **arguments):
        self.op, self.shape, self.dtype, self.arguments = op, shape, dtype, arguments
        self.forward, self.backward = forward, backward

    def __str__(self):
        return "-".join([self.op, "x".join(map(str, self.shape)), *self.arguments])

    def call(self, dtype=None):
        return make(self.op, self.shape, dtype or self.dtype, **self.arguments)

    def calls(self, device):
        """On a CPU there is one for each dtype, unless the reference would take long."""
        quick = device == "cpu" and math.prod(self.shape) < 30_000
        return [self.call(dtype) for dtype in (FLOATS if quick else [self.dtype])]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


LONG = 1_050_001
LAST, EVAL = {"last": True}, {"training": False}
NORMS = [
    Case("layer_norm", (70, 1), F32),
    Case("layer_norm", (3001, 7), F16, parameters=F32),
    Case("layer_norm", (67, 128), F64, "fused_rows", "fused_rows columns"),
    Case("layer_norm", (5, 7, 197), F32, "fused_rows", "fused_rows columns"),
    Case("layer_norm", (33, 768), BF16, "fused_rows", "fused_rows columns"),
    Case("layer_norm", (9, 8, 125), F32, "fused_rows", "fused_rows", axes=2, bias=None, eps=0.3),
    Case("layer_norm", (5, 4096), F32, "fused_rows", "rows", weight=None, bias=None),
    Case("layer_norm", (3, 5001), F16, "rows", "rows", weight=None),
    Case("layer_norm", (2, 50_257), F32, "rows", "rows"),
    Case("layer_norm", (1, LONG), F32, "rows combine", "rows combine"),
    Case("group_norm", (3, 6, 7, 7), F32, "rows", "rows", groups=2),
    Case("group_norm", (3, 32, 8, 8), BF16, "rows", "rows", groups=8, parameters=F32),
    Case("group_norm", (2, 6, 56, 56), F16, "rows", "rows", groups=3),
    Case("group_norm", (3, 64, 8, 8), F32, groups=4, **LAST),
    Case("group_norm", (3, 30, 7, 7), F64, groups=3, **LAST),
    Case("group_norm", (9, 12), F32, groups=1, weight=None),
    Case("instance_norm", (5, 3, 7, 7), F32, "rows", "rows", momentum=0.3),
    Case("instance_norm", (3, 64, 8, 8), F16, "columns", "columns", parameters=F32, **LAST),
    Case("instance_norm", (3, 5, 197), BF16, "elements", **EVAL),
    Case("batch_norm", (5, 6, 7, 7), F32, "rows", "rows"),
    Case("batch_norm", (5, 6, 8, 8), F64, "rows", "rows", momentum=0.3, eps=1e-3),
    Case("batch_norm", (3, 3, 56, 56), BF16, "rows", "rows", parameters=F32),
    Case("batch_norm", (9, 3, 56, 56), F32, "combine", "combine", **LAST),
    Case("batch_norm", (7, 64, 7, 7), BF16, "columns elements", "columns", parameters=F32, **LAST),
    Case("batch_norm", (201, 130), F16, "columns elements", "columns elements"),
    Case("batch_norm", (27, 1024), F32, "columns", "columns", running_mean=None, running_var=None),
    Case("batch_norm", (5, 6, 7, 7), F32, "elements", "rows", **EVAL),
    Case("batch_norm", (7, 64, 7, 7), F16, "elements", "columns", **EVAL, **LAST),
]
ROW_WISE = [
    Case("softmax", (3001, 7), F32),
    Case("softmax", (33, 197), BF16, "", "fused_rows"),
    Case("softmax", (5, 4096), F16, "", "fused_rows"),
    Case("softmax", (3, 37, 130), F64, "", "columns", axis=1),
    Case("log_softmax", (9, 1000), F16, "", "fused_rows"),
    Case("log_softmax", (2, 50_257), F32, "", "rows"),
    Case("log_softmax", (301, 64), BF16, "", "columns", axis=0),
    Case("logsumexp", (67, 128), F64, "", "rows"),
    Case("logsumexp", (3, 5001), BF16, "", "rows"),
    Case("logsumexp", (5, 301, 3), F32, axis=1),
    Case("rms_norm", (70, 1), F64),
    Case("rms_norm", (3, 11, 768), BF16, "", "fused_rows columns", parameters=F32),
    Case("rms_norm", (3, 5001), F32, "", "rows", weight=None),
    Case("rms_norm", (1001, 128), F16, "", "fused_rows columns"),
]
NONE, SUM, WEIGHTED = {"reduction": "none"}, {"reduction": "sum"}, {"weighted": True}
CLASS_LOSSES = [
    Case("cross_entropy", (70, 1), F32),
    Case("cross_entropy", (3001, 7), F32, **WEIGHTED, ignore_index=3),
    Case("cross_entropy", (128,), F64, "rows", **SUM),
    Case("cross_entropy", (33, 197), F16, "rows", **NONE, **WEIGHTED, label_smoothing=0.1),
    Case("cross_entropy", (9, 1000), BF16, "rows", wide=True),
    Case("cross_entropy", (9, 768), F32, "rows", **WEIGHTED, soft=True, label_smoothing=0.2),
    Case("cross_entropy", (3, 4096), BF16, "rows", **NONE, soft=True),
    Case("cross_entropy", (3, 5001), F32, "rows", label_smoothing=0.1),
    Case("cross_entropy", (4, 50_257), BF16, "rows", **NONE, wide=True),
    Case("cross_entropy", (1, LONG), F32, "rows combine"),
    Case("cross_entropy", (3, 21, 8, 8), F32, "columns", **WEIGHTED),
    Case("cross_entropy", (37, 130), F64, "columns", **SUM, axis=0, soft=True),
    Case("token_log_prob", (3, 5, 1000), F32, "rows"),
    Case("token_log_prob", (4, 50_257), F16, "rows", wide=True),
    Case("token_log_prob", (2, 37, 64), BF16, "columns", axis=1, ignore_index=0),
    Case("nll_loss", (3001, 7), F32, **WEIGHTED),
    Case("nll_loss", (9, 1000), BF16, **SUM, wide=True),
    Case("nll_loss", (3, 21, 7, 7), F64, **NONE, **WEIGHTED),
]
LOGITS = "binary_cross_entropy_with_logits"
ELEMENT_LOSSES = [
    Case("mse_loss", (LONG,), F32, "rows combine", "elements"),
    Case("mse_loss", (33, 197), BF16, "elements", "elements", **NONE),
    Case("l1_loss", (33, 197), F16, "rows", "elements", **SUM),
    Case("smooth_l1_loss", (5, 7, 128), F32, "rows", "elements", beta=0.3),
    Case("smooth_l1_loss", (1000,), F64, "elements", "elements", beta=0.3, **NONE),
    Case("huber_loss", (33, 197), F64, "rows", "elements", delta=0.3),
    Case("huber_loss", (1000,), F32, "elements", "elements", delta=0.3, **NONE),
    Case("binary_cross_entropy", (33, 197), F32, "elements", "elements", **NONE, **WEIGHTED),
    Case("binary_cross_entropy", (5001,), F16, "rows", "elements"),
    Case(LOGITS, (33, 197), F32, "elements", "elements", **NONE, **WEIGHTED),
    Case(LOGITS, (4096,), BF16, "rows", "elements"),
]

# A small call of each formula, for the tests that vary something else.
SMALL_NORMS = [
    Case("layer_norm", (5, 7, 197), F32),
    Case("group_norm", (3, 6, 7, 7), F32, groups=2),
    Case("instance_norm", (5, 3, 7, 7), F32),
    Case("batch_norm", (5, 6, 7, 7), F32),
    Case("batch_norm", (5, 6, 7, 7), F32, **EVAL),
]
SMALL_LOSSES = [
    Case("cross_entropy", (9, 197), F32, **WEIGHTED),
    Case("cross_entropy", (9, 197), F32, **NONE, label_smoothing=0.1),
    Case("cross_entropy", (9, 197), F32, **SUM, **WEIGHTED, soft=True),
    Case("token_log_prob", (9, 197), F32),
    Case("nll_loss", (9, 197), F32, **WEIGHTED),
    Case("mse_loss", (9, 197), F32),
    Case("l1_loss", (9, 197), F32, **SUM),
    Case("smooth_l1_loss", (9, 197), F32, beta=0.3),
    Case("huber_loss", (9, 197), F32, **NONE, delta=0.3),
    Case("binary_cross_entropy", (9, 197), F32, **NONE, **WEIGHTED),
    Case(LOGITS, (9, 197), F32, **NONE, **WEIGHTED),
]
SMALL_ROW_WISE = [Case(op, (9, 197), F32) for op in ("softmax", "log_softmax", "logsumexp")]
SMALL_ROW_WISE += [Case("rms_norm", (9, 197), F32)]
SMALL = SMALL_NORMS + SMALL_LOSSES + SMALL_ROW_WISE


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


# Each keeps an array's values. Torch can hold the first three.
VIEWS = {
    "transposed": lambda x: x.T.copy().T,
    "channels-last": lambda x: channels_last(x) if x.ndim > 2 else np.stack([x, x], -1)[..., 0],
    "off by an element": lambda x: at_offset(x, x.itemsize, x.itemsize),
    "off by a byte": lambda x: at_offset(x, 1, 3),
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "read-only": read_only,
}


def viewed(call, view):
    """The same call, and the same reference, with every array laid out as `view` says."""
    other = Call(call.op, **call.converted(VIEWS[view]))
    other.formula = call.formula
    return other


def views_for(case, device, names):
    """A GPU gets two for each case, since most take kernels of their own."""
    turn = 2 * SMALL.index(case)
    return names if device == "cpu" else [names[(turn + k) % len(names)] for k in (0, 1)]


def check_views(case, device):
    call = case.call()
    for view in views_for(case, device, list(VIEWS)):
        viewed(call, view).check_results(device)
    call.replace(x=np.broadcast_to(call.x[:1], call.x.shape)).check_results(device)


def check_out(case, device):
    """`out` is a part of a larger array, whose rows start at every place within a pack."""
    call = case.call()
    result = call.results["result"]
    for step in (1, 2) if device == "cpu" else (1,):
        whole = np.full([*(step * n + 2 for n in result.shape), 1], 7, result.dtype)
        part = (*(slice(1, -1, step) for _ in result.shape), 0, ...)
        there = place(whole.copy(), device)
        call.on_arrays(device, out=there[part])
        whole[part] = result
        assert_same_bits(there, whole, call)


def check_refused(call, error, message, device, **wrong):
    """With the `wrong` arguments, the call raises before it writes anything."""
    out = np.full_like(call.results["result"], 7)
    bad = call.replace(**{"out": out} | wrong)
    arguments = bad.converted(lambda a: place(a.copy(), device))
    with pytest.raises(error, match=message):
        by_library(call.op, **arguments)
    for name in {"out", *RUNNING} & arguments.keys():
        assert_same_bits(arguments[name], bad.arguments[name], name)


def with_special_values(case, dtype):
    """Each of the first nine rows, samples or channels is special in another way."""
    shape, axis = list(case.shape), int(case.op == "batch_norm")
    shape[axis] = 10
    call, info = make(case.op, shape, dtype, **case.arguments), ml_dtypes.finfo(dtype)
    rows = np.moveaxis(call.x, axis, 0)
    rows[0].flat[0], rows[1].flat[3], rows[3].flat[-1] = np.nan, np.inf, -np.inf
    rows[2].flat[1:3], rows[4], rows[5], rows[6] = np.inf, -np.inf, -0.0, 3
    if dtype != F64:  # whose emulated fma cannot take the ends of the range
        rows[7].flat[1], rows[8] = info.max, rows[8] * info.tiny
    return call.replace(reduction="none") if "loss" in case.op or "entropy" in case.op else call
