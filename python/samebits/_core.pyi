import enum
from collections.abc import Callable, Sequence
from typing import Any

# An error about input that the core refuses has the attribute `_bad_input`, and no other has.
class DTypeError(TypeError): ...
class CudaError(RuntimeError): ...

# A dtype, an operation or an order is passed as its index here.
DTYPES: tuple[str, ...]
REDUCTIONS: tuple[str, ...]
ORDERS: tuple[str, ...]
ROW_WISE_OPERATIONS: tuple[str, ...]
GROUP_REDUCTIONS: tuple[str, ...]
NORMS: tuple[str, ...]
CLASS_LOSSES: tuple[str, ...]
ELEMENT_LOSSES: tuple[str, ...]
LOSS_REDUCTIONS: tuple[str, ...]

VERSION: str

class Array:
    @property
    def owner(self) -> Any: ...

def from_buffer(owner: object, dtype: int, /) -> Array: ...
def placeholder(owner: object, shape: tuple[int, ...], dtype: int, number: int, /) -> Array:
    """A row-major array on the CPU without memory, for a dry call. Each has its own number."""

def check_range(array: Array, /) -> None: ...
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

class Context:
    """How an array library makes arrays and orders work on a GPU.

    `empty(like, shape, strides, dtype)` makes an array on the device of `like`. A `stream` of None
    is torch's current one. With `wait`, a call returns only once the GPU has finished it.
    With `own_scratch`, `empty` makes only results. A `dry` call makes those, and computes nothing.
    """

    def __init__(
        self,
        empty: Callable[..., Any],
        stream: int | None = None,
        wait: bool = False,
        own_scratch: bool = False,
        dry: bool = False,
    ) -> None: ...

class Call:
    """The settings of one operation.

    Each subclass has `run(context, *arrays)`, whose arrays are Arrays or torch tensors. It returns
    `out` or a new output, or with `explain` the plan as text. Some have `settings`, the keywords
    that make an equal call.
    """

    run: Callable[..., Any]
    @property
    def explain(self) -> bool: ...

class NumpyAllocator:
    """Makes an output as `empty(shape, dtypes[index])`."""

    def __init__(self, empty: Callable[..., Any], dtypes: tuple[Any, ...]) -> None: ...

class ReduceCall(Call):
    """`parameter` is the correction of a variance, or the order of a norm."""

    def __init__(
        self,
        reduction: int,
        axis: object,
        keepdims: bool = False,
        dtype: int | None = None,
        order: int = 0,
        parameter: float = 0.0,
        explain: bool = False,
        initial: complex | None = None,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def axes(self) -> tuple[int, ...] | None: ...
    @property
    def dtype(self) -> int | None: ...
    @property
    def parameter(self) -> float: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(self, context: Context, x: Any, where: Any = None, *, out: Any = None) -> Any: ...
    def run_on_numpy(self, allocator: NumpyAllocator, x: Any, stored: int, /) -> Any:
        """Takes and returns plain NumPy arrays. `stored` is the dtype of `x`."""

class VecdotCall(Call):
    def __init__(
        self,
        axis: object,
        keepdims: bool = False,
        dtype: int | None = None,
        order: int = 0,
        explain: bool = False,
    ) -> None: ...
    @property
    def axis(self) -> int: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self, context: Context, x: Any, y: Any, where: Any = None, *, out: Any = None
    ) -> Any: ...

class AverageCall(Call):
    def __init__(self, axis: object, keepdims: bool, dtype: int) -> None: ...
    @property
    def axes(self) -> tuple[int, ...] | None: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(self, context: Context, x: Any, weights: Any, *, out: Any = None) -> Any: ...

DEFAULT_LEAF: int

class MatmulCall(Call):
    def __init__(self, dtype: int | None, leaf: int, explain: bool = False) -> None: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self, context: Context, a: Any, b: Any, bias: Any = None, *, out: Any = None
    ) -> Any: ...

def use_native_tensor_cores(allowed: bool) -> None: ...
def force_product(route: str | None, tile: tuple[int, ...] | None) -> None: ...
def product_tiles(route: str, dtype: int) -> list[list[int]]: ...
def imitate_other_tensor_cores(on: bool) -> None: ...

class AttentionCall(Call):
    def __init__(
        self, causal: bool, scale: float | None, window: int | None, explain: bool = False
    ) -> None: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self,
        context: Context,
        query: Any,
        key: Any,
        value: Any,
        mask: Any,
        starts: Any,
        lengths: Any,
        statistics: Any = None,
        *,
        out: Any = None,
    ) -> Any: ...
    def backward(
        self,
        context: Context,
        grad: Any,
        query: Any,
        key: Any,
        value: Any,
        mask: Any,
        starts: Any,
        lengths: Any,
        statistics: Any,
        out: Any,
        of_query: Any,
        of_key: Any,
        of_value: Any,
        of_scores: Any,
    ) -> None: ...

def attention_shape(
    query: tuple[int, ...], key: tuple[int, ...], value: tuple[int, ...]
) -> tuple[int, ...]: ...
def force_attention(
    route: str | None, warps: int, lines: int, slots: int, blocks: int, splits: bool | None
) -> None: ...

POINTWISE_FUNCTIONS: tuple[str, ...]

def pointwise(context: Context, function: int, out: Any, *operands: Any) -> None:
    """An operand is an array that broadcasts to `out`, or a float."""

SCANS: tuple[str, ...]

class ScanCall(Call):
    """With `reverse`, the scan starts at the axis's end."""

    def __init__(
        self,
        scan: int,
        axis: object,
        dtype: int | None = None,
        reverse: bool = False,
        explain: bool = False,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def axis(self) -> int: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(self, context: Context, x: Any, *, out: Any = None) -> Any: ...

class RowWiseCall(Call):
    def __init__(
        self,
        operation: int,
        axis: object,
        dtype: int | None = None,
        eps: float = 0.0,
        order: int = 0,
        explain: bool = False,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def axis(self) -> int: ...
    @property
    def eps(self) -> float: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(self, context: Context, x: Any, weight: Any = None, *, out: Any = None) -> Any: ...

# A backward call writes each gradient into the array that is named for it, as `of_x`.
def softmax_backward(
    context: Context, of_log: bool, grad: Any, y: Any, axis: int, of_x: Any, order: int
) -> None: ...
def logsumexp_backward(
    context: Context, grad: Any, x: Any, where: Any, axis: object, of_x: Any, order: int
) -> None:
    """`grad` keeps the reduced axes."""

def record_sweeps(on: bool) -> list[str]:
    """Returns the routes that this thread's sweeps have run since the last call."""

def force(route: str | None, shape: tuple[int, int, int] | None) -> None: ...
def built_with_cuda() -> bool: ...
def set_num_threads(threads: int, /) -> None: ...
def get_num_threads() -> int: ...
def instruction_set() -> str: ...
def instruction_sets() -> list[str]: ...
def use_instruction_set(name: str, /) -> None: ...

class IndexCheck(enum.Enum):
    """How a call on a GPU reports a bad index."""

    DEFERRED = 0  # a later `check_indices` raises
    WAIT = 1  # the call waits for the GPU, and raises
    DEVICE_ASSERT = 2  # an assertion fails on the GPU, as in torch

def check_indices(device: int, /) -> None: ...

class Plan: ...

class PlanCall(Call):
    def __init__(self, size: int) -> None: ...
    def run(self, context: Context, index: Any) -> Plan: ...

class GroupCall(Call):
    """`parameter` is as in ReduceCall. With `finds_positions`, `run` returns them second."""

    @property
    def parameter(self) -> float: ...
    @property
    def finds_positions(self) -> bool: ...
    @property
    def name(self) -> str: ...
    @property
    def axis(self) -> int: ...

class ScatterCall(GroupCall):
    """scatter_reduce if `elementwise`, and else index_reduce. A `plan` replaces the index."""

    def __init__(
        self,
        reduction: int,
        axis: object,
        check: IndexCheck,
        elementwise: bool = False,
        include_self: bool = True,
        plan: Plan | None = None,
        order: int = 0,
        parameter: float = 0.0,
        finds_positions: bool = False,
    ) -> None: ...
    @property
    def elementwise(self) -> bool: ...
    @property
    def include_self(self) -> bool: ...
    @property
    def plan(self) -> Plan | None: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self,
        context: Context,
        x: Any,
        src: Any,
        index: Any = None,
        gather: Any = None,
        weights: Any = None,
        *,
        out: Any = None,
    ) -> Any: ...

class SegmentCall(GroupCall):
    """`fill` is the bytes of the element that an empty segment gives."""

    def __init__(
        self,
        reduction: int,
        axis: object,
        check: IndexCheck,
        fill: bytes | None = None,
        order: int = 0,
        parameter: float = 0.0,
        finds_positions: bool = False,
    ) -> None: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self,
        context: Context,
        src: Any,
        offsets: Any,
        gather: Any = None,
        weights: Any = None,
        *,
        out: Any = None,
    ) -> Any: ...

class GroupSoftmaxCall(Call):
    """Without a `size`, the index holds the offsets of segments. A `plan` replaces the index."""

    def __init__(
        self, axis: object, size: int | None, log: bool, check: bool, plan: Plan | None = None
    ) -> None: ...
    @property
    def axis(self) -> int: ...
    @property
    def plan(self) -> Plan | None: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(self, context: Context, src: Any, index: Any = None, *, out: Any = None) -> Any: ...

BAG_MODES: tuple[str, ...]

class BagCall(Call):
    """Without offsets, `run` also takes the weights in their place. No gradient waits for a GPU."""

    def __init__(
        self,
        mode: int,
        check: IndexCheck,
        has_offsets: bool,
        include_last_offset: bool,
        padding_index: int | None,
        scale_grad_by_freq: bool,
    ) -> None: ...
    @property
    def mode(self) -> int: ...
    @property
    def include_last_offset(self) -> bool: ...
    @property
    def padding_index(self) -> int | None: ...
    @property
    def scale_grad_by_freq(self) -> bool: ...
    def run(
        self,
        context: Context,
        table: Any,
        indices: Any,
        offsets: Any = None,
        weights: Any = None,
        *,
        out: Any = None,
        winners: Any = None,
        entry_bags: Any = None,
        sizes: Any = None,
    ) -> Any: ...
    def table_gradient(
        self,
        context: Context,
        grad: Any,
        indices: Any,
        offsets: Any,
        weights: Any,
        winners: Any,
        rows: int,
    ) -> Any: ...
    def weights_gradient(
        self, context: Context, grad: Any, table: Any, indices: Any, offsets: Any
    ) -> Any: ...

class Part:
    """Describes the states of a partial reduction, which lie in an array of `bytes` bytes."""

    def __init__(
        self,
        reduction: int,
        input: int,
        dtype: int | None,
        parameter: float,
        keepdims: bool,
        axis: int,
        shape: Sequence[int],
        spans: Sequence[tuple[int, int]],
        order: int = 0,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def input(self) -> int: ...
    @property
    def dtype(self) -> int | None: ...
    @property
    def parameter(self) -> float: ...
    @property
    def keepdims(self) -> bool: ...
    @property
    def axis(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def order(self) -> int: ...
    @property
    def spans(self) -> list[tuple[int, int]]: ...
    @property
    def bytes(self) -> int: ...
    def with_spans(self, spans: Sequence[tuple[int, int]], /) -> Part: ...

class PartialCall(Call):
    def __init__(
        self,
        reduction: int,
        axis: object,
        offset: int,
        keepdims: bool,
        dtype: int | None,
        parameter: float,
        order: int,
    ) -> None: ...
    def run(self, context: Context, shard: Any, peak: Any = None) -> tuple[Part, Any]: ...

class MergeCall(Call):
    def __init__(self, parts: Sequence[Part]) -> None: ...
    def run(self, context: Context, /, *states: Any) -> tuple[Part, Any]: ...

class FinishCall(Call):
    """With `factors`, a logsumexp gives the log of its total and its peak, in the accumulator."""

    def __init__(self, part: Part, factors: bool = False) -> None: ...
    @property
    def part(self) -> Part: ...
    def run(self, context: Context, states: Any) -> Any: ...

class WidenSumsCall(Call):
    """Converts the states of an integer mean from the pickle format 1."""

    def __init__(self, part: Part) -> None: ...
    def run(self, context: Context, states: Any) -> Any: ...

class NormCall(Call):
    """`size` is the groups of group norm, or the axes of a row in layer norm and RMSNorm."""

    def __init__(
        self, kind: int, size: int, eps: float, training: bool = True, momentum: float = 0.0
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def eps(self) -> float: ...
    @property
    def training(self) -> bool: ...
    @property
    def momentum(self) -> float: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self,
        context: Context,
        x: Any,
        weight: Any,
        bias: Any,
        running_mean: Any,
        running_var: Any,
        mean: Any = None,
        rstd: Any = None,
        out: Any = None,
    ) -> Any: ...
    def backward(
        self,
        context: Context,
        grad: Any,
        x: Any,
        weight: Any,
        running_mean: Any,
        running_var: Any,
        mean: Any,
        rstd: Any,
        of_x: Any,
        of_weight: Any,
        of_bias: Any,
    ) -> None: ...

class ClassLossCall(Call):
    """With `keeps_statistics`, `run` returns the loss and what `backward` can use again."""

    def __init__(
        self,
        loss: int,
        axis: object,
        ignore_index: int,
        reduction: int,
        label_smoothing: float,
        dtype: int | None,
        check: IndexCheck,
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def axis(self) -> int | None: ...
    @property
    def ignore_index(self) -> int: ...
    @property
    def reduction(self) -> int: ...
    @property
    def label_smoothing(self) -> float: ...
    @property
    def dtype(self) -> int | None: ...
    @property
    def check(self) -> IndexCheck: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self,
        context: Context,
        x: Any,
        target: Any,
        weight: Any,
        total_weight: Any = None,
        keeps_statistics: bool = False,
        out: Any = None,
    ) -> Any: ...
    def backward(
        self,
        context: Context,
        grad: Any,
        x: Any,
        target: Any,
        weight: Any,
        statistics: Any,
        of_x: Any,
    ) -> None: ...

class ElementLossCall(Call):
    """`threshold` is the beta of smooth_l1_loss, or the delta of huber_loss."""

    def __init__(
        self, loss: int, reduction: int, threshold: float, dtype: int | None, check: bool
    ) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def reduction(self) -> int: ...
    @property
    def threshold(self) -> float: ...
    @property
    def dtype(self) -> int | None: ...
    @property
    def check(self) -> bool: ...
    @property
    def settings(self) -> dict[str, Any]: ...
    def run(
        self, context: Context, x: Any, target: Any, weight: Any, pos_weight: Any, out: Any = None
    ) -> Any: ...
    def backward(
        self,
        context: Context,
        grad: Any,
        x: Any,
        target: Any,
        weight: Any,
        pos_weight: Any,
        of_x: Any,
        of_target: Any,
    ) -> None: ...

class Kernel:
    @property
    def name(self) -> str: ...
    # Puts it into the disk cache. The architecture of sm_90 is 90.
    def compile(self, architecture: int) -> None: ...

# Those that calls on this dtype can need: with a mask, or else all the others.
def kernels_for(dtype: int, masked: bool, architecture: int) -> list[Kernel]: ...
def architecture_of(device: int) -> int: ...
def add_compiler_folder(folder: bytes, /) -> None: ...
