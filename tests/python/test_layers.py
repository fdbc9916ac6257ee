"""Which C++ files may include which, as docs/architecture.md says."""

import re
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src"
BELOW = {"core": [], "runtime": ["core"], "ops": ["core", "runtime"]}
INCLUDES = [
    (path.relative_to(SOURCES), Path(name))
    for path in SOURCES.rglob("*.*")
    for name in re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
    if (SOURCES / name).exists()
]


def test_a_layer_includes_only_those_below_it():
    across = [(file, name) for file, name in INCLUDES if file.parts[0] != name.parts[0]]
    assert len(across) > 50
    for file, name in across:
        if file.parts[0] in BELOW:
            assert name.parts[0] in BELOW[file.parts[0]], (file, name)
        elif name.parts[0] not in BELOW:
            assert name.parts[1:] == ("api.hpp",), (file, name)


def test_only_the_runtime_and_the_sort_include_cuda():
    users = {
        path.parent.relative_to(SOURCES).as_posix()
        for path in SOURCES.rglob("*.*")
        if re.search(r"#include <(cuda|cub/)", path.read_text())
    }
    assert users == {"runtime/cuda", "scatter/sort"}
