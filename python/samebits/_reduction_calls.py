"""Runs the public reductions, which `_reductions.py` declares."""

import functools
import inspect
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ._core import REDUCTIONS, ReduceCall
from ._dtypes import code_of
from ._dynamo import in_graph, is_in_dynamo, with_own_code
from ._libraries import LIBRARIES, check_library, check_out, not_an_array
from ._orders import TREE, Order, order_code

Declaration = TypeVar("Declaration", bound=Callable[..., Any])
Axis = int | Sequence[int] | None

# NumPy's other names for two reductions.
ALIASES = {"max": "amax", "min": "amin"}
PAIRS = frozenset(("aminmax", "max_with_index", "min_with_index", "var_mean", "std_mean"))
WIDENING = frozenset(("sum", "nansum", "prod", "nanprod"))
_MOMENTS = frozenset(("var", "std", "var_mean", "std_mean", "nanvar", "nanstd"))

_ARGUMENTS = {
    "x": "x: a NumPy, torch, CuPy or JAX array, or what `numpy.asarray` reads. The result is the\n"
    "    same kind of array, on the same device.",
    "axis": "axis, or dim: one axis, several, or None for all.",
    "keepdims": "keepdims, or keepdim: keep the reduced axes, with extent 1.",
    "correction": "correction, or ddof: the divisor is the count less this, which is 0 by default.",
    "dtype": "dtype: convert each input to this type first.",
    "out": "out: for each result, an array of its shape and dtype that shares no memory with x.",
    "order": 'order: "tree"; "inner_tree" for the bits of PYTORCH_SUM_INNER_TREE=1 in a sum, mean\n'
    '    or product; or "exact" for a sum that ignores the order of its inputs.',
    "initial": "initial: a number that joins last. With it, an empty extremum has a value.",
    "where": "where: a bool array that broadcasts to x. Only the elements where it is True count.",
}


def parameter_for(
    name: str, correction: float | None, ord: float | None, ddof: float | None = None
) -> float:
    """The one number that the core takes: a variance's correction, or a norm's order."""
    own = ("correction", "ddof") if name in _MOMENTS else ("ord",) if name == "vector_norm" else ()
    keywords: dict[str, Any] = {"correction": correction, "ddof": ddof, "ord": ord}
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    for keyword, value in given.items():
        if keyword not in own:
            raise TypeError(f"{name}() takes no {keyword}")
        if not (hasattr(value, "__float__") or hasattr(value, "__index__")):
            raise TypeError(f"{keyword} must be a number, not {value!r}")
    if len(given) > 1:
        raise TypeError(f"{name}() got both correction and ddof")
    return float(*given.values()) if given else 2.0 if name == "vector_norm" else 0.0


def _scalar(initial: Any) -> Any:
    """As a Python number that the core takes."""
    if isinstance(initial, np.generic | np.ndarray) and initial.ndim == 0:
        initial = initial.item()
    if not isinstance(initial, numbers.Complex):
        raise TypeError(f"initial must be a number, not {type(initial).__name__}")
    if isinstance(initial, numbers.Integral) and -(2**63) <= int(initial) < 2**64:
        return int(initial)
    return float(initial) if isinstance(initial, numbers.Real) else complex(initial)


def define(name: str, *, explaining: bool = False) -> Any:
    """A function that takes the keywords of every reduction, and refuses values that do not fit."""
    code = REDUCTIONS.index(ALIASES.get(name, name))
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
        initial: Any = None,
        where: Any = None,
        dim: Axis = None,
        keepdim: bool = False,
        correction: float | None = None,
        ddof: float | None = None,
        ord: float | None = None,
    ) -> Any:
        if is_in_dynamo() and not explaining:
            keywords = {"keepdims": keepdims, "dtype": dtype, "out": out, "order": order}
            keywords |= {"initial": initial, "where": where, "dim": dim, "keepdim": keepdim}
            keywords |= {"correction": correction, "ddof": ddof, "ord": ord}
            return in_graph(name, x, axis, **keywords)
        if dim is not None:
            if axis is not None:
                raise TypeError(f"{name}() got both axis and dim")
            axis = dim
        ordered = TREE if order == "tree" else order_code(order)
        library = LIBRARIES[type(x)]
        if library is None:
            raise not_an_array("x", x)
        if dtype is not None:
            dtype = code_of(dtype)
        elif widens:
            dtype = library.sum_dtype(x)
        parameter = default
        if correction is not None or ord is not None or ddof is not None:
            parameter = parameter_for(name, correction, ord, ddof)
        keepdims = True if keepdims or keepdim else False  # noqa: SIM210 (bool() costs a call)
        if initial is not None:
            initial = _scalar(initial)
        call = ReduceCall(code, axis, keepdims, dtype, ordered, parameter, explaining, initial)
        if out is None and where is None:
            return library.reduce(call, x)
        arrays = {"the input": x}
        if where is not None:
            check_library("where", where, "x", x)
            arrays["where"] = where
        if out is not None and (pair or type(out) is not type(x) or type(out) is tuple):
            check_out(out, "x", x, pair)
        return library.invoke(call, arrays, out)

    reduction.__name__ = reduction.__qualname__ = name
    return with_own_code(reduction, name)


def implemented(declaration: Declaration) -> Declaration:
    """The reduction of the declaration's name, with its signature and docstring.

    Editors read the declaration. Calls skip it, since a second Python frame would slow a tiny one.
    """
    function: Declaration = functools.wraps(declaration)(define(declaration.__name__))  # type: ignore[assignment]
    parameters = inspect.signature(declaration).parameters
    arguments = (text for name, text in _ARGUMENTS.items() if name in parameters)
    function.__doc__ = "\n".join((inspect.getdoc(declaration) or "", "", *arguments))
    return function
