"""Every code block of the README and the manual runs, here or as part of a file that is run."""

import doctest
import inspect
import re
import textwrap

import pytest
from snippets import ROOT, SNIPPETS

import samebits as sb

# The files that compiled blocks may quote, and the script or test that runs each.
EXAMPLES = {
    "examples/cpp/CMakeLists.txt": ("scripts/test-builds.sh", "cmake -S examples/cpp"),
    "examples/cpp/row_sums.cpp": ("scripts/test-builds.sh", 'consumer/row_sums")" = "6 15"'),
    "examples/fused_row_sums.cu": ("scripts/test-gpu.sh", "cuda/fused_row_sums"),
    "examples/block_sums.cu": ("tests/python/test_examples.py", "block_sums.cu"),
}
# Shell commands build for minutes, so scripts run them.
SCRIPTS = [".ci/run", "scripts/test-installs.sh"]


def of_kind(*kinds):
    return [pytest.param(s, id=str(s)) for s in SNIPPETS if s.kind in kinds]


def on_each_device(kind):
    for snippet in (s for s in SNIPPETS if s.kind == kind):
        if '"cuda"' in snippet.code:
            yield pytest.param(snippet, id=f"{snippet}-cuda", marks=pytest.mark.gpu)
        # A transcript shows one device's output.
        if kind != "pycon" or '"cuda"' not in snippet.code:
            code = snippet.code.replace('"cuda"', '"cpu"')
            yield pytest.param(snippet._replace(code=code), id=f"{snippet}-cpu")


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_every_block_is_of_a_kind_that_is_tested():
    assert {s.kind for s in SNIPPETS} == {"python", "pycon", "pyi", "cpp", "cuda", "cmake", "sh"}


@pytest.mark.parametrize("snippet", list(on_each_device("python")))
def test_python_runs(snippet, request):
    request.addfinalizer(sb.torch.disable)
    assert re.search(r"^ *assert ", snippet.code, re.MULTILINE), "it must assert what it shows"
    snippet.run()


@pytest.mark.parametrize("snippet", list(on_each_device("pycon")))
def test_a_transcript_is_true(snippet):
    # The figures of a launch depend on the GPU.
    code = re.sub(r"(?m)^(route|scratch).*", lambda m: re.sub(r"\d+", "...", m[0]), snippet.code)
    test = doctest.DocTestParser().get_doctest(code, {}, str(snippet), snippet.page, snippet.line)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert attempted and not failed


@pytest.mark.parametrize("snippet", of_kind("pyi"))
def test_signatures_are_the_real_ones(snippet):
    for name, stub in snippet.run().items():
        if name == "__builtins__":
            continue
        shown = inspect.signature(stub).parameters
        # Aliases such as `dim` may be left out.
        real = [
            parameter.replace(annotation=parameter.empty)
            for parameter in inspect.signature(getattr(sb, name)).parameters.values()
            if parameter.name in shown or parameter.kind != parameter.KEYWORD_ONLY
        ]
        assert list(shown.values()) == real, name


@pytest.mark.parametrize("snippet", of_kind("cpp", "cuda", "cmake"))
def test_compiled_code_is_quoted_from_an_example_that_runs(snippet):
    quotes = ["\n" + textwrap.indent(snippet.code, "  " * depth) for depth in range(3)]
    sources = [name for name in EXAMPLES if any(quote in "\n" + read(name) for quote in quotes)]
    assert sources, f"these lines are in none of {list(EXAMPLES)}"
    runner, command = EXAMPLES[sources[0]]
    assert command in read(runner)


@pytest.mark.parametrize("snippet", of_kind("sh"))
def test_shell_commands_are_run_by_a_script(snippet):
    scripts = re.sub(r"#.*", "", "".join(map(read, SCRIPTS)))
    for command in filter(None, (line.split("#")[0].strip() for line in snippet.code.splitlines())):
        if target := re.fullmatch(r"make (\S+)", command):
            pattern = rf"^make( \S+)* {re.escape(target[1])}(?!\S)"
        else:
            pattern = rf"(?<!\S){re.escape(command)}(?!\S)"
        assert re.search(pattern, scripts, re.MULTILINE), f"none of {SCRIPTS} runs `{command}`"
