from typing import Any

class DTypeError(TypeError): ...
class CudaError(RuntimeError): ...

# A dtype or a reduction is passed as its index here.
DTYPES: tuple[str, ...]
REDUCTIONS: tuple[str, ...]

VERSION: str

class Array:
    @property
    def owner(self) -> Any: ...

def from_buffer(owner: object, dtype: int, /) -> Array: ...
def check_range(array: Array) -> None: ...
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

# A call takes its settings, its arrays, and then `out`, `empty`, `stream` and `wait`. The arrays,
# `out` and what `empty(x, shape, strides, dtype)` returns are Arrays or torch tensors. A stream of
# None is torch's current one. It returns `out`, a new output, or with `explain` the plan.
def reduce(
    reduction: int,
    axis: object,
    keepdims: bool,
    dtype: int | None,
    inner_tree: bool,
    parameter: float,
    explain: bool,
    *arrays_and_context: Any,
) -> Any: ...

# The same for host memory of the dtype `stored`. An output is `empty(shape, dtypes[code])`.
def reduce_buffer(*settings_x_stored_empty_dtypes: Any) -> Any: ...
def normalize(
    kind: int, axis: object, dtype: int | None, eps: float, explain: bool, *arrays_and_context: Any
) -> Any: ...

normalize_weighted = normalize

def force(route: str | None, shape: tuple[int, int, int] | None) -> None: ...
def built_with_cuda() -> bool: ...
def set_num_threads(threads: int, /) -> None: ...
def get_num_threads() -> int: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...

class Plan: ...

# `check` is 1 to wait for a GPU's check of the index, 2 to assert there, and 0 for neither.
def plan(size: int, *arrays_and_context: Any) -> Plan: ...
def scatter(
    reduction: int,
    axis: object,
    elementwise: bool,
    include_self: bool,
    check: int,
    *arrays_and_context: Any,
) -> Any: ...
def segments(
    reduction: int, axis: object, fill: bytes | None, check: int, *arrays_and_context: Any
) -> Any: ...
def check_indices(device: int, /) -> None: ...

class Part:
    def __init__(self, *fields: Any) -> None: ...
    # (reduction, input, dtype, parameter, keepdims, axis, shape, spans)
    def fields(self) -> tuple[Any, ...]: ...
    @property
    def bytes(self) -> int: ...

# The first two return a Part and its states.
def fold_shard(
    reduction: int,
    axis: object,
    offset: int,
    keepdims: bool,
    dtype: int | None,
    parameter: float,
    *arrays_and_context: Any,
) -> tuple[Part, Any]: ...
def merge_parts(parts: list[Part], *arrays_and_context: Any) -> tuple[Part, Any]: ...
def finish_part(part: Part, factors: bool, *arrays_and_context: Any) -> Any: ...
