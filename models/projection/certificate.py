"""Primal feasibility and a Lagrangian bound for the projection, from its data and q alone.

Take any multipliers v_h(s) for the flows, and any c > 0 for each pair, whose logarithm prices the
constraint that the pair's transitions p sum to 1. With z = weights exp(v_{h+1}), the Lagrangian is
least at the transitions p = clip(c z, lower, upper) and the mass exp(gain - v_h(s)), where

    gain = sum p (1 + log(c z / p)) - 1 - log c

Its value there, -<start, v_1> less all pairs' mass, is at most the minimum. Poor multipliers can
only lower it, so nothing that chooses them is trusted.
"""

import numpy as np

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.models.projection.flows import TINY, normalise


@kernel
def dual_bound(
    outflow: Floats, weights: Floats, lower: Floats, upper: Floats, start: Floats
) -> float:
    """The bound on sum q log(q / weights) - q, at the v that gives each state this `outflow`."""
    horizon, states, actions, _ = weights.shape
    v, z, gains, mass = np.zeros(states), np.empty(weights.shape[1:]), np.empty(actions), 0.0
    for h in range(horizon - 1, -1, -1):
        top = v.max()  # z is kept divided by exp(top)
        lift = np.exp(v - top)
        for s, a in np.ndindex(states, actions):
            for t in range(states):  # a floor on the weights can only lower the bound
                z[s, a, t] = max(weights[h, s, a, t] * lift[t], 1e-300)
        c = normalise(z, lower[h], upper[h])
        for s in range(states):
            for a in range(actions):
                log_c = np.log(c[s, a])
                gain = top - 1 - log_c
                for t in range(states):
                    x = c[s, a] * z[s, a, t]
                    p = min(max(x, lower[h, s, a, t]), upper[h, s, a, t])
                    gain += p if p == x else p * (1 + log_c + np.log(z[s, a, t] / p))
                gains[a] = gain if weights[h, s, a, 0] > 0 else -np.inf
            best, total = gains.max(), 0.0
            for a in range(actions):
                total += np.exp(gains[a] - best)
            v[s] = best + np.log(total / max(outflow[h, s], TINY))
            mass += max(outflow[h, s], TINY)
    return float(-(start * v).sum() - mass)


@kernel
def audit(
    q: Floats, weights: Floats, lower: Floats, upper: Floats, start: Floats
) -> tuple[float, float, Floats]:
    """sum q log(q / weights) - q, the worst violation of a constraint, and each state's outflow."""
    horizon, states, actions, _ = q.shape
    objective, violation = 0.0, 0.0
    outflow, inflow = np.zeros((horizon, states)), np.zeros((horizon + 1, states))
    inflow[0] = start
    for h, s in np.ndindex(horizon, states):
        for a in range(actions):
            visits = q[h, s, a].sum()
            outflow[h, s] += visits
            for t in range(states):
                x = q[h, s, a, t]
                inflow[h + 1, t] += x
                objective += x * (np.log(x / weights[h, s, a, t]) - 1) if x > 0 else 0.0
                outside = max(lower[h, s, a, t] * visits - x, x - upper[h, s, a, t] * visits)
                violation = max(violation, outside)
        violation = max(violation, float(abs(outflow[h, s] - inflow[h, s])))
    return objective, violation, outflow
