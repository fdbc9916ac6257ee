"""NVRTC, the disk cache and `python -m samebits compile`. None of this needs a GPU."""

import importlib.metadata
import itertools
import os
import re
import signal
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import samebits as sb
from samebits import _compile, _dtypes

pytestmark = pytest.mark.skipif(not sb.built_with_cuda(), reason="samebits was built without CUDA")

# Compiles the kernels whose names it is given, after the architecture.
PROGRAM = """
import sys
from samebits import _compile, _dtypes
architecture = int(sys.argv[1])
kernels = {kernel.name: kernel for kernel in _compile.kernels(_dtypes.CODES, True, architecture)}
for name in sys.argv[2:]:
    kernels[name].compile(architecture)
"""
SMALL_KERNEL = "mark_pending<float>"


def python(*arguments, **variables):
    """Runs Python with these variables changed. None removes one."""
    changed = {k: str(v) for k, v in (os.environ | variables).items() if v is not None}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=changed, capture_output=True, text=True)


def compile_into(folder, names=(SMALL_KERNEL,), architecture=90, **variables):
    result = python("-c", PROGRAM, architecture, *names, SAMEBITS_CACHE_DIR=folder, **variables)
    assert result.returncode == 0, result.stderr
    return sorted(folder.iterdir()) if folder else None


def nvrtc_of_wheel(major):
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc" + "-cu12" * (major == 12))
    except importlib.metadata.PackageNotFoundError:
        pytest.skip(f"the NVRTC wheel of CUDA {major} is not installed")
    return next(file.locate() for file in files if file.name == f"libnvrtc.so.{major}")


def words_of(name):
    return set(re.findall(r"\w+", re.sub(r"ProductTile\{.*?\}", "", name)))


def every_family(architecture, every_operation):
    """One kernel for each template and kind of loader, and perhaps for each operation and type."""
    families = {}
    for kernel in _compile.kernels(_dtypes.CODES, True, architecture):
        family = re.findall(r"^\w+|\w+Loader|\w+Input|\w+Chains|Reads<1, 2, \d", kernel.name)
        families.setdefault(frozenset(family), []).append(kernel.name)
    chosen, seen = [], set()
    for names in families.values():
        chosen.append(max(names, key=lambda name: len(words_of(name) - seen)))
        seen |= words_of(chosen[-1])
    for name in itertools.chain(*families.values()):
        if every_operation and words_of(name) - seen:
            chosen.append(name)
            seen |= words_of(name)
    return chosen


@pytest.mark.parametrize(("major", "architecture"), [(12, 75), (12, 90), (13, 90), (13, 120)])
def test_every_family_compiles(major, architecture, tmp_path):
    # Between them, these two have each compiler and the oldest architecture.
    names, nvrtc = (
        every_family(architecture, (major, architecture) in [(12, 75), (13, 90)]),
        nvrtc_of_wheel(major),
    )
    files = compile_into(tmp_path, names, architecture, SAMEBITS_NVRTC=nvrtc)
    assert len(files) == len(names) > 20
    for content in (file.read_bytes() for file in files):
        key, _, cubin = content.partition(b"\x7fELF")
        assert f"NVRTC of {nvrtc.stat().st_size} bytes".encode() in key
        assert architecture in struct.unpack_from("BB", cubin, 44)  # the header's flags


def test_the_contracts_flags_are_pinned(tmp_path):
    [file] = compile_into(tmp_path)
    assert b"--fmad=false --ftz=false --prec-div=true --prec-sqrt=true " in file.read_bytes()


def test_a_cached_kernel_is_neither_compiled_nor_written_again(tmp_path):
    nvrtc = nvrtc_of_wheel(13)
    [file] = compile_into(tmp_path / "cache", SAMEBITS_NVRTC=nvrtc)
    before = file.stat()
    # To the cache this is the same compiler, but it could not be loaded.
    with open(tmp_path / "hollow.so", "wb") as hollow:
        hollow.truncate(nvrtc.stat().st_size)
    assert compile_into(tmp_path / "cache", SAMEBITS_NVRTC=hollow.name) == [file]
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_kernel_architecture_and_compiler_each_have_their_own_file(tmp_path):
    counts = [
        len(compile_into(tmp_path, [name], architecture, SAMEBITS_NVRTC=nvrtc_of_wheel(major)))
        for name, architecture, major in [
            (SMALL_KERNEL, 90, 13),
            ("mark_pending<double>", 90, 13),
            (SMALL_KERNEL, 80, 13),
            (SMALL_KERNEL, 90, 12),
        ]
    ]
    assert counts == [1, 2, 3, 4]


def test_a_damaged_file_is_replaced(tmp_path):
    [other] = compile_into(tmp_path / "other", ["mark_pending<double>"])
    [file] = compile_into(tmp_path / "cache")
    whole = file.read_bytes()
    flipped = whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]
    for damaged in [b"", whole[: len(whole) // 2], flipped, other.read_bytes()]:
        file.write_bytes(damaged)
        assert compile_into(tmp_path / "cache") == [file]
        assert file.read_bytes() == whole


def test_a_killed_writer_leaves_no_kernel_behind(tmp_path):
    # The system ends a process with this signal in the middle of a file that passes the limit.
    limit = """
import resource, signal, samebits._compile
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
"""
    killed = python("-c", limit + PROGRAM, 90, SMALL_KERNEL, SAMEBITS_CACHE_DIR=tmp_path)
    assert killed.returncode == -signal.SIGXFSZ
    assert [(file.suffix, file.stat().st_size) for file in tmp_path.iterdir()] == [(".draft", 1000)]
    assert sorted(file.suffix for file in compile_into(tmp_path)) == [".draft", ".kernel"]


def test_many_processes_fill_one_cache(tmp_path):
    names = [SMALL_KERNEL, "mark_pending<double>", "probe"]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: compile_into(tmp_path / "shared", names), range(6)))
    alone = {file.name: file.read_bytes() for file in compile_into(tmp_path / "alone", names)}
    assert {file.name: file.read_bytes() for file in (tmp_path / "shared").iterdir()} == alone


@pytest.mark.parametrize(
    ("variable", "below"), [("XDG_CACHE_HOME", "samebits"), ("HOME", ".cache/samebits")]
)
def test_the_default_folder(variable, below, tmp_path):
    compile_into(None, **{"XDG_CACHE_HOME": None, variable: tmp_path})
    assert len(list((tmp_path / below).glob("*.kernel"))) == 1


def command(*arguments, **variables):
    return python("-m", "samebits", "compile", *arguments, **variables)


def test_the_command_compiles_every_kernel_of_the_chosen_dtypes(tmp_path):
    # The real list takes minutes, so this cuts it short.
    program = """
import runpy, samebits._compile as c
whole = c.kernels
c.kernels = lambda *a: [k for k in whole(*a) if k.name.startswith(("mark_pending", "probe"))]
runpy.run_module("samebits", run_name="__main__")
"""
    arguments = ["compile", "--arch", "sm_80", "12.0", "--dtype", "float64"]
    result = python("-c", program, *arguments, SAMEBITS_CACHE_DIR=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "The cache holds 2 kernels for sm_80, sm_120.\n"
    assert result.stderr.endswith(f"[{'#' * 40}] 4 of 4\n")
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--arch", "sm_70"], "'sm_70' is not an architecture from sm_75 on"),
        (["--dtype", "float8"], "invalid choice"),
        (["--jobs", "0"], "'0' is not a count"),
        (["--arch", "sm_999"], "cannot compile"),
    ],
)
def test_the_command_refuses_bad_arguments(arguments, message, tmp_path):
    result = command(*arguments, SAMEBITS_CACHE_DIR=tmp_path)
    assert result.returncode != 0
    assert message in result.stderr
    assert not list(tmp_path.iterdir())


def test_the_command_fails_if_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    result = command("--jobs", 1, SAMEBITS_CACHE_DIR=tmp_path / "file" / "cache")
    assert result.returncode == 1
    assert "set SAMEBITS_CACHE_DIR to a folder that can be written" in result.stderr


@pytest.mark.parametrize("exists", [False, True])
def test_without_nvrtc_the_cpu_works_and_the_error_says_what_to_install(exists, tmp_path):
    variables = {"SAMEBITS_NVRTC": tmp_path / "libnvrtc.so", "SAMEBITS_CACHE_DIR": tmp_path}
    if exists:
        variables["SAMEBITS_NVRTC"].write_text("not a library")
    result = command(**variables)
    assert result.returncode == 1
    assert re.search(r"Install it with `pip install '?nvidia-cuda-nvrtc", result.stderr)
    program = "import numpy, samebits; print(samebits.sum(numpy.ones(5)))"
    assert python("-c", program, **variables).stdout == "5.0\n"


def test_the_sort_has_code_for_every_architecture():
    """It is compiled with the library. Code for sm_80 also runs on sm_86 and sm_89, and so on."""
    library = Path(sb._core.__file__).read_bytes()
    found = set()
    for fatbin in re.finditer(re.escape(struct.pack("<IHH", 0xBA55ED50, 1, 16)), library):
        at = fatbin.end() + 8
        end = at + struct.unpack_from("<Q", library, fatbin.end())[0]
        while at < end:
            kind, header_size, size, architecture = struct.unpack_from("<H2xIQ12xI", library, at)
            found.add(("ptx" if kind == 1 else "cubin", architecture))
            at += header_size + size
    assert found == {("ptx", 90)} | {("cubin", number) for number in (75, 80, 90, 100, 120)}
