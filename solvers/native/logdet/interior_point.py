"""Mehrotra's primal-dual Newton method on one variant, or one program under linear constraints.

The variables x are the weights p and a slack for each inequality, so that the simplex and the rows
are equations J x = (1, 0), with multipliers y. Each bound on x has a distance u > 0 and a price
z > 0. Newton's method drives all the products u z to 0 together.
"""

import math
from typing import NamedTuple

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.solvers.native.logdet.newton_system import System, factorise, solve
from optmdp.solvers.native.logdet.problem import (
    Derivatives,
    Problem,
    add_log_det_hessian,
    evaluate,
    new_derivatives,
)
from optmdp.solvers.native.logdet.start import standard_form, start_prices

_ITERATIONS = 100


class _Iterate(NamedTuple):
    matrix: Floats  # J
    places: Ints  # the variable of each bound: first all lower bounds, and then the caps
    u: Floats
    z: Floats
    y: Floats
    slopes: Floats  # the gradient, plus J'y
    residual: Floats  # J x - (1, 0)


class _Step(NamedTuple):
    target: Floats  # for z, at the present u
    side: Floats  # of the Newton system
    du: Floats  # whose first entries are dx
    dz: Floats
    dy: Floats
    trial: Floats  # u, some way along the step


@kernel
def interior_point(problem: Problem, accuracy: float, p: Floats, y: Floats) -> float:
    """Fill in the best weights (W,) and the last y (1 + m,). Returns the error over `accuracy`."""
    matrix, places, u = standard_form(problem)
    (count, variables), bounds = matrix.shape, np.empty((5, len(u)))
    found, sides = new_derivatives(problem, variables), np.empty((2, variables))
    now = _Iterate(matrix, places, u, bounds[0], np.zeros(count), sides[0], np.empty(count))
    step = _Step(
        bounds[1], sides[1], bounds[2], bounds[3], np.empty(len(found.system.rows)), bounds[4]
    )
    return _iterate(problem, accuracy, now, step, found, p, y)


@inner_kernel
def _iterate(
    problem: Problem,
    accuracy: float,
    now: _Iterate,
    step: _Step,
    found: Derivatives,
    p: Floats,
    y: Floats,
) -> float:
    evaluate(problem, now.u, found)
    now.y[0] = start_prices(found.gradient, len(p), now.u, now.z)
    least, first = math.inf, _inner(now.u, now.z)
    feasible = max(1e-3 * accuracy * min(accuracy, 1), 1e-13)  # the most that normalising moves p
    for iteration in range(_ITERATIONS):
        gap, violation = _errors(now, found)
        error = max(gap / accuracy, violation / feasible)
        if error < least or not iteration:
            least = error
            _copy(found.p, p)
        if gap < math.inf:  # where nothing is feasible, y's last direction says why
            _copy(now.y, y)
        diverged, spent = gap > 1e12 * (1 + first), _inner(now.u, now.z) < 1e-9 * accuracy
        if not error > 1 or diverged or spent:
            break
        add_log_det_hessian(problem, found)
        primal, dual = _predict_and_correct(now, step, found.system, accuracy)
        _advance(problem, now, step, found, primal, dual, accuracy)
    return least


@inner_kernel
def _errors(now: _Iterate, found: Derivatives) -> tuple[float, float]:
    """Fill in the slopes and the residual. Returns the gap, and the worst relative residual."""
    matrix, places, u, _, y, slopes, residual = now
    gap, violation, size = 0.0, 0.0, len(found.p)
    _copy(found.gradient, slopes)
    for i in range(len(matrix)):
        total, terms, least = -1.0 * (i == 0), 0.0, math.inf
        for j in range(len(slopes)):
            slopes[j] += y[i] * matrix[i, j]
            term = matrix[i, j] * (found.p[j] if j < size else u[j])
            total, terms = total + term, terms + abs(term)
            least = min(least, abs(matrix[i, j]) or math.inf)
        residual[i], gap = total, gap + abs(y[i] * total)
        violation = max(violation, abs(total) / (terms + least))
    steepest, cap = 0.0, len(slopes)  # any uncapped weight could take all the mass
    for j in range(len(slopes)):
        capped = cap < len(u) and places[cap] == j
        if capped or not slopes[j] < 0:
            gap += abs(slopes[j]) * u[cap if slopes[j] < 0 else j]
        else:
            steepest = max(steepest, -slopes[j] * max(u[j], 1.0))
        cap += capped
    return gap + steepest, violation


@inner_kernel
def _predict_and_correct(
    now: _Iterate, step: _Step, system: System, accuracy: float
) -> tuple[float, float]:
    """Fill in the step. Returns the lengths that u and z may go along it."""
    u, z, du, dz = now.u, now.z, step.du, step.dz
    for i in range(len(now.matrix)):
        _copy(now.matrix[i], system.rows[i])
    for k in range(len(u)):
        system.diagonal[now.places[k]] += z[k] / u[k]
        step.target[k] = 0.0
    factorise(system, len(now.matrix))

    # The predictor aims at u z = 0. How far it gets sets the corrector's target.
    primal, dual = _direction(now, step, system)
    length, reached = min(primal, dual, 1.0), 0.0
    for k in range(len(u)):
        reached += (u[k] + length * du[k]) * (z[k] + length * dz[k])
    centre = max(reached**3 / _inner(u, z) ** 2, 0.1 * accuracy) / len(u)
    # The second-order term grows like 1 / length, so after a short predictor it would swamp all.
    second_order = length if length > 0.1 else 0.0
    for k in range(len(u)):
        step.target[k] = (centre - second_order * du[k] * dz[k]) / u[k]
    primal, dual = _direction(now, step, system)
    # The share of the way to the boundary that a step may go.
    keep = 1 - max(min(_inner(u, z) / len(u), 0.01), 1e-4)
    return min(keep * primal, 1.0), min(keep * dual, 1.0)


@inner_kernel
def _direction(now: _Iterate, step: _Step, system: System) -> tuple[float, float]:
    """Newton's step to the target. Returns how many such steps u and z can take before a 0."""
    target, side, du, dz, dy, _ = step
    variables, primal, dual = len(side), 1e-9, 1e-9
    for j in range(variables):
        side[j] = target[j] - now.slopes[j]
    for k in range(variables, len(du)):
        side[now.places[k]] -= target[k]
    _copy(side, du[:variables])
    solve(system, du[:variables], dy, now.residual)
    for k in range(len(du)):
        du[k] = du[k] if k < variables else -du[now.places[k]]
        share = du[k] / now.u[k]
        dz[k] = target[k] - now.z[k] * (1 + share)
        primal, dual = max(primal, -share), max(dual, -dz[k] / now.z[k])
    return 1 / primal, 1 / dual


@inner_kernel
def _advance(
    problem: Problem,
    now: _Iterate,
    step: _Step,
    found: Derivatives,
    primal: float,
    dual: float,
    accuracy: float,
) -> None:
    """Take the step, halved until it neither leaves the objective's domain nor overshoots.

    Newton's model has the slope along dx rise by dx' K dx over the whole step. The true slope may
    rise by that much, and by `primal` times as much again. The barrier's slope counts too where a
    distance grows: its push fades long before the step ends, and would hide an overshoot.
    """
    modelled = _inner(step.side, step.du) + _inner(now.residual, step.dy)
    before = step.side
    _copy(found.gradient, before)
    for _ in range(60):
        for k in range(len(now.u)):
            step.trial[k] = now.u[k] + primal * step.du[k]
        evaluate(problem, step.trial, found)
        rise = 0.0
        for j in range(len(before)):
            rise += step.du[j] * (found.gradient[j] - before[j])
        for k in range(len(now.u)):
            rise += step.target[k] * max(step.du[k], 0.0) * (1 - now.u[k] / step.trial[k])
        if abs(rise) <= (1 + primal) * modelled + 0.1 * accuracy:
            break
        primal /= 2
        dual = min(dual, primal)
    for k in range(len(now.u)):
        now.u[k], now.z[k] = step.trial[k], now.z[k] + dual * step.dz[k]
    for i in range(len(now.y)):
        now.y[i] += dual * step.dy[i]


@inner_kernel
def _inner(first: Floats, second: Floats) -> float:
    """Over the length of the first."""
    total = 0.0
    for k in range(len(first)):
        total += first[k] * second[k]
    return total


@inner_kernel
def _copy(source: Floats, target: Floats) -> None:
    for k in range(len(target)):
        target[k] = source[k]
