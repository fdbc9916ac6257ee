"""The orders of summation, as the indices that the core takes."""

from typing import Literal

from ._core import ORDERS

Order = Literal["tree", "inner_tree", "exact"]
TREE, INNER_TREE, EXACT = range(len(ORDERS))


def order_code(order: object) -> int:
    if order not in ORDERS:
        raise ValueError(f"order must be 'tree', 'inner_tree' or 'exact', not {order!r}")
    return ORDERS.index(order)
