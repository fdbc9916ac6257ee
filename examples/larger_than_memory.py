"""The column statistics of a memory-mapped .npy file, a chunk at a time.

It holds one chunk and a few states for each column, so the file may be larger than memory. Without
an argument it makes a small file, and checks the result against the whole call.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import samebits as sb

CHUNK_ROWS = 100_000


def column_statistics(path: Path) -> Any:
    table = np.load(path, mmap_mode="r")
    seen = sb.partial("std_mean", table[:0], axis=0)
    for offset in range(0, len(table), CHUNK_ROWS):
        chunk = table[offset : offset + CHUNK_ROWS]
        seen = sb.merge([seen, sb.partial("std_mean", chunk, axis=0, offset=offset)])
    print(f"{table.nbytes} bytes of data, {seen.nbytes} bytes of state")
    return seen.result()


def main() -> None:
    if len(sys.argv) > 1:
        print(*column_statistics(Path(sys.argv[1])), sep="\n")
        return
    table = np.random.default_rng(0).normal(1000, 1, (1_234_567, 8)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "table.npy"), table)
        chunked = column_statistics(Path(folder, "table.npy"))
    print("the same bits as the whole call:", np.array_equal(chunked, sb.std_mean(table, axis=0)))


if __name__ == "__main__":
    main()
