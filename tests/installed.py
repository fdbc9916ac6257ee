"""Checks an installed samebits, with NumPy alone. scripts/test-installs.sh runs it."""

import importlib.metadata
import sys
from pathlib import Path

import numpy as np

import samebits as sb


def tree(x):
    """The contract's sum over the first axis."""
    while len(x) > 1:
        even = len(x) // 2 * 2
        x = np.concatenate([x[0:even:2] + x[1:even:2], x[even:]])
    return x[0]


def files(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if path.is_file()}


checkout, package = Path(__file__).parents[1], Path(sb.__file__).parent
assert package.is_relative_to(sys.prefix)
assert importlib.metadata.version("samebits") == sb.info()["version"]

headers = {"include" / path for path in files(checkout / "include")}
module = Path(sb._core.__file__).relative_to(package)
difference = files(package) ^ (files(checkout / "python/samebits") | headers | {module})
assert not difference, difference
assert (package / "py.typed").is_file()
assert Path(sb.get_include(), "samebits/block.cuh").is_file()

x = np.random.default_rng(0).standard_normal((40_001, 24), np.float32)
expected = tree(x).tobytes()
assert np.cumsum(x, 0)[-1].tobytes() != expected, "these sums must depend on their order"
assert sb.sum(x, 0).tobytes() == expected
assert sb.sum(x.T.copy(), 1).tobytes() == expected
parts = [sb.partial("sum", x[333:], 0, 333), sb.partial("sum", x[:333])]
assert sb.merge(parts).result().tobytes() == expected

a, b = x[:50], x[50:74]
product = sb.matmul(a, b)
assert np.allclose(product, a @ b, atol=1e-4)
assert sb.matmul(a[7], np.asfortranarray(b)).tobytes() == product[7].tobytes()
