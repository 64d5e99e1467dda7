"""Mehrotra's primal-dual Newton method on eight logdet programs in step.

Each bound on a weight has a distance u and a slack. With the gradient g = c - leverages and the
Hessian H = (Z' M^-1 Z)^2, entry by entry, a step solves (H + diag(slack / u)) dp = target / u - g
- level, for the level that keeps sum p = 1. It takes the same path whatever the support is, so that
problems can share vector instructions. It has no safeguard, and leaves what it fails on unsolved.
"""

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import inner_kernel, kernel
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
from optmdp.models.logdet.tape import Tape
from optmdp.solvers.native.logdet.batched_cholesky import (
    cholesky,
    gram,
    load_points,
    substitute,
    whiten,
)
from optmdp.solvers.native.logdet.derivatives import SCRATCH, differentiate

_ITERATIONS = 20
_SHARE = 0.9  # of the accuracy: the rest is left for rounding
_MISSING_COST = 1e3  # an unavailable action is the point 0 at this cost, so its weight vanishes
_DIGITS = 3e12  # costs past this many times the accuracy need the active-set method's care

# The rows of three matrices: with an entry for each action, for each bound, and for the problem.
_P, _COST, _LOWER, _UPPER, _GRADIENT, _CURVATURE = range(6)
_U, _SLACK, _INVERSE, _TARGET, _DU, _DS = range(6)
_RANK, _GAP, _CANCELLATION = range(3)


@kernel
def minimise_in_step(
    accuracy: float,
    tape: Tape | None,
    capped: bool,
    lower: Floats | None,
    upper: Floats | None,
    basis: Floats,
    ranks: Ints,
    available: Bools,
    costs: Floats,
    p: Floats,
    solved: Bools,
) -> None:
    """Fill in `p` for each problem that converges without loss of digits, and mark it `solved`.

    Each node of a `tape` must depend on one action. `upper` counts only if the batch is `capped`.
    """
    size, rank, actions = basis.shape
    weight = 1.0 if tape is None else tape.log_det_weight or 1.0  # by which all else is divided
    points, numbers = allocate(rank + actions + 2 * SPARE, rank), allocate(1, 3)
    rows, bounds = allocate(6, actions), as_lanes(allocate(6, actions * (1 + capped)))
    stack, state, number = as_lanes(points), as_lanes(rows), as_lanes(numbers)
    scratch, leverages = as_lanes(allocate(rank + SPARE, actions)), as_lanes(allocate(1, actions))
    hessian, goal = as_lanes(allocate(actions + 2 + SPARE, actions)), _SHARE * accuracy / weight
    for start in range(0, size, LANES):
        load_points(points, basis, start)
        for lane in range(LANES):
            s = min(start + lane, size - 1)
            numbers[0, _RANK, lane], numbers[0, _CANCELLATION, lane] = ranks[s], 1.0
            for a in range(actions):
                rows[_COST, a, lane] = costs[s, a] / weight if available[s, a] else _MISSING_COST
                if lower is not None and upper is not None:
                    rows[_LOWER, a, lane] = lower[s, a]
                    rows[_UPPER, a, lane] = upper[s, a] if available[s, a] else 1.0
        _start(state, bounds, number[0, _RANK])

        for iteration in range(_ITERATIONS + 1):
            cancellation = whiten(stack, scratch, state, number[0, _RANK], leverages)
            number[0, _CANCELLATION] = larger(number[0, _CANCELLATION], cancellation)
            for a in range(actions):
                state[_GRADIENT, a] = state[_COST, a] - leverages[0, a]
            if tape is not None:
                _add_tape(tape, available[start:], rows)
            number[0, _GAP] = _gap(state, bounds, iteration == 0)
            running = False
            for lane in range(LANES):
                running |= numbers[0, _GAP, lane] > goal
            if not running or iteration == _ITERATIONS:
                break
            gram(hessian, stack, rank + SPARE, actions, rank)
            _step(hessian, state, bounds, number[0, _GAP], goal)

        for lane in range(min(LANES, size - start)):
            s, total, dearest = start + lane, 0.0, 0.0
            least, most = np.inf, 0.0  # of the tape's slopes' changes as p is scaled
            for a in range(actions):
                total += rows[_P, a, lane] * available[s, a]
                dearest = max(dearest, costs[s, a] / weight)
                change = weight * rows[_CURVATURE, a, lane] * rows[_P, a, lane]
                least, most = min(least, change), max(most, change)
            drift = abs(total - 1) * (200 + 10 * (most - least))  # what normalising adds to the gap
            exact = (dearest + rank) * numbers[0, _CANCELLATION, lane] < _DIGITS * goal
            if exact and numbers[0, _GAP, lane] <= goal and drift <= accuracy:
                solved[s] = True
                for a in range(actions):
                    p[s, a] = rows[_P, a, lane] * available[s, a] * (1 / total)


@kernel
def _add_tape(tape: Tape, available: Bools, rows: Floats) -> None:
    """Add the gradient of a variant's own terms, and fill in their curvature, lane by lane."""
    actions, inverse = rows.shape[1], 1 / (tape.log_det_weight or 1.0)
    every, scratch = np.arange(actions), np.zeros((SCRATCH + 3, len(tape.output)))
    p, gradient, curvature = scratch[-3], scratch[-2], scratch[-1]
    for lane in range(LANES):
        for a in range(actions):
            p[a] = rows[_P, a, lane]
        differentiate(tape, every, p, scratch, gradient, curvature, scratch[:0])
        for a in range(actions):
            if available[min(lane, len(available) - 1), a]:
                rows[_GRADIENT, a, lane] += gradient[a] * inverse
                rows[_CURVATURE, a, lane] = curvature[a] * inverse
            else:
                rows[_CURVATURE, a, lane] = 0.0


@inner_kernel
def _start(state: Lanes, bounds: Lanes, rank: Lanes) -> None:
    """Share out the mass by 1 / (c + r), as independent points would, or else by the caps' room."""
    actions, mass, total = state.shape[1], spread(1.0), spread(0.0)
    capped = bounds.shape[1] > actions
    for a in range(actions):
        room = state[_UPPER, a] - state[_LOWER, a]
        bounds[_U, a] = room if capped else 1.0 / (state[_COST, a] + larger(rank, 1.0))
        mass, total = mass - state[_LOWER, a], total + bounds[_U, a]
    for a in range(actions):
        bounds[_U, a] = bounds[_U, a] * mass / total
        state[_P, a] = state[_LOWER, a] + bounds[_U, a]
        if capped:
            bounds[_U, actions + a] = state[_UPPER, a] - state[_P, a]


@inner_kernel
def _gap(state: Lanes, bounds: Lanes, first: bool) -> Lanes:
    """The Frank-Wolfe gap, or NaN outside the bounds. The `first` call starts the slacks too."""
    actions, steepest, gap = state.shape[1], spread(-np.inf), spread(0.0)
    for a in range(actions):
        steepest = larger(steepest, 0.0 - state[_GRADIENT, a])
    level = 0.0 - steepest
    if first:
        for k in range(bounds.shape[1]):
            bounds[_SLACK, k] = state[_GRADIENT, k] - level + 1.0 if k < actions else spread(1.0)
    elif bounds.shape[1] > actions:  # under caps, the level is what the slacks imply
        level = spread(0.0)
        for a in range(actions):
            priced = state[_GRADIENT, a] - bounds[_SLACK, a] + bounds[_SLACK, actions + a]
            level = level + state[_P, a] * priced
    for k in range(bounds.shape[1]):
        slope = (
            state[_GRADIENT, k] - level if k < actions else level - state[_GRADIENT, k - actions]
        )
        gap = gap + larger(slope, 0.0) * if_less(0.0, bounds[_U, k], bounds[_U, k], np.nan)
    return gap


@inner_kernel
def _step(hessian: Lanes, state: Lanes, bounds: Lanes, gap: Lanes, goal: float) -> None:
    """Move p and the slacks, except in the lanes that have converged."""
    actions, count, mean = state.shape[1], bounds.shape[1], spread(0.0)
    for a in range(actions):
        for b in range(a + 1):
            hessian[a, b] = hessian[a, b] * hessian[a, b]
        hessian[a, a] = hessian[a, a] + state[_CURVATURE, a]
        hessian[actions, a], hessian[actions + 1, a] = spread(1.0), 0.0 - state[_GRADIENT, a]
    for k in range(count):
        a = k if k < actions else k - actions
        bounds[_INVERSE, k], bounds[_TARGET, k] = 1.0 / bounds[_U, k], spread(0.0)
        hessian[a, a] = hessian[a, a] + bounds[_SLACK, k] * bounds[_INVERSE, k]
        mean = mean + bounds[_U, k] * bounds[_SLACK, k] * (1 / count)
    cholesky(hessian, actions, actions + 2)

    # The predictor aims at no barrier at all. How far it gets sets the corrector's target.
    primal, dual = _direction(hessian, bounds)
    length, reached = 1.0 / larger(larger(primal, dual), 1.0), spread(0.0)
    for k in range(count):
        slack = bounds[_SLACK, k] + length * bounds[_DS, k]
        reached = reached + (bounds[_U, k] + length * bounds[_DU, k]) * slack * (1 / count)
    centre = larger(reached * reached * reached / (mean * mean), goal / (9 * count))
    for k in range(count):
        bounds[_TARGET, k] = (centre - bounds[_DU, k] * bounds[_DS, k]) * bounds[_INVERSE, k]
    for a in range(actions):
        cap = bounds[_TARGET, actions + a] if count > actions else spread(0.0)
        hessian[actions + 1, a] = bounds[_TARGET, a] - cap - state[_GRADIENT, a]
    substitute(hessian, actions, actions + 1)
    primal, dual = _direction(hessian, bounds)

    keep = larger(1.0 - mean, 0.99)  # the share of the way to the boundary that a step may go
    primal, dual = keep / larger(primal, keep), keep / larger(dual, keep)
    for k in range(count):
        u, slack = bounds[_U, k], bounds[_SLACK, k]
        bounds[_U, k] = if_less(goal, gap, u + primal * bounds[_DU, k], u)
        bounds[_SLACK, k] = if_less(goal, gap, slack + dual * bounds[_DS, k], slack)
    for a in range(actions):
        state[_P, a] = state[_LOWER, a] + bounds[_U, a]


@inner_kernel
def _direction(factor: Lanes, bounds: Lanes) -> tuple[Lanes, Lanes]:
    """Fill in du and ds from the rows L^-1 1 and L^-1 (target - g) under the factor.

    Returns the largest shares by which the distances and the slacks shrink.
    """
    actions, along, square = factor.shape[1], spread(0.0), spread(0.0)
    for a in range(actions):
        along = along + factor[actions, a] * factor[actions + 1, a]
        square = square + factor[actions, a] * factor[actions, a]
    level, primal, dual = along / square, spread(0.0), spread(0.0)
    for a in range(actions):
        bounds[_DU, a] = factor[actions + 1, a] - level * factor[actions, a]
    for row in range(actions - 1, -1, -1):
        k = np.uintp(row)
        bounds[_DU, k] = dp = bounds[_DU, k] * factor[k, k]
        for b in range(row):
            bounds[_DU, b] = bounds[_DU, b] - dp * factor[k, b]
    for j in range(actions, bounds.shape[1]):
        bounds[_DU, j] = 0.0 - bounds[_DU, j - actions]
    for j in range(bounds.shape[1]):
        slack, share = bounds[_SLACK, j], bounds[_DU, j] * bounds[_INVERSE, j]
        bounds[_DS, j] = ds = bounds[_TARGET, j] - slack - slack * share
        primal, dual = larger(primal, 0.0 - share), larger(dual, 0.0 - ds / slack)
    return primal, dual
