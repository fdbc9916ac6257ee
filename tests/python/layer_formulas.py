"""docs/layer-formulas.md in NumPy, written apart from the library and sharing no code with it.

A formula takes arrays that are already in the accumulator. It returns its results by name, and a
function from the gradient of the result to the gradients of its arguments.
"""

import functools
import math

import formulas
import numpy as np
import reference
from formulas import F32, F64, exp, log, rounded


def fma(a, b, c):
    """The emulation of float64 loses infinities and the sign of zero, where nothing rounds."""
    plain = a * b + c
    return np.where(np.isfinite(plain) & (a != 0) & (b != 0), formulas.fma(a, b, c), plain)


def total(x, axes=None):
    return reference.reduce("sum", np.asarray(x), axes, keepdims=True)


def or_else(array, value, x):
    return x.dtype.type(value) if array is None else array


def statistics(x, axes):
    """The float64 mean and variance of each row, and its length."""
    n = math.prod(x.shape[axis] for axis in axes)
    x0 = x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))].astype(F64)
    if x.dtype == F64:
        x0 = x0 + total(x - x0, axes) / n
    d = x - x0
    c = total(d, axes) / n
    return x0 + c, np.maximum(total(d * d, axes) / n - c * c, 0), n


def normalized(x, axes, shared, weight, bias, eps, *, given=None, weight_last=False):
    """A row spans `axes`, and the elements along `shared` have the same weight and bias."""
    kept = [1 if axis in shared else extent for axis, extent in enumerate(x.shape)]
    w, bias = (p if p is None else p.reshape(kept) for p in (weight, bias))
    w = or_else(w, 1, x)
    if given:
        m, v = (statistic.reshape(kept).astype(F64) for statistic in given)
    else:
        m, v, n = statistics(x, axes)
    r = (1 / np.sqrt(v + eps)).astype(x.dtype)
    u = (x - m.astype(x.dtype)) * r

    def gradients(g):
        g = g.reshape(x.shape)
        if given:
            slope = g * (r * w)
        else:
            e, factor = (g, r * w) if weight_last else (g * w, r)
            slope = fma(-u, total(e * u, axes) / n, e - total(e, axes) / n) * factor
        return {"x": slope, "weight": total(g * u, shared), "bias": total(g, shared)}

    return fma(u, w, or_else(bias, 0, x)), gradients


def layer_norm(x, weight=None, bias=None, eps=1e-5):
    first = x.ndim - max(1, np.ndim(weight), np.ndim(bias))
    y, gradients = normalized(x, range(first, x.ndim), range(first), weight, bias, eps)
    return {"result": y}, gradients


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    split = x.reshape(len(x), groups, x.shape[1] // groups, math.prod(x.shape[2:]))
    y, gradients = normalized(split, (2, 3), (0, 3), weight, bias, eps)
    return {"result": y.reshape(x.shape)}, gradients


def batch_norm(
    x,
    running_mean=None,
    running_var=None,
    weight=None,
    bias=None,
    training=False,
    momentum=0.1,
    eps=1e-5,
    each_sample=False,
):
    shared = (0, *range(2, x.ndim))
    axes = shared[1:] if each_sample else shared
    given = None if training else (running_mean, running_var)
    y, gradients = normalized(
        x, axes, shared, weight, bias, eps, given=given, weight_last=not each_sample
    )
    if running_mean is None or not training:
        return {"result": y}, gradients

    def updated(old, new):
        if each_sample:
            new = total(new.astype(x.dtype).astype(F64), 0) / len(x)
        return ((1 - momentum) * old.astype(F64) + momentum * new.ravel()).astype(x.dtype)

    mean, v, n = statistics(x, axes)
    mean, v = updated(running_mean, mean), updated(running_var, v * (n / (n - 1)))
    return {"result": y, "running_mean": mean, "running_var": v}, gradients


instance_norm = functools.partial(batch_norm, training=True, each_sample=True)


def softmax(x, axis=-1, *, stored):
    y = formulas.normalize("softmax", x, axis).astype(stored).astype(x.dtype)

    def gradients(g):
        t, mass = total(g * y, axis), total(y, axis)
        return {"x": (g - (np.where(mass == 0, t, t / mass) if stored.itemsize == 2 else t)) * y}

    return {"result": y}, gradients


def log_softmax(x, axis=-1, *, stored):
    y = formulas.normalize("log_softmax", x, axis).astype(stored).astype(x.dtype)
    return {"result": y}, lambda g: {"x": fma(-exp(y), total(g, axis), g)}


def logsumexp(x, axis):
    def apart(a, b):
        return np.where(a == b, 0, a - b)

    def weight(a, b):
        return formulas.decay(-abs(apart(a, b)))

    def gradients(g):
        lines = np.moveaxis(x, axis, 0)
        peak, s = formulas.anchored_tree(lines, formulas.highest, weight, reference.tree)
        shares = np.where(lines == -np.inf, 0, exp(apart(lines, peak)) * (g / s))
        return {"x": np.moveaxis(shares, 0, axis)}

    return {"result": formulas.reduce("logsumexp", x, axis)[0]}, gradients


def rms_norm(x, weight=None, eps=1e-6):
    n = x.shape[-1]
    sums = reference.tree(formulas.squares(np.moveaxis(x, -1, 0), x.dtype), np.add)[0]
    v, unit = formulas.in_range(sums)
    v = v / n
    if eps > 0:
        v, unit = np.where(unit < 1, v * unit * unit, v), np.maximum(unit, 1)
    r = (1 / (np.sqrt(v + eps / unit / unit) * unit)).astype(x.dtype)[..., None]
    u, w = x * r, or_else(weight, 1, x)

    def gradients(g):
        e = g * w
        if x.dtype == F64:
            b = total(e * u, -1) / n
        else:
            b = (total(e.astype(F64) * x, -1) / n * r).astype(x.dtype)
        return {"x": fma(-u, b, e) * r, "weight": total(g * u, range(x.ndim - 1))}

    return {"result": u * w}, gradients


def reduced(losses, reduction, divisor, gradients):
    """`gradients` takes k, the gradient of each loss."""
    if reduction != "none":
        losses = total(losses).reshape(())
    if reduction == "mean":
        return {"result": losses / divisor}, lambda g: gradients(g / divisor)
    return {"result": losses}, gradients


def class_loss(
    kind, x, target, weight=None, axis=None, ignore_index=-100, reduction="mean", label_smoothing=0
):
    axis = min(1, x.ndim - 1) if axis is None else axis
    T, n = x.dtype.type, x.shape[axis]
    x, w = np.moveaxis(x, axis, -1), np.ones(n, T) if weight is None else weight
    if target.dtype.kind == "f":
        p, counts, divisor = np.moveaxis(target, axis, -1), np.True_, T(math.prod(x.shape[:-1]))
    else:
        counts = target != ignore_index
        t = np.where(counts, target, 0).astype(int)
        p = (np.arange(n) == t[..., None]).astype(T)
        divisor = total(np.where(counts, w[t], 0)).reshape(())
    L = x
    if kind != "nll_loss":
        peak, s = (part[..., None] for part in formulas.peak_and_total(np.moveaxis(x, -1, 0)))
        s = np.where(np.isfinite(peak), s, np.nan)
        L = (x - peak) - log(s)
    spread = label_smoothing or target.dtype.kind == "f"
    if spread:
        q = w * fma(p, T(1 - label_smoothing), T(label_smoothing / n))
        losses = -total(q * L, -1)[..., 0]
    else:
        picked = np.take_along_axis(L, t[..., None], -1)[..., 0]
        losses = picked if kind == "token_log_prob" else -(w[t] * picked)

    def gradients(k):
        f = np.asarray(k if spread else -k if kind == "token_log_prob" else k * w[t])[..., None]
        if kind == "nll_loss":
            slope = np.where(p == 1, -f, 0)
        else:
            P = formulas.decay(x - peak) * (1 / s)
            slope = f * (fma(P, total(q, -1), -q) if spread else P - p)
        return {"x": np.moveaxis(np.where(counts[..., None] & (f != 0), slope, 0), -1, axis)}

    return reduced(np.where(counts, losses + 0.0, 0), reduction, divisor, gradients)


nll_loss = functools.partial(class_loss, "nll_loss")
cross_entropy = functools.partial(class_loss, "cross_entropy")
token_log_prob = functools.partial(class_loss, "token_log_prob", axis=-1, reduction="none")


def element_loss(values, along_x, along_target, reduction):
    n = values.dtype.type(values.size)
    return reduced(values, reduction, n, lambda k: {"x": along_x * k, "target": along_target * k})


def mse_loss(x, target, reduction="mean"):
    d = x - target.astype(x.dtype)
    return element_loss(d * d, 2 * d, -(2 * d), reduction)


def smooth_l1_loss(x, target, reduction="mean", beta=1.0):
    d, beta = x - target.astype(x.dtype), x.dtype.type(beta)
    slope = np.where((abs(d) >= beta) | (beta == 0), np.nan_to_num(np.sign(d)), d / beta)
    values = np.where(abs(d) >= beta, abs(d) - 0.5 * beta, 0.5 * d * d / beta)
    return element_loss(values, slope, -slope, reduction)


l1_loss = functools.partial(smooth_l1_loss, beta=0)


def huber_loss(x, target, reduction="mean", delta=1.0):
    d, delta = x - target.astype(x.dtype), x.dtype.type(delta)
    slope = np.where(abs(d) >= delta, delta * np.sign(d), d)
    values = np.where(abs(d) >= delta, delta * (abs(d) - 0.5 * delta), 0.5 * d * d)
    return element_loss(values, slope, -slope, reduction)


def log1p(z):
    a = 1 + z
    return np.where(a == 0, -np.inf, log(a) + (z - (a - 1)) / a)


def binary_cross_entropy(x, target, weight=None, reduction="mean"):
    t, w = target.astype(x.dtype), or_else(weight, 1, x).astype(x.dtype)
    of_x, of_rest = log(x), log1p(-x)
    values = (t * -np.maximum(of_x, -100) + (1 - t) * -np.maximum(of_rest, -100)) * w + 0.0
    slope = (x - t) / np.maximum((1 - x) * x, 1e-12) * w
    return element_loss(values, slope, (of_rest - of_x) * w, reduction)


def binary_cross_entropy_with_logits(x, target, weight=None, pos_weight=None, reduction="mean"):
    t, w, positive = (or_else(a, 1, x).astype(x.dtype) for a in (target, weight, pos_weight))
    e = exp(-abs(x))
    tail = log1p(e)
    A, B = (np.maximum(-x, 0) + tail) * positive, np.maximum(x, 0) + tail

    def S(z):
        return np.where(z >= 0, 1 / (1 + e), e * (1 / (1 + e)))

    slope = ((1 - t) * S(x) - t * S(-x) * positive) * w
    return element_loss((t * A + (1 - t) * B) * w + 0.0, slope, (A - B) * w, reduction)


@np.errstate(all="ignore")
def evaluate(op, x, *, dtype=None, **arguments):
    """The formula `op` with the conversions around it, which returns what a formula does."""
    stored = np.dtype(dtype or x.dtype)
    T = np.dtype(F64 if stored == F64 else F32)
    given = {"x": x, **arguments}
    wide = {
        name: a.astype(T) if isinstance(a, np.ndarray) and a.dtype.kind not in "biu" else a
        for name, a in given.items()
    }
    results, gradients = globals()[op](**wide, **({"stored": stored} if "softmax" in op else {}))

    def like(name, value):
        return rounded(value, given[name].dtype).reshape(given[name].shape)

    @np.errstate(all="ignore")
    def rounded_gradients(g):
        # The page gives no formula for an argument that is broadcast.
        return {
            name: like(name, value)
            for name, value in gradients(g.astype(T)).items()
            if given.get(name) is not None
            and given[name].dtype.kind not in "biu"
            and given[name].size == value.size
        }

    result = rounded(results.pop("result"), stored)
    return {"result": result, **{k: like(k, v) for k, v in results.items()}}, rounded_gradients
