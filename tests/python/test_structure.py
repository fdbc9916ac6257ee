"""Rules about the package's own source: its imports, and its use of torch's private names."""

import ast
import graphlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import samebits as sb

PACKAGE = Path(sb.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}
# What these modules import by name, with importlib.
LOADED_BY_NAME = {
    "samebits": ["torch", "distributed"],
    "samebits._libraries": ["numpy", "torch", "cupy", "jax"],
}
# The private attributes of samebits' own objects. Every other one is taken for torch's.
OWN_ATTRIBUTES = {"_part", "_states", "_plan", "_index"}


def imported_names(tree, package):
    """The full name of all that is imported anywhere in the tree, inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else None
            yield from (".".join(filter(None, [base, node.module, a.name])) for a in node.names)


def with_parents(name):
    return [name, *with_parents(name.rpartition(".")[0])] if name else []


def dependencies(module):
    path = FILES[module]
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    names = [f"{module}.{name}" for name in LOADED_BY_NAME.get(module, [])]
    found = set()
    for name in [*names, *imported_names(ast.parse(path.read_text()), package)]:
        if known := [n for n in with_parents(name) if n in FILES or n == "samebits._core"]:
            # An import also runs the packages on its way, except those around the importer.
            found |= {known[0], *(set(known) - set(with_parents(module)))}
    return found


def test_the_imports_have_no_cycle():
    graph = {module: dependencies(module) for module in FILES}
    assert "samebits._torch.autograd" in graph["samebits._libraries.torch"]
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(FILES)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_names(source):
    """Private names that are imported from torch, or read from an object that is not ours."""
    tree = ast.parse(source)
    for name in imported_names(tree, "samebits"):
        if name.startswith("torch.") and any(map(is_private, name.split("."))):
            yield name
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            # Operators such as aten._softmax are part of the schema that the override serves.
            is_allowed = ast.unparse(node.value) in ("self", "aten")
            if not is_allowed and node.attr not in OWN_ATTRIBUTES:
                yield ast.unparse(node)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            owner, name = node.args[:2]
            if "torch" in ast.unparse(owner) and is_private(getattr(name, "value", "")):
                yield ast.unparse(node)


def test_only_one_module_uses_private_names_of_torch():
    used = {module: list(private_names(path.read_text())) for module, path in FILES.items()}
    assert used.pop("samebits._torch.private")
    assert used.pop("samebits._dynamo") == ["is_in_dynamo._torchdynamo_inline"]
    assert not {module: names for module, names in used.items() if names}


@pytest.mark.parametrize(
    "source",
    [
        "import torch._dynamo",
        "def f():\n from torch.utils._pytree import tree_map",
        "from torch.autograd.function import _SingleLevelFunction",
        "torch._C.DispatchKey",
        "op._schema",
        "getattr(torch, '_C')",
    ],
)
def test_a_private_name_would_be_found(source):
    assert list(private_names(source))


def test_direct_calls_load_neither_the_override_nor_the_compiler():
    program = """
import sys, samebits, torch
x = torch.ones(3, requires_grad=True)
samebits.logsumexp(x).backward()
assert torch.allclose(x.grad, torch.tensor(1 / 3))
assert not {"samebits.torch", "torch._dynamo", "torch._inductor"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def public_members(names):
    return {name for name in names if not name.startswith("_")}


def test_the_stub_of_the_core_names_what_the_core_has():
    def declared(body):
        nodes = (getattr(node, "targets", [getattr(node, "target", node)])[0] for node in body)
        return public_members(getattr(node, "name", getattr(node, "id", "_")) for node in nodes)

    body = ast.parse((PACKAGE / "_core.pyi").read_text()).body
    assert declared(body) == public_members(vars(sb._core))
    for node in (node for node in body if isinstance(node, ast.ClassDef)):
        real = getattr(sb._core, node.name)
        assert inspect.isclass(real)
        members = public_members(getattr(real, "__members__", vars(real)))
        # The base class declares `run` for the adapters, and each subclass has its own.
        assert declared(node.body) - members == ({"run"} if real is sb._core.Call else set())
        assert members <= declared(node.body), node.name
