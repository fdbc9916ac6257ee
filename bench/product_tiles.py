"""Times every tile of a matrix product's route, to show how well the planner chooses."""

import argparse
import contextlib
from pathlib import Path

from product_cases import Product, at_random
from tables import Row, ratio_table, write_csv
from timing import microseconds

import samebits as sb
from samebits.testing import forced_product, product_tiles, routes


def timed(case: Product) -> list[Row]:
    operands = case.operands(most=32)
    route = routes("matmul", *operands[0])[0]
    chosen = microseconds(lambda pair: sb.matmul(*pair), operands)
    rows = []
    for tile in product_tiles(route, case.dtype):
        # Some tiles are too thin for an operand's layout.
        with forced_product(route, tile), contextlib.suppress(ValueError):
            sb.explain("matmul", *operands[0])
            time = microseconds(lambda pair: sb.matmul(*pair), operands)
            rows.append({"case": case.name, "chosen_us": chosen, "us": time, **tile._asdict()})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="where to write the results")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--multiple", type=int, default=8, help="of the random extents")
    parser.add_argument("--count", type=int, default=60, help="of the random shapes")
    arguments = parser.parse_args()
    cases = at_random(arguments.dtype, 1, arguments.count, arguments.multiple)
    results = [timed(case) for case in cases]
    write_csv(arguments.csv, [row for rows in results for row in rows])
    fastest = [min(rows, key=lambda row: row["us"]) for rows in results]
    shares = {row["case"]: row["us"] / row["chosen_us"] for row in fastest}
    print(ratio_table({"fastest tile / chosen": shares}))


if __name__ == "__main__":
    main()
