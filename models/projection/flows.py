"""Occupancy measures that meet the projection's constraints exactly."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel

TINY = 1e-60  # stands for a mass of 0 under a logarithm


@kernel
def normalise(z: Floats, lower: Floats, upper: Floats) -> Floats:
    """For each pair of a layer, (S, A), the c at which clip(c z, lower, upper) sums to 1.

    By Bitran and Hax's method: a trial c that gives too little is a lower bound, so the entries
    that it takes past `upper` are pinned there for good, and likewise for too much. The next trial
    shares what is left among the others.
    """
    states, actions, size = z.shape
    found = np.empty((states, actions))
    for s, a in np.ndindex(states, actions):
        low, c, high = 0.0, 1.0, np.inf
        for _ in range(size):
            left, free, total = 1.0, 0.0, 0.0
            for t in range(np.uint64(size)):
                x, least, most = z[s, a, t], lower[s, a, t], upper[s, a, t]
                pinned = most if low * x > most else least if high * x < least else 0.0
                left, free = left - pinned, free + (0.0 if pinned else x)
            if free == 0:
                break
            c = min(max(max(left, TINY) / free, low), high)
            for t in range(np.uint64(size)):
                total += min(max(c * z[s, a, t], lower[s, a, t]), upper[s, a, t])
            if abs(total - 1) <= 1e-15:
                break
            low, high = (low, c) if total > 1 else (c, high)
        found[s, a] = c
    return found


@kernel
def flow(preferences: Floats, transitions: Floats, start: Floats) -> Floats:
    """q (H, S, A, S) when actions are drawn in proportion to `preferences`, (H, S, A)."""
    horizon, size, actions, _ = transitions.shape
    q, reach = np.empty(transitions.shape), np.zeros((horizon + 1, size))
    for h in range(horizon):
        for s in range(size):
            total = 0.0
            for a in range(actions):
                total += preferences[h, s, a]
            for a in range(actions):
                visits = (reach[h, s] if h else start[s]) * (preferences[h, s, a] / total)
                for t in range(size):
                    q[h, s, a, t] = visits * transitions[h, s, a, t]
                    reach[h + 1, t] += q[h, s, a, t]
    return q
