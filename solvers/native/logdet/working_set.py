"""Variants and constrained programs, one at a time, each on a working set of its actions.

Without a curved term, an optimum uses at most about r^2 / 2 actions beyond those at their bounds.
So the program is solved on a few. The others are priced with its multipliers, and those that would
lower the objective join (column generation). If the few allow no distribution, the multipliers grow
along the proof of that, and so pick the actions that mend it.
"""

import math

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.tape import Tape
from optmdp.solvers.native.logdet.interior_point import interior_point
from optmdp.solvers.native.logdet.problem import Problem, restricted
from optmdp.solvers.native.logdet.whitening import squared_lengths, whiten

_ROUNDS = 40
_SHARE = 0.2  # of the accuracy: the certificate has its own multipliers, and its own rounding


@kernel
def minimise_variants(
    accuracy: float,
    tape: Tape,
    equal: Bools,
    basis: Floats,
    ranks: Ints,
    available: Bools,
    costs: Floats,
    lower: Floats,
    upper: Floats,
    excess: Floats,
    p: Floats,
) -> None:
    """Fill in `p`. It comes as 0, or as a minimiser, perhaps without the constraints."""
    for s in range(len(costs)):
        if _allowed(p[s], lower[s], upper[s], excess[s], equal):
            continue
        independent, weight = ranks[s] == available[s].sum(), tape.log_det_weight
        points = basis[s, : 0 if independent else ranks[s]]
        actions = np.arange(costs.shape[1])
        data = costs[s], lower[s], upper[s], excess[s], equal
        whole = Problem(tape, actions, points, weight * independent, *data)
        sparse = len(points) > 0 and not len(tape.kinds) and p[s].any()
        if sparse and len(actions) > 8 * (len(points) + len(equal)):
            _generate_columns(whole, available[s], _SHARE * accuracy, p[s])
        else:
            _solve_on(whole, available[s], _SHARE * accuracy, p[s], np.empty(1 + len(equal)))


@kernel
def _allowed(p: Floats, lower: Floats, upper: Floats, excess: Floats, equal: Bools) -> bool:
    allowed = p.any()
    for a in range(len(p)):
        allowed &= lower[a] <= p[a] <= upper[a]
    for i in range(len(excess)):
        over = 0.0
        for a in range(len(p)):
            over += excess[i, a] * p[a]
        allowed &= over == 0 if equal[i] else over <= 0
    return bool(allowed)


@kernel
def _solve_on(whole: Problem, working: Bools, accuracy: float, p: Floats, y: Floats) -> bool:
    """Fill in the weights, which are 0 off the working set, and y. Returns whether it converged."""
    part = restricted(whole, np.flatnonzero(working))
    weights = np.empty(len(part.actions))
    error = interior_point(part, accuracy, weights, y)
    p[:] = 0.0
    for k, a in enumerate(part.actions):
        p[a] = max(min(weights[k], whole.upper[a]), 0.0)
    p *= 1 / p.sum()
    return error <= 1


@kernel
def _generate_columns(whole: Problem, available: Bools, accuracy: float, p: Floats) -> None:
    """Start from the support of p. A working set is solved only as well as it is known."""
    rank, y = len(whole.points), np.zeros(1 + len(whole.equal))
    everything, fewest = restricted(whole, whole.actions), 2 * (rank + len(whole.equal))
    floored, reduced = whole.lower > 0, np.empty(len(p))
    working = available & ((p > 0) | floored)
    _price(everything, working, p, y, reduced)
    _admit(reduced, available, whole.upper, working, fewest)
    goal = max(0.1 * rank * whole.tape.log_det_weight, accuracy)
    for _ in range(_ROUNDS):
        converged, size = _solve_on(whole, working, goal, p, y), working.sum()
        _price(everything, working, p, y, reduced)
        gain, wanted = 0.0, 0
        for a in range(len(p)):
            if available[a] and not working[a] and reduced[a] < -accuracy:
                gain, wanted = max(gain, -reduced[a]), wanted + 1
        if not wanted and (goal == accuracy or not converged):
            break
        if converged and goal > accuracy:  # actions that are far too dear leave
            for a in range(len(p)):
                working[a] &= floored[a] or reduced[a] <= 2 * max(gain, goal)
            goal = accuracy if wanted <= rank // 2 else max(min(goal, 0.1 * gain), accuracy)
        joining = min(max(fewest, size // 2 if converged else size), wanted + rank)
        _admit(reduced, available, whole.upper, working, joining)


@kernel
def _price(everything: Problem, working: Bools, p: Floats, y: Floats, reduced: Floats) -> None:
    """Fill in each action's reduced cost at the weights p and the multipliers y."""
    support, tape = np.flatnonzero(working), everything.tape
    whiten(everything.points, support, p[support])
    squared_lengths(everything.points, reduced)
    for a in range(len(p)):
        reduced[a] = everything.costs[a] + tape.output[a] - tape.log_det_weight * reduced[a] + y[0]
    for i in range(len(everything.excess)):
        for a in range(len(p)):
            reduced[a] += y[1 + i] * everything.excess[i, a]


@inner_kernel
def _admit(reduced: Floats, available: Bools, upper: Floats, working: Bools, count: int) -> None:
    """Add the `count` actions of least reduced cost, and more until the caps add up to over 1."""
    low, high = math.inf, -math.inf
    for a in range(len(reduced)):
        if available[a] and not working[a]:
            low, high = min(low, reduced[a]), max(high, reduced[a])
    for _ in range(60):  # bisection on the reduced cost up to which they join
        middle, joining, room = (low + high) / 2, 0, 0.0
        for a in range(len(reduced)):
            joins = available[a] & ~working[a] & (reduced[a] <= middle)
            joining, room = joining + joins, room + upper[a] * (joins | working[a])
        enough = joining >= count and room >= 1.5
        low, high = (low, middle) if enough else (middle, high)
        if enough and (joining <= 1.2 * count or room < 2):
            break
    for a in range(len(reduced)):
        working[a] |= available[a] & (reduced[a] <= high)
