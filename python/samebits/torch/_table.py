"""Which aten overloads are served, and by what."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import torch

from .._core import ELEMENT_LOSSES
from . import _bags, _dense, _groups, _losses, _norms
from ._dense import Handler


@dataclasses.dataclass(frozen=True)
class Row:
    """An aten operator and its handler.

    `overloads` names those with kernels of their own in torch. The other overloads call these.
    An overload's schema tells whether it works in place or takes `out`.
    """

    operator: str
    overloads: str
    handler: Handler
    # Without `dtype`, the inputs are converted to the dtype of `out`.
    out_converts: bool = False
    # Whether these arguments make a reduction at all.
    reduces: Callable[..., bool] | None = None
    # If False, an unserved call is counted, never raises, and is no escape from Inductor.
    binding: bool = True


def _accumulates(x: Any, indices: Any, values: Any, accumulate: bool = False, *rest: Any) -> bool:
    return accumulate


def _has_weights(index: Any, weights: Any = None, *rest: Any) -> bool:
    return weights is not None


def _scans_floats(x: Any, dim: int, dtype: Any = None, out: Any = None) -> bool:
    """Torch's scans of integers are exact."""
    dtype = dtype or (x if out is None else out).dtype
    return bool(dtype.is_floating_point or dtype.is_complex)


def _scan(operator: str, overloads: str) -> Row:
    """It does not bind, so that a scan which is refused still runs in a strict program."""
    name = operator.strip("_")
    return Row(operator, overloads, _dense.scan(name), name != "logcumsumexp", _scans_floats, False)


TABLE = [
    Row("sum", "dim_IntList IntList_out", _dense.accumulating("sum"), True),
    Row("nansum", "default out", _dense.accumulating("nansum"), True),
    Row("mean", "dim out", _dense.accumulating("mean"), True),
    Row("nanmean", "default out", _dense.accumulating("nanmean"), True),
    Row("prod", "default dim_int int_out", _dense.accumulating("prod"), True),
    *(
        Row(name, "default out", _dense.plain(name))
        for name in ("amax", "amin", "aminmax", "argmax", "argmin")
    ),
    Row("max", "default unary_out", _dense.plain("amax")),
    Row("min", "default unary_out", _dense.plain("amin")),
    Row("max", "dim dim_max", _dense.plain("max_with_index")),
    Row("min", "dim dim_min", _dense.plain("min_with_index")),
    *(
        Row(name, "default dim dims all_out out dims_out", _dense.logical(name))
        for name in ("any", "all")
    ),
    Row("count_nonzero", "dim_IntList", _dense.plain("count_nonzero")),
    *(
        Row(name, "correction correction_out", _dense.moments(name), True)
        for name in ("var", "std")
    ),
    *(Row(name, "correction", _dense.moments(name)) for name in ("var_mean", "std_mean")),
    Row("linalg_vector_norm", "default out", _dense.vector_norm),
    Row("norm", "ScalarOpt_dim ScalarOpt_dim_dtype out dtype_out", _dense.norm),
    Row("_foreach_norm", "Scalar", _dense.each_norm),
    Row("logsumexp", "default out", _dense.logsumexp, True),
    Row("_softmax", "default out", _dense.row_wise("softmax")),
    Row("_log_softmax", "default out", _dense.row_wise("log_softmax")),
    Row("_softmax_backward_data", "default out", _dense.row_wise_backward("softmax")),
    Row("_log_softmax_backward_data", "default out", _dense.row_wise_backward("log_softmax")),
    Row("rms_norm", "default", _dense.rms_norm),
    *(_scan(name, "default out") for name in ("cumsum", "cumprod", "_logcumsumexp")),
    *(_scan(name, "default") for name in ("cumsum_", "cumprod_")),
    Row("scatter_add", "default out", _groups.scatter_add),
    Row("scatter_add_", "default", _groups.scatter_add),
    Row("scatter_reduce", "two two_out", _groups.scatter_reduce),
    Row("scatter_reduce_", "two", _groups.scatter_reduce),
    Row("index_add", "default out", _groups.index_add),
    Row("index_add_", "default", _groups.index_add),
    Row("index_reduce", "default out", _groups.index_reduce),
    Row("index_reduce_", "default", _groups.index_reduce),
    Row("segment_reduce", "default", _groups.segment_reduce),
    Row("_index_put_impl_", "default", _groups.index_put, reduces=_accumulates),
    Row("put_", "default", _groups.put, reduces=_accumulates),
    Row("bincount", "default", _groups.bincount, reduces=_has_weights, binding=False),
    Row("embedding_dense_backward", "default", _groups.embedding_backward),
    Row("_embedding_bag", "default", _bags.forward(True), binding=False),
    Row("_embedding_bag_forward_only", "default", _bags.forward(False), binding=False),
    Row(
        "_embedding_bag_backward",
        "default",
        _bags.table_gradient,
        reduces=_bags.is_dense,
        binding=False,
    ),
    Row(
        "_embedding_bag_per_sample_weights_backward",
        "default",
        _bags.weights_gradient,
        binding=False,
    ),
    Row("nll_loss_forward", "default", _losses.nll_loss_forward(1, 2), binding=False),
    Row("nll_loss2d_forward", "default", _losses.nll_loss_forward(4), binding=False),
]

# The handlers of these rows work on traced tensors too, and need no opaque twin.
NATIVE_NORMS = [
    *(
        Row(name, "default", getattr(_norms, name), binding=False)
        for norm in ("layer", "group", "batch")
        for name in (f"native_{norm}_norm", f"native_{norm}_norm_backward")
    ),
    Row("_native_batch_norm_legit", "default", _norms.native_batch_norm, binding=False),
    Row(
        "_native_batch_norm_legit", "no_stats", _norms.batch_norm_without_statistics, binding=False
    ),
]


@dataclasses.dataclass(frozen=True)
class WholeLayer:
    """An operator that is served above autograd, and whose handler records our derivative."""

    operator: str
    handler: Handler
    devices: tuple[str, ...] = ("CPU", "CUDA")


WHOLE_LAYERS = [
    # On a GPU, torch saves layer norm's statistics unrounded, and its derivative is faster.
    WholeLayer("layer_norm", _norms.layer_norm, ("CPU",)),
    WholeLayer("group_norm", _norms.group_norm),
    WholeLayer("instance_norm", _norms.instance_norm),
    WholeLayer("cross_entropy_loss", _losses.over_classes("cross_entropy")),
    WholeLayer("nll_loss_nd", _losses.over_classes("nll_loss")),
    *(WholeLayer(name, getattr(_losses, name)) for name in ELEMENT_LOSSES),
]

# Reductions that are not served, and are counted so that they do not pass unnoticed.
UNSERVED = [
    ("scatter", "reduce reduce_out value_reduce value_reduce_out"),
    ("scatter_", "reduce value_reduce"),
    ("linalg__powsum", "default"),
    ("_foreach_powsum", "Scalar"),
    ("_sparse_sum", "dim"),
    ("_sparse_softmax", "default"),
    ("_sparse_log_softmax", "default"),
]


def overloads_of(operator: str, names: str) -> list[Any]:
    return [getattr(getattr(torch.ops.aten, operator), name) for name in names.split()]


# What torch adds to the name of a function.
_AFFIXES = re.compile(
    r"^(linalg|_?native)?_*|(?<=entropy)_loss$|(2d)?_(impl_?|data|forward(_only)?|legit|nd)$|_$"
)


def public_name(operator: str) -> str:
    """As `stats` has it: "_index_put_impl_" is "index_put"."""
    return _AFFIXES.sub("", operator)


# The names whose calls raise under `strict` if they are not served.
BINDING = {public_name(row.operator) for row in TABLE if row.binding}
BINDING |= {public_name(operator) for operator, _ in UNSERVED}
