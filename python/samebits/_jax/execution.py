"""Runs work of the core on JAX's arrays: at once, or as a callback of a traced program."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.experimental
import jax.numpy as jnp
import numpy as np

from .. import _core
from .._dtypes import Dims, code_of, numpy_dtype

# `work(context, new, *arrays)` returns a result or a tuple. `new(shape, dtype)` makes an output.
Work = Callable[..., Any]

OLDEST_FOR_TRACING = (0, 10, 0)
# It was experimental before JAX 0.8.
_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64
_DLPACK_CPU = 1


def are_traced(arrays: Sequence[Any]) -> bool:
    return any(isinstance(x, jax.core.Tracer) for x in arrays)


def _perform(
    work: Work, empty: Callable[..., _core.Array], lent: Sequence[Any], **settings: Any
) -> Any:
    def new(shape: Sequence[int], dtype: Any) -> _core.Array:
        return empty(lent[0], tuple(shape), (), code_of(dtype))

    return work(_core.Context(empty, **settings), new, *lent)


def _lent(lend: Callable[[Any], _core.Array], arrays: Sequence[Any]) -> list[Any]:
    return [None if x is None else lend(x) for x in arrays]


def _each_array(function: Callable[[Any], Any], results: Any) -> Any:
    """`function` of the owner of each of the core's arrays. Other results stay as they are."""
    if type(results) is tuple:
        return tuple(_each_array(function, result) for result in results)
    return function(results.owner) if isinstance(results, _core.Array) else results


def _lend_from_cpu(x: Any) -> _core.Array:
    return _core.from_buffer(np.asarray(x), code_of(x.dtype))


def _empty_on_cpu(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    return _core.from_buffer(np.empty(shape, numpy_dtype(dtype)), dtype)


def _lend_from_gpu(x: Any) -> _core.Array:
    return _core.from_dlpack(x, x.block_until_ready().__dlpack__())


def _empty_on_gpu(like: _core.Array, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
    (device,) = like.owner.devices()
    # JAX may share an array of zeros. Nothing else refers to its copy, so the core may write there.
    return _lend_from_gpu(jnp.zeros(shape, numpy_dtype(dtype), device=device).copy())


def _run_now(work: Work, arrays: Sequence[Any], finish: Callable[[Any], Any]) -> Any:
    # Under a transformation, what the caller passed as a NumPy array or a number arrives as one.
    arrays = [x if x is None or isinstance(x, jax.Array) else jax.device_put(x) for x in arrays]
    given = [x for x in arrays if x is not None]
    if any(len(x.devices()) > 1 for x in given):
        raise ValueError("the array is sharded over several devices; call samebits in shard_map")
    devices = [device for x in given for device in x.devices()]
    if all(device.platform == "cpu" for device in devices):
        results = _perform(work, _empty_on_cpu, _lent(_lend_from_cpu, arrays), stream=0)
    else:
        # Outside a traced program JAX's streams are hidden, so this waits on CUDA's default one.
        results = _perform(work, _empty_on_gpu, _lent(_lend_from_gpu, arrays), stream=0, wait=True)
    return _each_array(lambda x: jax.device_put(finish(x), devices[0]), results)


def varying_alike(arrays: Sequence[Any], others: Sequence[Any] = ()) -> list[Any]:
    """Under shard_map, marks each array as varying along every mesh axis that any of them does."""

    def axes_of(x: Any) -> set[str]:
        return set() if x is None else set(jax.typeof(x).manual_axis_type.varying)

    axes = set().union(*map(axes_of, (*arrays, *others)))
    missing = [() if x is None else tuple(sorted(axes - axes_of(x))) for x in arrays]
    pairs = zip(arrays, missing, strict=True)
    return [jax.lax.pcast(x, lacks, to="varying") if lacks else x for x, lacks in pairs]


def _lend_buffer(buffer: Any) -> _core.Array:
    return _core.from_dlpack(buffer, buffer.__dlpack__())


def _run_in_program(work: Work, arrays: Sequence[Any], finish: Callable[[Any], Any]) -> Any:
    from jax.experimental.buffer_callback import buffer_callback

    # A dry run asks for the same outputs, in the same order, as the real one will.
    outputs: list[Any] = []

    def note_output(like: Any, shape: Dims, strides: Dims, dtype: int) -> _core.Array:
        outputs.append(jax.ShapeDtypeStruct(shape, numpy_dtype(dtype)))  # type: ignore[no-untyped-call]
        return _core.placeholder(len(outputs) - 1, shape, dtype, len(arrays) + len(outputs))

    placeholders = [
        None if x is None else _core.placeholder(x, x.shape, code_of(x.dtype), number)
        for number, x in enumerate(arrays)
    ]
    planned = _perform(work, note_output, placeholders, stream=0, dry=True)

    def callback(execution: Any, buffers: Sequence[Any], *inputs: Any) -> None:
        unused = map(_lend_buffer, buffers)
        stream = 0 if inputs[0].__dlpack_device__()[0] == _DLPACK_CPU else execution.stream
        lent = _lent(_lend_buffer, inputs)
        _perform(work, lambda *_: next(unused), lent, stream=stream, own_scratch=True)

    @jax.custom_jvp
    def opaque(*inputs: Any) -> list[Any]:
        with _enable_x64(True):
            results = buffer_callback(callback, outputs, vmap_method="sequential")(*inputs)
            return varying_alike([finish(result) for result in results], inputs)

    @opaque.defjvp
    def refuse(*_: Any) -> Any:
        raise TypeError("in JAX, samebits has no derivative of a part or of a fused gradient")

    return _each_array(opaque(*arrays).__getitem__, planned)


def run(work: Work, arrays: Sequence[Any], in_32_bits: bool = False) -> Any:
    """Any array but the first may be None. With `in_32_bits`, int64 results become int32."""

    def finish(x: Any) -> Any:
        return x.astype(np.int32) if in_32_bits and x.dtype == np.int64 else x

    if are_traced(arrays):
        return _run_in_program(work, arrays, finish)
    # Otherwise JAX would round a float64 result a second time, and trace a call on constants.
    with _enable_x64(True), jax.ensure_compile_time_eval():
        return _run_now(work, arrays, finish)


def _counts_in_32_bits(call: _core.Call, arrays: Sequence[Any]) -> bool:
    """Whether an int64 result holds positions or counts that take JAX's default type, int32.

    It stays int64 if the caller asked for a dtype, passed int64 values, or needs the range.
    """
    if jax.dtypes.canonicalize_dtype(np.int64) != np.int32:
        return False
    if isinstance(call, _core.FinishCall):
        part = call.part
        in_range = all(end < 2**31 for _, end in part.spans)
        return part.dtype is None and part.input != code_of("int64") and in_range
    if isinstance(call, _core.ReduceCall):
        counts = call.dtype is None
    else:
        counts = isinstance(call, _core.GroupCall) and call.finds_positions
    return counts and all(x is None or (x.dtype != np.int64 and x.size < 2**31) for x in arrays)


def run_call(call: _core.Call, arrays: Sequence[Any]) -> Any:
    def work(context: _core.Context, new: Any, *lent: Any) -> Any:
        return call.run(context, *lent)

    return run(work, arrays, _counts_in_32_bits(call, arrays))
