"""What the header-only primitives compile to, and what they refuse. This needs nvcc, not a GPU."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(shutil.which("nvcc") is None, reason="no nvcc")

INCLUDE = Path(__file__).parents[2] / "include"
NARROW = {"int8_t": "s32", "uint8_t": "u32", "int16_t": "s32", "int32_t": "s32", "uint32_t": "u32"}
INTEGER_OPS = {
    "Sum": "add",
    "Min": "min",
    "Max": "max",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
}
REALS = ["__half", "__nv_bfloat16", "float", "double"]
PAIRS = [(kind, op) for kind in [*NARROW, "int64_t", "uint64_t"] for op in [*INTEGER_OPS, "Prod"]]
PAIRS += [(kind, op) for kind in REALS for op in ("Sum", "Prod", "Min", "Max")]


def compile_kernels(bodies, arch, folder):
    """Compiles one kernel `(T* x)` for each name and (T, body), with no flag but the standard."""
    lines = ["#include <cstdint>", "#include <samebits/block.cuh>", "using namespace samebits;"]
    for name, (kind, body) in bodies.items():
        lines.append(f'extern "C" __global__ void {name}({kind}* x) {{ using T = {kind}; {body} }}')
    (folder / "kernels.cu").write_text("\n".join(lines))
    command = [
        "nvcc",
        "-std=c++17",
        f"-I{INCLUDE}",
        f"-arch={arch}",
        "-cubin",
        "--keep",
        "kernels.cu",
    ]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def ptx_of(bodies, arch, folder):
    result = compile_kernels(bodies, arch, folder)
    assert (result.returncode, result.stderr) == (0, "")
    kernels = (folder / "kernels.ptx").read_text().split(".entry ")[1:]
    return {kernel.split("(")[0]: kernel for kernel in kernels}


def block_sum(threads, op="Sum"):
    scratch = f"__shared__ BlockScratch<T, {threads}> s;"
    return f"{scratch} x[threadIdx.x] = block_reduce<{threads}>(x[threadIdx.x], {op}{{}}, s);"


def expected_redux(kind, op, arch):
    if kind in NARROW and op in INTEGER_OPS and arch != "sm_75":
        return f"{INTEGER_OPS[op]}.{'b32' if op.startswith('Bit') else NARROW[kind]}"
    if kind in REALS[:3] and op in ("Min", "Max") and arch == "sm_100a":
        return f"{op.lower()}.NaN.f32"
    return None


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_100a", "sm_120"])
def test_redux_is_used_exactly_where_it_is_right(arch, tmp_path):
    ptx = ptx_of({f"k{kind}{op}": (kind, block_sum(256, op)) for kind, op in PAIRS}, arch, tmp_path)
    for kind, op in PAIRS:
        kernel = ptx[f"k{kind}{op}"]
        # A wrapping sum has no sign.
        found = {
            name.replace("add.u32", "add.s32") for name in re.findall(r"redux\.sync\.(\S+)", kernel)
        }
        wanted = expected_redux(kind, op, arch)
        assert found == ({wanted.replace("add.u32", "add.s32")} if wanted else set()), (kind, op)
        assert ("shfl.sync" in kernel) == (wanted is None), (kind, op)
        if kind not in REALS[:3]:
            assert not re.search(r"\bcvt\S*\.f32", kernel), (kind, op)


def test_redux_serves_a_warp_that_holds_one_whole_group(tmp_path):
    widths = [6, 15, 16, 17, 31, 32]
    call = "x[threadIdx.x] = warp_reduce<{}>(x[threadIdx.x], Sum{{}});"
    ptx = ptx_of({f"k{width}": ("int", call.format(width)) for width in widths}, "sm_90", tmp_path)
    assert [width for width in widths if "redux.sync" in ptx[f"k{width}"]] == [17, 31, 32]


def test_one_barrier_and_none_for_a_single_warp(tmp_path):
    batch = """__shared__ BlockScratch<T, 256, 8> s;
        block_reduce_batch<256>(reinterpret_cast<T(&)[8]>(x[8 * threadIdx.x]), Sum{}, s);"""
    part = (
        "__shared__ BlockScratch<T, 64> s; *x = block_reduce<64>(*x, Sum{}, s, block_part(32, 3));"
    )
    bodies = {"warp": "int n = *x; x[threadIdx.x] = block_reduce<32>(x[threadIdx.x], Sum{}, n);"}
    bodies |= {"uneven": block_sum(1000), "batch": batch, "part": part}
    ptx = ptx_of({name: ("float", body) for name, body in bodies.items()}, "sm_90", tmp_path)
    barriers = {
        name: len(re.findall(r"\bbar(rier)?\.sync", kernel)) for name, kernel in ptx.items()
    }
    assert barriers == {"warp": 0, "uneven": 1, "batch": 1, "part": 1}
    assert ".shared" not in ptx["warp"]


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        ("float", "warp_reduce(*x, BitOr{});", "need an integer type"),
        ("__half2", "warp_reduce(*x, Max{});", "halves of a pair"),
        ("bool", "warp_reduce(*x, Sum{});", "convert bool to an integer"),
        ("float2", "warp_reduce(*x, Min{});", "must be callable as T"),
        ("int", "struct S { __device__ ~S() {} } s; warp_reduce(s, Sum{});", "trivially copyable"),
        ("int", "warp_reduce<33>(*x, Sum{});", "Width must be from 1 to 32"),
        ("int", block_sum(1025), "Threads must be from 1 to 1024"),
        ("int", "block_reduce<64>(*x, Sum{});", "need a BlockScratch"),
        ("int", "BlockScratch<T, 64> s; block_reduce<96>(*x, Sum{}, s);", "scratch must be"),
        ("int", "T v[3] = {}; warp_reduce_items(v, Sum{});", "a power of two"),
        ("int", "ClusterScratch<T, 64> s; cluster_reduce<64>(*x, Sum{}, s);", "needs sm_90"),
    ],
)
def test_an_unsupported_combination_says_why(kind, body, message, tmp_path):
    result = compile_kernels({"kernel": (kind, body)}, "sm_80", tmp_path)
    assert result.returncode != 0
    assert message in next(line for line in result.stderr.splitlines() if "error" in line)
