"""Layer, group, instance and batch norm. docs/layers.md is their manual."""

import operator
from typing import Any, TypeVar

from ._core import NORMS, NormCall
from ._dynamo import compilable
from ._libraries import as_array, invoke, library_of

ArrayT = TypeVar("ArrayT")


def _norm(
    call: NormCall, x: ArrayT, weight: Any, bias: Any, out: Any, mean: Any = None, var: Any = None
) -> ArrayT:
    running = {"running_mean": mean, "running_var": var}
    for name, array in running.items():
        if call.training and array is not None:
            library_of({"the input": x, name: array}).check_writable(name, array)
    result: ArrayT = invoke(
        call, {"the input": x}, out, {"weight": weight, "bias": bias, **running}
    )
    return result


@compilable
def layer_norm(
    x: ArrayT,
    weight: ArrayT | None = None,
    bias: ArrayT | None = None,
    *,
    eps: float = 1e-5,
    out: ArrayT | None = None,
) -> ArrayT:
    """Normalize the last axes: as many as `weight` or `bias` has, or else one."""
    given = bias if weight is None else weight
    axes = 1 if given is None else max(getattr(as_array(given), "ndim", 1), 1)
    return _norm(NormCall(NORMS.index("layer_norm"), axes, float(eps)), x, weight, bias, out)


@compilable
def group_norm(
    x: ArrayT,
    groups: int,
    weight: ArrayT | None = None,
    bias: ArrayT | None = None,
    *,
    eps: float = 1e-5,
    out: ArrayT | None = None,
) -> ArrayT:
    """Normalize each of `groups` equal runs of channels. `x` is (samples, channels, ...)."""
    if operator.index(groups).bit_length() > 63:
        raise ValueError(f"groups must divide the channels, but is {groups}")
    call = NormCall(NORMS.index("group_norm"), operator.index(groups), float(eps))
    return _norm(call, x, weight, bias, out)


@compilable
def instance_norm(
    x: ArrayT,
    running_mean: ArrayT | None = None,
    running_var: ArrayT | None = None,
    weight: ArrayT | None = None,
    bias: ArrayT | None = None,
    *,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    out: ArrayT | None = None,
) -> ArrayT:
    """Normalize each channel of each sample. `x` is (samples, channels, ...).

    Training updates the running statistics in place, and evaluation normalizes by them.
    """
    call = NormCall(NORMS.index("instance_norm"), 0, float(eps), bool(training), float(momentum))
    return _norm(call, x, weight, bias, out, running_mean, running_var)


@compilable
def batch_norm(
    x: ArrayT,
    running_mean: ArrayT | None = None,
    running_var: ArrayT | None = None,
    weight: ArrayT | None = None,
    bias: ArrayT | None = None,
    *,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    out: ArrayT | None = None,
) -> ArrayT:
    """Normalize each channel over all samples. `x` is (samples, channels, ...).

    Training updates the running statistics in place, and evaluation normalizes by them.
    """
    call = NormCall(NORMS.index("batch_norm"), 0, float(eps), bool(training), float(momentum))
    return _norm(call, x, weight, bias, out, running_mean, running_var)
