"""Relative entropy between occupancy measures whose transitions lie between limits."""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel

TINY = 1e-60  # stands for a mass of 0 under a logarithm


def nearest_transitions(weights: Floats, lower: Floats, upper: Floats) -> Floats:
    """For each pair, the distribution within the limits that is nearest to its positive weights."""
    horizon, states = weights.shape[:2]
    p, free = np.empty((2, *weights.shape))
    for h in range(horizon):
        tilt(weights[h], lower[h], upper[h], np.zeros(states), p[h], free[h])
    return np.asarray(p)


@kernel
def tilt(
    weights: Floats, lower: Floats, upper: Floats, ahead: Floats, p: Floats, free: Floats
) -> Floats:
    """One layer's part of the dual: for each pair, the most of <p, ahead> - KL(p, weights).

    Writes the best p within the limits, clip(c weights exp(ahead)) for the c that normalises it,
    and `free`, which is p where no limit binds and 0 elsewhere. Each pass of the search for c pins
    the entries on the side that is more violated (Bitran and Hax), which are then final.
    """
    size, actions, _ = weights.shape
    top = -np.inf
    for t in range(size):
        top = max(top, ahead[t])
    lift, values = np.empty(size), np.full((size, actions), -np.inf)
    for t in range(size):
        lift[t] = np.exp(ahead[t] - top)
    for s in range(size):
        for a in range(actions):
            for t in range(size):
                p[s, a, t], free[s, a, t] = 0.0, weights[s, a, t] * lift[t]
            if weights[s, a, 0] == 0:
                continue
            left, value, scale, shift, unpinned = 1.0, 0.0, 1.0, top, size
            while unpinned:
                total, over, under = 0.0, 0.0, 0.0
                for t in range(size):
                    total += free[s, a, t]
                if total < 1e-150:
                    shift, total = _relift(weights[s, a], ahead, p[s, a], free[s, a])
                scale = max(left, TINY) / total
                for t in range(size):
                    if p[s, a, t] == 0:
                        over += max(scale * free[s, a, t] - upper[s, a, t], 0.0)
                        under += max(lower[s, a, t] - scale * free[s, a, t], 0.0)
                if not over + under > 1e-15:
                    value += left * (shift - np.log(scale))
                    break
                for t in range(size):
                    x = scale * free[s, a, t]
                    limit = min(x, upper[s, a, t]) if over > under else max(x, lower[s, a, t])
                    if limit != x and p[s, a, t] == 0:
                        value += limit * (ahead[t] - np.log(limit / weights[s, a, t]))
                        p[s, a, t], free[s, a, t] = limit, 0.0
                        left, unpinned = left - limit, unpinned - 1
            for t in range(size):
                free[s, a, t] *= scale
                p[s, a, t] += free[s, a, t]
            values[s, a] = value
    return values


@kernel
def _relift(weights: Floats, ahead: Floats, pinned: Floats, free: Floats) -> tuple[float, float]:
    """Where a pair's unpinned entries underflow, divide them by their own largest, exp(shift)."""
    shift, total = -np.inf, 0.0
    for t in range(len(free)):
        if pinned[t] == 0:
            shift = max(shift, ahead[t] + np.log(weights[t]))
    for t in range(len(free)):
        if pinned[t] == 0:
            free[t] = np.exp(ahead[t] + np.log(weights[t]) - shift)
            total += free[t]
    return shift, total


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


@kernel
def audit(
    q: Floats, weights: Floats, lower: Floats, upper: Floats, start: Floats
) -> tuple[float, float, float]:
    """sum q log(q / weights) - q, a lower bound on its least value, and the worst violation.

    With multipliers v for the flows, the Lagrangian is least when a pair has the mass
    exp(tilt(v_{h+1}) - v_h(s)), and is then -<start, v_1> less all that mass. Any v gives a bound;
    this takes the one under which each state has the mass that q gives it.
    """
    horizon, size, actions, _ = q.shape
    objective, bound, violation = 0.0, 0.0, 0.0
    v, outflow, p, free = np.zeros(size), np.zeros(size), q[0].copy(), q[0].copy()
    for h in range(horizon - 1, -1, -1):
        values = tilt(weights[h], lower[h], upper[h], v, p, free)
        excess, outflow = outflow, np.zeros(size)
        for s in range(size):
            top, total = -np.inf, 0.0
            for a in range(actions):
                top, visits = max(top, values[s, a]), 0.0
                for t in range(size):
                    visits += q[h, s, a, t]
                outflow[s] += visits
                for t in range(size):
                    x = q[h, s, a, t]
                    excess[t] -= x
                    objective += x * (np.log(x / weights[h, s, a, t]) - 1) if x > 0 else 0.0
                    outside = max(lower[h, s, a, t] * visits - x, x - upper[h, s, a, t] * visits)
                    violation = max(violation, outside)
            for a in range(actions):
                total += np.exp(values[s, a] - top)
            v[s] = top + np.log(total / max(outflow[s], TINY))
            bound -= max(outflow[s], TINY)
        for t in range(size if h < horizon - 1 else 0):
            violation = max(violation, abs(excess[t]))
    for s in range(size):
        violation = max(violation, abs(outflow[s] - start[s]))
        bound -= start[s] * v[s]
    return objective, bound, violation
