"""Times the workload `n_body` beside the same loop in Numba, with fastmath and on as many threads.

    uv run --with numba benchmarks/beside_numba.py

The ratio is Numba's time over Braze's. Results that disagree make the exit status 1.
"""

import sys

import numba  # type: ignore[import-not-found]
import numpy as np
from beside_scipy import Job, agrees_when_timed, print_heading
from compare import THREADS
from workloads import n_body

BUDGET = 0.1
# A Python float would make the loop's arithmetic f64.
ZERO, SOFTENING, EXPONENT = np.float32(0), np.float32(0.01), np.float32(-1.5)


@numba.njit(fastmath=True, error_model="numpy", parallel=THREADS > 1)  # type: ignore[untyped-decorator]
def forces(position: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Without a contiguous row for each coordinate, Numba makes no vector code and takes four times as long."""
    xs, ys, zs = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    result = np.empty_like(position)
    for i in numba.prange(len(mass)):
        x = y = z = ZERO
        for j in range(len(mass)):
            dx, dy, dz = xs[j] - xs[i], ys[j] - ys[i], zs[j] - zs[i]
            weight = mass[j] * (dx * dx + dy * dy + dz * dz + SOFTENING) ** EXPONENT
            x += dx * weight
            y += dy * weight
            z += dz * weight
        result[i, 0], result[i, 1], result[i, 2] = x, y, z
    return result


if __name__ == "__main__":
    numba.set_num_threads(THREADS)
    ours, args = n_body()
    print_heading()
    sys.exit(not agrees_when_timed(Job("n_body", ours, forces, args), BUDGET))
