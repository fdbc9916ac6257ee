"""Shows that a simulation's trajectory does not change when its particles are renumbered."""

import numpy as np
import numpy.typing as npt

import samebits as sb

Array = npt.NDArray[np.float32]

COUNT, STEPS, TIME_STEP, SOFTENING = 100, 600, 0.02, 1e-3


def accelerations(positions: Array, order: sb.Order) -> Array:
    """Of gravity between equal masses. Only the sum over the particles depends on their numbers."""
    gaps = positions[None] - positions[:, None]
    squares = sb.vecdot(gaps, gaps, keepdims=True) + SOFTENING
    pulls: Array = gaps / (squares * np.sqrt(squares))
    return sb.mean(pulls, axis=1, order=order)


def simulated(positions: Array, order: sb.Order) -> Array:
    velocities = np.zeros_like(positions)
    for _ in range(STEPS):
        velocities = velocities + TIME_STEP * accelerations(positions, order)
        positions = positions + TIME_STEP * velocities
    return positions


def main() -> None:
    rng = np.random.default_rng(0)
    start, numbers = rng.standard_normal((COUNT, 3), np.float32), rng.permutation(COUNT)
    orders: list[sb.Order] = ["tree", "exact"]
    for order in orders:
        gap = np.abs(simulated(start, order)[numbers] - simulated(start[numbers], order)).max()
        print(f"{order}: renumbering moves a particle by up to {gap:g}")


if __name__ == "__main__":
    main()
