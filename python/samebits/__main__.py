"""Without a command, describes this build."""

import argparse
import functools
import hashlib
import importlib.util
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import samebits as sb
from samebits import _compile

FINGERPRINT = "1af415b937b5ebd2"
MODEL_FINGERPRINT = "96c47c043064a793"
_REDUCTIONS = ("sum", "mean", "prod", "amax", "argmin", "var", "vector_norm", "logsumexp")


def _gpu_torch() -> Any:
    """Torch, if samebits can reach a GPU through it."""
    if not sb.built_with_cuda() or importlib.util.find_spec("torch") is None:
        return None
    torch = importlib.import_module("torch")
    return torch if torch.cuda.is_available() else None


def _mixed_integers() -> Any:
    """Integer arithmetic alone makes the inputs, so that no generator or libm can change them."""
    k = np.arange(1, 67 * 4099 + 1, dtype=np.uint64).reshape(67, 4099)
    return (k * k * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)


def _digest(results: Iterable[Any]) -> str:
    return hashlib.sha256(b"".join(result.tobytes() for result in results)).hexdigest()[:16]


def fingerprint(send: Callable[[Any], Any], fetch: Callable[[Any], Any]) -> str:
    """A hash of the results of many reductions."""
    mixed = _mixed_integers()
    index = send(mixed[:, 0] % 5)
    results = []
    for dtype in (np.float16, np.float32, np.float64):
        x = send(((mixed >> 11) * 2.0**-51).astype(dtype))
        for op in (*_REDUCTIONS, "softmax", "log_softmax"):
            results += [getattr(sb, op)(x, axis) for axis in (0, 1)]
        results += [sb.sum(x), sb.rms_norm(x), sb.index_reduce(x[:5], 0, index, x, "sum")]
    return _digest(map(fetch, results))


def model_fingerprint(send: Callable[[Any], Any], fetch: Callable[[Any], Any]) -> str:
    """The same for what a whole model adds: products and attention."""
    mixed, results = _mixed_integers(), []
    for dtype in (np.float16, np.float32):
        x = send(((mixed >> 11) * 2.0**-51).astype(dtype))
        query, key, value = (
            x[first : first + 20, :4096].reshape(2, -1, 32) for first in (0, 20, 40)
        )
        results += [sb.matmul(x, x.T), sb.matmul(x, x.T, leaf=512)]
        results += [
            sb.attention(query[:, :50], key, value, causal=True, window=w) for w in (None, 99)
        ]
    return _digest(map(fetch, results))


def describe() -> int:
    for key, value in sb.info().items():
        print(f"{key}: {value}")
    devices: dict[str, Any] = {"CPU": (np.asarray, np.asarray)}
    if torch := _gpu_torch():
        moves = (lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy())
        devices[torch.cuda.get_device_name()] = moves
    is_right = True
    for title, compute, expected in (
        ("fingerprint", fingerprint, FINGERPRINT),
        ("products and attention", model_fingerprint, MODEL_FINGERPRINT),
    ):
        for device, moves in devices.items():
            value = compute(*moves)
            verdict = "as on every machine" if value == expected else f"WRONG: not {expected}"
            print(f"{title} on {device}: {value}, {verdict}")
            is_right &= value == expected
    return int(not is_right)


def _microseconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    times = []
    for _ in range(4):
        wait()
        start = time.perf_counter()
        for _ in range(3):
            call()
        wait()
        times.append((time.perf_counter() - start) / 3 * 1e6)
    return min(times)


def bench() -> int:
    torch = _gpu_torch()
    peer, wait = (torch, torch.cuda.synchronize) if torch else (np, lambda: None)
    x = (
        torch.randn(8192, 8192, device="cuda")
        if torch
        else np.random.default_rng().random((2048, 2048), np.float32)
    )
    cases = [(op, axis) for op in ("sum", "amax", "argmax", "var") for axis in (0, 1)]
    lines = [f"{x.shape[0]} x {x.shape[1]} float32 on the {'GPU' if torch else 'CPU'}"]
    for done, (op, axis) in enumerate(cases):
        print(f"\r[{'#' * done:{len(cases)}}]", end="", file=sys.stderr, flush=True)
        theirs, ours = (
            _microseconds(functools.partial(getattr(library, op), x, axis), wait)
            for library in (peer, sb)
        )
        lines.append(
            f"{op:7} axis {axis}: {peer.__name__} {theirs:7.0f} us, samebits {ours:7.0f} us"
        )
    print(f"\r[{'#' * len(cases)}]", file=sys.stderr)
    print("\n".join(lines))
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m samebits", description=__doc__)
    parser.add_argument("--version", action="version", version=f"samebits {sb.__version__}")
    parser.set_defaults(run=lambda _: describe())
    commands = parser.add_subparsers()
    commands.add_parser("bench", help="time a few reductions").set_defaults(run=lambda _: bench())
    compiling = commands.add_parser("compile", help="fill the cache of GPU kernels")
    compiling.set_defaults(run=_compile.run)
    _compile.add_arguments(compiling)
    arguments = parser.parse_args()
    sys.exit(arguments.run(arguments))
