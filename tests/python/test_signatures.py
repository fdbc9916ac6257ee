"""What `help` and an editor show of the public functions is what they take."""

import ast
import inspect
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import assert_same_bits, sample

import samebits as sb
from samebits import _nan_reductions, _reductions

NAMES = [*sb._core.REDUCTIONS, "max", "min"]
# Values that differ from the defaults.
OPTIONAL = {
    "dtype": "float64",
    "order": "inner_tree",
    "correction": 1,
    "ddof": 1,
    "ord": 1,
    "initial": 1,
}


@pytest.mark.parametrize("name", NAMES)
def test_a_reduction_shows_just_the_keywords_that_it_takes(name):
    function = getattr(sb, name)
    shown = inspect.signature(function).parameters
    x = np.ones(4, "i4" if name.startswith("bitwise") else "f4")
    for keyword, value in (OPTIONAL | ({"order": "exact"} if name == "logsumexp" else {})).items():
        if keyword in shown:
            function(x, **{keyword: value})
            assert keyword in function.__doc__
        else:
            with pytest.raises((TypeError, ValueError), match=keyword):
                function(x, **{keyword: value})
            assert f"{keyword}:" not in function.__doc__
    function(x, **{p.name: p.default for p in shown.values() if p.default is not p.empty})
    # A wrapper that passes every default to any reduction keeps working.
    function(x, dtype=None, order="tree", correction=None, ord=None)
    assert function.__name__ == name
    assert pickle.loads(pickle.dumps(function)) is function


def test_an_editor_finds_each_docstring_in_the_source():
    tree = ast.parse(inspect.getsource(_reductions) + inspect.getsource(_nan_reductions))
    declared = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    assert {node.name for node in declared if ast.get_docstring(node)} == set(NAMES)
    assert all(inspect.getdoc(getattr(sb, name)) for name in set(sb.__all__) - {"Order"})


def test_ddof_is_the_correction():
    x = sample((5, 30))
    for function in (sb.var, sb.std):
        assert_same_bits(function(x, 1, ddof=1), function(x, 1, correction=1))
        assert (function(x, 1, ddof=1) > function(x, 1)).all()
        with pytest.raises(TypeError, match="both correction and ddof"):
            function(x, ddof=1, correction=1)


def test_max_and_min_are_amax_and_amin():
    x = sample((5, 30))
    for name in ("max", "min"):
        assert_same_bits(getattr(sb, name)(x, 1), getattr(x, name)(1))
        assert_same_bits(sb.partial(name, x).result(), getattr(x, name)(0))
        assert sb.explain(getattr(sb, name), x) == sb.explain(f"a{name}", x)
        assert name not in sb.__all__


def test_a_dtype_error_is_a_type_error():
    with pytest.raises(sb.DTypeError) as raised:
        sb.bitwise_or(np.ones(3))
    assert isinstance(raised.value, TypeError)


def test_the_version():
    printed = subprocess.check_output([sys.executable, "-m", "samebits", "--version"], text=True)
    assert printed == f"samebits {sb.info()['version']}\n"
