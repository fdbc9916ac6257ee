"""The dense benchmark's cases."""

import math
from dataclasses import dataclass

Shape = tuple[int, ...]

# The shapes of PyTorch's own reduction table.
TABLE: list[Shape] = [
    *((n, n) for n in (256, 512, 1024, 2048, 4096, 8192)),
    *((8192, n) for n in (16384, 32768, 65536, 131072, 262144)),
    *((n, 262144) for n in (4096, 2048, 1024)),
    (512, 131072),
    (1000, 1000),
    *((1024, n) for n in (129, 257, 587)),
    (2048, 977),
    *((rows, n) for n in (128, 130) for rows in (1024, 8192)),
]

# What models bring: short, odd and few rows, few columns, and image and middle axes.
AWKWARD: dict[Shape, list[Shape]] = {
    (1,): [
        (4194304, 16),
        (16777216, 3),
        (524288, 128),
        (65536, 1024),
        (16384, 4097),
        (671, 100003),
        (4, 16777216),
        (1, 151936),
        (32, 151936),
        (8, 4096),
        (256, 512, 512),
        (16384, 8, 512),
        (64, 4096, 255),
    ],
    (0,): [(4194304, 16), (16777216, 3), (524288, 130), (16, 4194304), (8191, 8191)],
    (0, 2, 3): [(256, 256, 32, 32), (1024, 256, 7, 7)],
    (2, 3): [(256, 256, 32, 32)],
}

ELEMENT_BYTES = {"float32": 4, "bfloat16": 2}


@dataclass(frozen=True)
class Case:
    suite: str
    shape: Shape
    axes: Shape | None
    dtype: str

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * ELEMENT_BYTES[self.dtype]

    @property
    def length(self) -> int:
        """The inputs of each output."""
        return math.prod(self.shape if self.axes is None else [self.shape[a] for a in self.axes])

    @property
    def name(self) -> str:
        return "{shape} {dtype} axes {axes}".format(**self.labels())

    def labels(self) -> dict[str, str]:
        return {
            "suite": self.suite,
            "shape": "x".join(map(str, self.shape)),
            "axes": "all" if self.axes is None else " ".join(map(str, self.axes)),
            "dtype": self.dtype,
        }


def cases() -> list[Case]:
    table = [("table", shape, axes) for shape in TABLE for axes in (None, (0,), (1,))]
    awkward = [("awkward", shape, axes) for axes, shapes in AWKWARD.items() for shape in shapes]
    return [
        Case(suite, shape, axes, dtype)
        for dtype in ELEMENT_BYTES
        for suite, shape, axes in table + awkward
    ]
