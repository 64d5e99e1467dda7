"""Independent points: the log-determinant is then sum_a log p_a, the log-barrier."""

from optmdp.arrays import Bools, Floats
from optmdp.compiled import kernel

_UNDERSTATED = 1 - 1e-13  # the cost margin, where only rounding has to be covered


@kernel
def log_barrier(costs: Floats, available: Bools, p: Floats) -> None:
    """Fill in p_a = 1 / (c_a + level), at the level where they sum to 1. The least cost is 0.

    1 / sum is concave in the level, so Newton's method on it climbs from 1 without overshooting.
    """
    level, total = 1.0, 1.0
    for _ in range(100):
        total, squares = 0.0, 0.0
        for a in range(len(costs)):
            p[a] = available[a] / (costs[a] * _UNDERSTATED + level)
            total += p[a]
            squares += p[a] * p[a]
        if total - 1 < 1e-14:
            break
        level += total * (total - 1) / squares
    for a in range(len(costs)):
        p[a] *= 1 / total


@kernel
def log_barriers(costs: Floats, available: Bools, p: Floats) -> None:
    for s in range(len(costs)):
        log_barrier(costs[s], available[s], p[s])
