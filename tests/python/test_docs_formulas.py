"""The code in docs/formulas.md, run as printed in float64, gives the library's bits."""

import math
import sys
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from snippets import FORMULAS
from support import sample

import samebits as sb

# A further block on the page fails here, until it has a test.
MOMENTS, NORM, PEAK, ELEMENTARY = FORMULAS
ROWS = sample((20, 11), "float64")


def fma(a, b, c):
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def horner(terms, x):
    return fma(horner(terms[1:], x), x, terms[0]) if len(terms) > 1 else terms[0]


NAMES = ELEMENTARY.run(
    Fraction=Fraction,
    frexp=math.frexp,
    ldexp=math.ldexp,
    sqrt=math.sqrt,
    fma=fma,
    amin=min,
    amax=max,
    square=lambda x: x * x,
    zero_if_nan=lambda x: 0.0 if math.isnan(x) else x,
    least_normal=sys.float_info.min,
    limit=750,
    log2e=1 / math.log(2),
    ln2=float.fromhex("0x1.62e42fefa39efp-1"),
    rest=float.fromhex("0x1.abc9e3b39803fp-56"),
    P=lambda x: horner([1 / math.factorial(k) for k in range(14)], x),
    R=lambda x: horner([2 / k for k in range(3, 22, 2)], x),
)
exp, log = NAMES["exp"], NAMES["log"]


def fold(join, inputs, **settings):
    states = [SimpleNamespace(**state) for state in inputs]
    while len(states) > 1:
        pairs = zip(states[::2], states[1::2], strict=False)
        joined = [SimpleNamespace(**join.run(**NAMES, **settings, a=a, b=b)) for a, b in pairs]
        states = joined + states[2 * len(joined) :]
    return states[0]


def test_moments():
    for row in ROWS:
        state = fold(MOMENTS, [{"n": 1, "m": x, "Q": 0} for x in row])
        assert sb.var_mean(row) == (state.Q / state.n, state.m)


@pytest.mark.parametrize("p", [3, -1.5])
def test_norm(p):
    for row in [*ROWS, np.array([1e-200, 1e200])]:
        state = fold(NORM, [{"A": abs(x), "s": 1} for x in row], p=p)
        assert sb.vector_norm(row, ord=p) == state.A * exp(log(state.s) / p)


def test_logsumexp_and_softmax():
    for row in ROWS:
        state = fold(PEAK, [{"M": x, "s": 1} for x in row])
        assert sb.logsumexp(row) == state.M + log(state.s)
        assert sb.softmax(row).tolist() == [exp(x - state.M) * (1 / state.s) for x in row]
