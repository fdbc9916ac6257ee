"""The public reductions, which share one signature."""

from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar

from ._core import REDUCTIONS, ReduceCall
from ._dtypes import code_of
from ._libraries import LIBRARIES, check_library, check_out

ArrayT = TypeVar("ArrayT")
Axis = int | Sequence[int] | None
Order = Literal["tree", "inner_tree"]


class Reduction(Protocol):
    def __call__(
        self,
        x: ArrayT,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: ArrayT | None = None,
        order: Order = "tree",
        where: ArrayT | None = None,
        dim: Axis = None,
        keepdim: bool = False,
        correction: float | None = None,
        ord: float | None = None,
    ) -> ArrayT: ...


class PairReduction(Protocol):
    def __call__(
        self,
        x: ArrayT,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: tuple[ArrayT, ArrayT] | None = None,
        where: ArrayT | None = None,
        dim: Axis = None,
        keepdim: bool = False,
        correction: float | None = None,
    ) -> tuple[ArrayT, ArrayT]: ...


PAIRS = frozenset(("aminmax", "max_with_index", "min_with_index", "var_mean", "std_mean"))
WIDENING = frozenset(("sum", "nansum", "prod"))
_MOMENTS = frozenset(("var", "std", "var_mean", "std_mean"))

_ARGUMENTS = """

    x: a NumPy, torch, CuPy or JAX array. The result is the same kind, on the same device.
    axis, or dim: one axis, several, or None for all.
    keepdims, or keepdim: keep the reduced axes, with extent 1.
    dtype: convert each input to this type first. Extrema, counts and bitwise operations take none.
    out: an array of the result's shape and dtype that shares no memory with x, or a pair of them.
    order: "tree", or for sums and products "inner_tree", the bits of PYTORCH_SUM_INNER_TREE=1.
    where: a bool array that broadcasts to x. Only the elements where it is True count.
    """


def order_error(order: object) -> ValueError:
    return ValueError(f"order must be 'tree' or 'inner_tree', not {order!r}")


def parameter_for(name: str, correction: float | None, ord: float | None) -> float:
    """The one number that the core takes: a variance's correction, or a norm's order."""
    if correction is None and ord is None:
        return 2.0 if name == "vector_norm" else 0.0
    own = "correction" if name in _MOMENTS else "ord" if name == "vector_norm" else ""
    given: dict[str, Any] = {"correction": correction, "ord": ord}
    for keyword, value in given.items():
        if value is not None and keyword != own:
            raise TypeError(f"{name}() takes no {keyword}")
    if not hasattr(given[own], "__float__"):
        raise TypeError(f"{own} must be a number, not {given[own]!r}")
    return float(given[own])


def define(name: str, summary: str = "", *, explaining: bool = False) -> Any:
    code = REDUCTIONS.index(name)
    default = parameter_for(name, None, None)
    widens = name in WIDENING
    pair = name in PAIRS

    def reduction(
        x: Any,
        axis: Axis = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Any = None,
        order: Order = "tree",
        where: Any = None,
        dim: Axis = None,
        keepdim: bool = False,
        correction: float | None = None,
        ord: float | None = None,
    ) -> Any:
        if dim is not None:
            if axis is not None:
                raise TypeError(f"{name}() got both axis and dim")
            axis = dim
        inner_tree = order != "tree"
        if inner_tree and order != "inner_tree":
            raise order_error(order)
        library = LIBRARIES[type(x)]
        if library is None:
            raise TypeError(f"expected a NumPy, torch, CuPy or JAX array, not {type(x).__name__}")
        if dtype is not None:
            dtype = code_of(dtype)
        elif widens:
            dtype = library.sum_dtype(x)
        parameter = default
        if correction is not None or ord is not None:
            parameter = parameter_for(name, correction, ord)
        keepdims = True if keepdims or keepdim else False  # noqa: SIM210 (bool() costs a call)
        call = ReduceCall(code, axis, keepdims, dtype, inner_tree, parameter, explaining)
        if out is None and where is None:
            return library.reduce(call, x)
        arrays = {"the input": x}
        if where is not None:
            check_library("where", where, library)
            arrays["where"] = where
        if out is not None and (pair or type(out) is not type(x)):
            check_out(out, library, pair)
        return library.invoke(call, arrays, out)

    reduction.__name__ = reduction.__qualname__ = name
    reduction.__doc__ = summary + _ARGUMENTS
    return reduction


_CORRECTION = "\n\n    The divisor is the count less `correction`, which is 0 by default."

sum: Reduction = define("sum", "The sum, in a fixed order.")
nansum: Reduction = define("nansum", "The sum with NaN read as 0, in a fixed order.")
mean: Reduction = define(
    "mean",
    "The fixed-order sum divided by the count. Integers give float64, from their exact sum.",
)
nanmean: Reduction = define(
    "nanmean", "The fixed-order sum of all but NaN, divided by their count."
)
prod: Reduction = define("prod", "The product, in a fixed order.")
amax: Reduction = define("amax", "The maximum. NaN propagates, and +0.0 ranks above -0.0.")
amin: Reduction = define("amin", "The minimum. NaN propagates, and -0.0 ranks below +0.0.")
aminmax: PairReduction = define("aminmax", "(amin, amax), in one pass.")
argmax: Reduction = define("argmax", "The position of the first NaN, or else the first maximum.")
argmin: Reduction = define("argmin", "The position of the first NaN, or else the first minimum.")
max_with_index: PairReduction = define("max_with_index", "The element at argmax, and argmax.")
min_with_index: PairReduction = define("min_with_index", "The element at argmin, and argmin.")
any: Reduction = define("any", "Whether an element is not zero.")
all: Reduction = define("all", "Whether no element is zero.")
count_nonzero: Reduction = define("count_nonzero", "The count of elements that are not zero.")
bitwise_and: Reduction = define("bitwise_and", "The bits that are set in every element.")
bitwise_or: Reduction = define("bitwise_or", "The bits that are set in some element.")
bitwise_xor: Reduction = define("bitwise_xor", "The bits that are set in an odd count of elements.")
var: Reduction = define("var", "The variance, in one pass." + _CORRECTION)
std: Reduction = define("std", "The standard deviation, in one pass." + _CORRECTION)
var_mean: PairReduction = define("var_mean", "(var, mean), in one pass." + _CORRECTION)
std_mean: PairReduction = define("std_mean", "(std, mean), in one pass." + _CORRECTION)
vector_norm: Reduction = define("vector_norm", "The norm of order `ord`, which is 2 by default.")
logsumexp: Reduction = define("logsumexp", "log(sum(exp(x))), in one pass and without overflow.")
