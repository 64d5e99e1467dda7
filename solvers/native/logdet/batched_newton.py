"""Mehrotra's primal-dual Newton method on eight logdet programs in step.

With the gradient g = c - leverages and the Hessian H = (Z' M^-1 Z)^2, entry by entry, each step
solves (H + diag(slack / p)) dp = target / p - g - level for the level that keeps sum p = 1. It
takes the same path whatever the support is, so that problems can share vector instructions.
"""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.models.logdet.kernels.simd import (
    LANES,
    SPARE,
    Lanes,
    allocate,
    as_lanes,
    if_less,
    larger,
    spread,
)
from optmdp.solvers.native.logdet.batched_cholesky import (
    cholesky,
    gram,
    load_points,
    substitute,
    whiten,
)

_ITERATIONS = 20
_SHARE = 0.9  # of the accuracy: the rest is left for rounding
_MISSING_COST = 1e3  # an unavailable action is the point 0 at this cost, so its weight vanishes
_DIGITS = 3e12  # costs past this many times the accuracy need the active-set method's care

# The rows of the state, each with an entry for every action, and the numbers that a problem has.
_COST, _GRADIENT, _SLACK, _INVERSE, _TARGET, _DP, _DS = range(7)
_RANK, _GAP, _CANCELLATION = range(3)


@kernel
def minimise_in_step(
    accuracy: float,
    basis: Floats,
    ranks: Ints,
    available: Bools,
    costs: Floats,
    p: Floats,
    solved: Bools,
) -> None:
    """Fill in `p` for each problem that converges without loss of digits, and mark it `solved`."""
    size, rank, actions = basis.shape
    points, numbers = allocate(rank + actions + 2 * SPARE, rank), allocate(1, 3)
    weights, rows = allocate(1, actions), allocate(7, actions)
    stack, x, state, number = as_lanes(points), as_lanes(weights), as_lanes(rows), as_lanes(numbers)
    scratch, leverages = as_lanes(allocate(rank + SPARE, actions)), as_lanes(allocate(1, actions))
    hessian = as_lanes(allocate(actions + 2 + SPARE, actions))
    for start in range(0, size, LANES):
        load_points(points, basis, start)
        for lane in range(LANES):
            s = min(start + lane, size - 1)
            numbers[0, _RANK, lane], numbers[0, _CANCELLATION, lane] = ranks[s], 1.0
            for a in range(actions):
                rows[_COST, a, lane] = costs[s, a] if available[s, a] else _MISSING_COST
        _start(x, state, number[0, _RANK])

        for iteration in range(_ITERATIONS + 1):
            cancellation = whiten(stack, scratch, x, number[0, _RANK], leverages)
            number[0, _CANCELLATION] = larger(number[0, _CANCELLATION], cancellation)
            mean, steepest = spread(0.0), spread(-np.inf)
            for a in range(actions):
                state[_GRADIENT, a] = slope = state[_COST, a] - leverages[0, a]
                mean, steepest = mean + x[0, a] * slope, larger(steepest, 0.0 - slope)
            number[0, _GAP] = mean + steepest
            running = False
            for lane in range(LANES):
                running |= numbers[0, _GAP, lane] > _SHARE * accuracy
            if not running or iteration == _ITERATIONS:
                break
            if iteration == 0:
                for a in range(actions):
                    state[_SLACK, a] = state[_GRADIENT, a] + steepest + 1.0
            gram(hessian, stack, rank + SPARE, actions, rank)
            _step(hessian, x, state, number[0, _GAP], accuracy)

        for lane in range(min(LANES, size - start)):
            s, total, dearest = start + lane, 0.0, 0.0
            for a in range(actions):
                total += weights[0, a, lane] * available[s, a]
                dearest = max(dearest, costs[s, a])
            exact = (dearest + rank) * numbers[0, _CANCELLATION, lane] < _DIGITS * accuracy
            if exact and numbers[0, _GAP, lane] <= _SHARE * accuracy:
                solved[s] = True
                for a in range(actions):
                    p[s, a] = weights[0, a, lane] * available[s, a] * (1 / total)


@kernel
def _start(p: Lanes, state: Lanes, rank: Lanes) -> None:
    """Weights in proportion to 1 / (c + r), which would be optimal for independent points."""
    total = spread(0.0)
    for a in range(p.shape[1]):
        p[0, a] = 1.0 / (state[_COST, a] + rank)
        total = total + p[0, a]
    for a in range(p.shape[1]):
        p[0, a] = p[0, a] / total


@kernel
def _step(hessian: Lanes, p: Lanes, state: Lanes, gap: Lanes, accuracy: float) -> None:
    """Move p and the slacks, except in the lanes that have converged."""
    actions, mean = p.shape[1], spread(0.0)
    for a in range(actions):
        for b in range(a + 1):
            hessian[a, b] = hessian[a, b] * hessian[a, b]
        state[_INVERSE, a], state[_TARGET, a] = 1.0 / p[0, a], spread(0.0)
        hessian[a, a] = hessian[a, a] + state[_SLACK, a] * state[_INVERSE, a]
        hessian[actions, a], hessian[actions + 1, a] = spread(1.0), 0.0 - state[_GRADIENT, a]
        mean = mean + p[0, a] * state[_SLACK, a] * (1 / actions)
    cholesky(hessian, actions, actions + 2)

    # The predictor aims at no barrier at all. How far it gets sets the corrector's target.
    primal, dual = _direction(hessian, state)
    length, reached = 1.0 / larger(larger(primal, dual), 1.0), spread(0.0)
    for a in range(actions):
        slack = state[_SLACK, a] + length * state[_DS, a]
        reached = reached + (p[0, a] + length * state[_DP, a]) * slack * (1 / actions)
    centre = larger(reached * reached * reached / (mean * mean), accuracy / (10 * actions))
    for a in range(actions):
        state[_TARGET, a] = (centre - state[_DP, a] * state[_DS, a]) * state[_INVERSE, a]
        hessian[actions + 1, a] = state[_TARGET, a] - state[_GRADIENT, a]
    substitute(hessian, actions, actions + 1)
    primal, dual = _direction(hessian, state)

    keep = larger(1.0 - mean, 0.99)  # the share of the way to the boundary that a step may go
    primal, dual = keep / larger(primal, keep), keep / larger(dual, keep)
    for a in range(actions):
        p[0, a] = if_less(_SHARE * accuracy, gap, p[0, a] + primal * state[_DP, a], p[0, a])
        slack = state[_SLACK, a] + dual * state[_DS, a]
        state[_SLACK, a] = if_less(_SHARE * accuracy, gap, slack, state[_SLACK, a])


@kernel
def _direction(factor: Lanes, state: Lanes) -> tuple[Lanes, Lanes]:
    """Fill in dp and ds from the rows L^-1 1 and L^-1 (target - g) under the factor.

    Returns the largest shares by which p and the slacks shrink.
    """
    actions, along, square = state.shape[1], spread(0.0), spread(0.0)
    for a in range(actions):
        along = along + factor[actions, a] * factor[actions + 1, a]
        square = square + factor[actions, a] * factor[actions, a]
    level, primal, dual = along / square, spread(0.0), spread(0.0)
    for a in range(actions):
        state[_DP, a] = factor[actions + 1, a] - level * factor[actions, a]
    for row in range(actions - 1, -1, -1):
        k = np.uintp(row)
        state[_DP, k] = dp = state[_DP, k] * factor[k, k]
        for b in range(row):
            state[_DP, b] = state[_DP, b] - dp * factor[k, b]
        slack, share = state[_SLACK, k], dp * state[_INVERSE, k]
        state[_DS, k] = ds = state[_TARGET, k] - slack - slack * share
        primal, dual = larger(primal, 0.0 - share), larger(dual, 0.0 - ds / slack)
    return primal, dual
