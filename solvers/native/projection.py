"""The occupancy projection, by Newton's method on the multipliers v of its flow constraints.

Given v, each pair's mass and transitions have a closed form (`_tilt`), so only H S numbers are
sought. The equations are log inflow = log outflow. In logarithms they are close to linear, and a
state of mass 1e-20 is solved as well as any other. Their Jacobian is block tridiagonal.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgbsv

from optmdp.arrays import Floats
from optmdp.compiled import kernel
from optmdp.models.projection.flows import TINY, flow, normalise
from optmdp.models.projection.model import OccupancyProjection
from optmdp.solvers.backend import Attempt, Request

_STEPS = 200


class _Point(NamedTuple):
    v: Floats  # (H + 1, S), 0 after the last layer
    policy: Floats  # (H, S, A)
    log_outflow: Floats  # (H, S)
    p: Floats  # (H, S, A, S)
    free: Floats  # the part of p that no limit binds
    inflow: Floats  # (H + 1, S)
    residual: Floats  # log inflow - log outflow, (H, S)


def attempt(model: OccupancyProjection, request: Request[Floats]) -> Attempt[Floats]:
    # Mirror descent carries errors forward, and the last digits cost a step or two.
    tolerance = min(1e-4, 0.1 * request.accuracy**0.5)
    horizon, size = model.weights.shape[:2]

    def at(v: Floats) -> _Point:
        return _Point(v, *_evaluate(model.weights, model.lower, model.upper, model.start, v))

    point, status = at(np.zeros((horizon + 1, size))), "out of steps"
    for _ in range(_STEPS):
        if np.abs(point.residual).max() <= tolerance:
            status = "converged"
            break
        band = _jacobian(point.policy, point.log_outflow, point.p, point.free, point.inflow)
        step = np.zeros_like(point.v)
        solved = dgbsv(2 * size - 1, 2 * size - 1, band.T, point.residual.ravel(), overwrite_ab=1)
        step[:-1] = solved[2].reshape(horizon, size)
        merit = np.vdot(point.residual, point.residual)
        for length in 0.5 ** np.arange(8):
            trial = at(point.v - length * step)
            if np.vdot(trial.residual, trial.residual) < merit * (1 - length / 100):
                break
        else:  # at a kink: let each state balance its own flows
            step[:-1] = point.residual / 2
            trial = at(point.v - step)
        point = trial
    return Attempt(flow(point.policy, point.p, model.start), status)


@kernel
def _evaluate(
    weights: Floats, lower: Floats, upper: Floats, start: Floats, v: Floats
) -> tuple[Floats, Floats, Floats, Floats, Floats, Floats]:
    horizon, size, actions, _ = weights.shape
    p, free = np.empty(weights.shape), np.empty(weights.shape)
    policy, inflow = np.empty((horizon, size, actions)), np.zeros((horizon + 1, size))
    log_outflow, residual = np.empty((horizon, size)), np.empty((horizon, size))
    for h in range(horizon):
        values = _tilt(weights[h], lower[h], upper[h], v[h + 1], p[h], free[h])
        for s in range(size):
            top, total = -np.inf, 0.0
            for a in range(actions):
                top = max(top, values[s, a])
            for a in range(actions):
                policy[h, s, a] = np.exp(values[s, a] - top)
                total += policy[h, s, a]
            log_outflow[h, s] = top + np.log(total) - v[h, s]
            inflow[h, s] = inflow[h, s] if h else max(start[s], TINY)
            residual[h, s] = np.log(inflow[h, s]) - log_outflow[h, s]
            outflow = np.exp(log_outflow[h, s])
            for a in range(actions):
                policy[h, s, a] /= total
                for t in range(size):
                    inflow[h + 1, t] += outflow * policy[h, s, a] * p[h, s, a, t]
    return policy, log_outflow, p, free, inflow, residual


@kernel
def _tilt(
    weights: Floats, lower: Floats, upper: Floats, ahead: Floats, p: Floats, free: Floats
) -> Floats:
    """For each pair of a layer, the most of <p, ahead> - KL(p, weights) over p within the limits.

    Writes that p, clip(c weights exp(ahead)), and `free`, its entries at which no limit binds.
    """
    (size, actions, _), top = weights.shape, ahead.max()
    lift, z, values = np.exp(ahead - top), np.empty(weights.shape), np.empty((size, actions))
    for s, a in np.ndindex(size, actions):
        for t in range(size):
            z[s, a, t] = max(weights[s, a, t] * lift[t], 1e-300)
    c = normalise(z, lower, upper)
    for s, a in np.ndindex(size, actions):
        value, log_c = top, np.log(c[s, a])
        for t in range(size):
            x = c[s, a] * z[s, a, t]
            p[s, a, t] = kept = min(max(x, lower[s, a, t]), upper[s, a, t])
            free[s, a, t] = x if kept == x else 0.0
            value += -x * log_c if kept == x else kept * np.log(z[s, a, t] / kept)
        values[s, a] = value if weights[s, a, 0] > 0 else -np.inf
    return values


@kernel
def _jacobian(
    policy: Floats, log_outflow: Floats, p: Floats, free: Floats, inflow: Floats
) -> Floats:
    """d residual_i / d v_j, at [j, diagonal + i - j]: the transpose of LAPACK's band storage."""
    horizon, size, actions, _ = p.shape
    diagonal = 2 * (2 * size - 1)
    band = np.zeros((horizon * size, 3 * (2 * size - 1) + 1))
    for i in range(horizon * size):
        band[i, diagonal] = 1.0
    for h in range(horizon - 1):
        ahead, share = (h + 1) * size, 1 / inflow[h + 1]
        for s in range(size):
            here, outflow = h * size + s, np.exp(log_outflow[h, s])
            for a in range(actions):
                mass, slack = outflow * policy[h, s, a], 1e-300
                for t in range(size):
                    slack += free[h, s, a, t]
                for t in range(size):
                    sent, loose = mass * p[h, s, a, t], mass * free[h, s, a, t]
                    band[ahead + t, diagonal + here - ahead - t] -= policy[h, s, a] * p[h, s, a, t]
                    band[here, diagonal + ahead + t - here] -= sent * share[t]
                    band[ahead + t, diagonal] += loose * share[t]
                    column, loose = band[ahead + t, diagonal - t :], loose / slack
                    for u in range(size):
                        column[u] += (sent * p[h, s, a, u] - loose * free[h, s, a, u]) * share[u]
    return band
