from collections.abc import Callable
from typing import Any

class DTypeError(TypeError): ...
class CudaError(RuntimeError): ...

# A dtype or a reduction is passed as its index here.
DTYPES: tuple[str, ...]
REDUCTIONS: tuple[str, ...]

class Array:
    @property
    def owner(self) -> Any: ...

def from_buffer(owner: object, dtype: int, /) -> Array: ...
def from_dlpack(owner: object, capsule: object, /) -> Array: ...
def from_cuda_pointer(
    owner: object,
    pointer: int,
    dtype: int,
    shape: tuple[int, ...],
    byte_strides: tuple[int, ...],
    device: int,
    /,
) -> Array: ...

# `x`, `out` and what `empty(x, shape, strides, dtype)` returns are Arrays or torch tensors. A
# stream of None is torch's current one. Returns `out`, a new output, or with `explain` the plan.
def reduce(
    reduction: int,
    x: object,
    axis: object,
    keepdims: bool,
    dtype: int | None,
    out: object,
    inner_tree: bool,
    explain: bool,
    empty: Callable[[Any, tuple[int, ...], tuple[int, ...], int], object],
    stream: int | None,
    wait: bool,
) -> Any: ...
def force(route: str | None, shape: tuple[int, int, int] | None) -> None: ...
def built_with_cuda() -> bool: ...

# These take their settings, their arrays, and then `out`, `empty`, `stream` and `wait` as above.
class Plan: ...

def plan(size: int, *arrays_and_context: Any) -> Plan: ...
def scatter(
    reduction: int,
    axis: object,
    elementwise: bool,
    include_self: bool,
    check: bool,
    *arrays_and_context: Any,
) -> Any: ...
def segments(
    reduction: int, axis: object, fill: bytes | None, check: bool, *arrays_and_context: Any
) -> Any: ...
def check_indices(device: int, /) -> None: ...
