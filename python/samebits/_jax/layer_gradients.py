"""The gradients that come from the core's fused kernels, and so have the same bits as torch's."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp

from .. import _core
from .._core import Context
from . import execution
from .operations import Backward

Named = dict[str, Any]


def _written(
    write: Callable[..., None], arrays: Sequence[Any], outputs: dict[str, tuple[Any, Any] | None]
) -> Named:
    """Runs `write(context, *arrays, *outputs)`. An output is a shape and a dtype, or None."""

    def work(context: Context, new: Any, *lent: Any) -> Any:
        made = tuple(None if output is None else new(*output) for output in outputs.values())
        write(context, *lent, *made)
        return made

    results = zip(outputs, execution.run(work, arrays), strict=True)
    return {name: result for name, result in results if result is not None}


def _like_inputs(b: Backward, *names: str) -> dict[str, tuple[Any, Any] | None]:
    return {n: (b.arrays[n].shape, b.arrays[n].dtype) if n in b.wanted else None for n in names}


def of_logsumexp(grad: Any, x: Any, where: Any, axes: Any, dtype: Any, order: int) -> Any:
    def write(context: Context, grad: Any, x: Any, where: Any, of_x: Any) -> None:
        _core.logsumexp_backward(context, grad, x, where, axes, of_x, order)

    return _written(write, [grad, x, where], {"x": (x.shape, dtype)})["x"]


def _row_wise(b: Backward, call: _core.RowWiseCall) -> Named:
    def of_softmax(context: Context, grad: Any, y: Any, of_x: Any) -> None:
        of_log, order = call.name == "log_softmax", call.settings["order"]
        _core.softmax_backward(context, of_log, grad, y, call.axis, of_x, order)

    grad, x = b.grads[0], b.arrays["the input"]
    if call.name != "rms_norm":
        return _written(of_softmax, [grad, b.results[0]], _like_inputs(b, "the input"))
    norm = _core.NormCall(_core.NORMS.index("rms_norm"), 1, call.eps)
    read = x if jnp.promote_types(x.dtype, grad.dtype) == grad.dtype else x.astype(grad.dtype)
    arrays = [grad, read, b.arrays.get("weight"), *[None] * 4]
    return _written(norm.backward, arrays, _like_inputs(b, "the input", "weight", "bias"))


def _norm(b: Backward, call: _core.NormCall) -> Named:
    inputs = [b.arrays[name] for name in ("the input", "weight", "running_mean", "running_var")]
    outputs = _like_inputs(b, "the input", "weight", "bias")
    return _written(call.backward, [b.grads[0], *inputs, None, None], outputs)


def _class_loss(b: Backward, call: _core.ClassLossCall) -> Named:
    x = b.arrays["the input"]
    arrays = [b.grads[0], *b.arrays.values(), None]
    return _written(call.backward, arrays, {"the input": (x.shape, x.dtype)})


def _element_loss(b: Backward, call: _core.ElementLossCall) -> Named:
    x, target, grad = b.arrays["the input"], b.arrays["the target"], b.grads[0]
    outputs = _like_inputs(b, "the input", "the target")
    if outputs["the target"] and target.shape != x.shape:
        outputs["the target"] = (x.shape, jnp.promote_types(grad.dtype, jnp.float32))
    found = _written(call.backward, [grad, *b.arrays.values()], outputs)
    return {name: b.ops.summed_to(t, b.arrays[name].shape) for name, t in found.items()}


def attention_with_statistics(call: _core.AttentionCall, arrays: Sequence[Any]) -> Any:
    shape = _core.attention_shape(*(x.shape for x in arrays[:3]))

    def work(context: Context, new: Any, *lent: Any) -> Any:
        statistics = new((*shape[:-1], 2), jnp.float32)
        return call.run(context, *lent, statistics), statistics  # type: ignore[call-arg]

    return execution.run(work, arrays)


def _attention(b: Backward, call: _core.AttentionCall) -> Named:
    result, statistics = b.results
    outputs: Named = {
        name: ((*result.shape[:-3], *b.arrays[name].shape[-3:]), result.dtype)
        for name in ("query", "key", "value")
    }
    scores = (*result.shape[:-1], b.arrays["key"].shape[-2])
    outputs["mask"] = (scores, jnp.float32) if "mask" in b.wanted else None
    found = _written(call.backward, [b.grads[0], *b.arrays.values(), statistics, result], outputs)
    return {name: b.ops.summed_to(found[name], b.arrays[name].shape) for name in b.wanted}


def _bags(b: Backward, call: _core.BagCall) -> Named:
    shape, wanted = b.results[0].shape, b.wanted
    rows = b.arrays["the table"].shape[0]

    def work(context: Context, new: Any, grad: Any, table: Any, *lists: Any) -> Any:
        (index, offsets, weights), winners = lists, None
        if _core.BAG_MODES[call.mode] == "max":
            winners = new(shape, jnp.int64)
            call.run(context, table, index, offsets, winners=winners)
        of_table = of_weights = None
        if "the table" in wanted:
            of_table = call.table_gradient(context, grad, index, offsets, weights, winners, rows)
        if "the weights" in wanted:
            of_weights = call.weights_gradient(context, grad, table, index, offsets)
        return of_table, of_weights

    arrays = map(b.arrays.get, ("the table", "the index", "offsets", "the weights"))
    of_table, of_weights = execution.run(work, [b.grads[0], *arrays])
    return {"the table": of_table, "the weights": of_weights}


GRADIENTS: dict[type[_core.Call], Callable[[Backward, Any], Named]] = {
    _core.RowWiseCall: _row_wise,
    _core.NormCall: _norm,
    _core.ClassLossCall: _class_loss,
    _core.ElementLossCall: _element_loss,
    _core.AttentionCall: _attention,
    _core.BagCall: _bags,
}
