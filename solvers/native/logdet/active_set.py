"""Newton's method on a working set, for min c.p - log det sum_a p_a z_a z_a' over the simplex.

At the optimum leverage_a <= c_a + level, with equality on the support, where level = r - c.p. Each
iteration admits the worst violators, minimises the quadratic model on the working set, and searches
along that step. The points stay whitened under the current p, so every factorisation is benign.
"""

import math

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import kernel
from optmdp.solvers.native.logdet.barrier import log_barrier
from optmdp.solvers.native.logdet.padded_rows import padded, subtract_rows
from optmdp.solvers.native.logdet.whitening import (
    STEADY,
    cholesky,
    factorise,
    squared_lengths,
    substitute,
    whiten,
)

_ITERATIONS = 200
_RIDGE = 1e-11  # the Hessian is singular wherever the optimal weights are not unique
_NEGLIGIBLE = 1e-4  # an interior point leaves about this much of p (c + r) off the support
_NEAR = 3.0  # a start is kept if its leverages are within this factor of their targets


@kernel
def minimise(points: Floats, costs: Floats, p: Floats, accuracy: float, margin: float) -> None:
    """Overwrite p with the minimiser, starting from it if it is near. `points` is used up."""
    rank, actions = len(points), len(costs)
    members, weights = np.empty(actions, np.int64), np.empty(actions)  # the working set
    leverages, gains, trial = np.empty(actions), np.empty(actions), np.empty(actions)
    size = _warm_start(points, costs, p, members, weights, leverages)
    if size == 0:
        size = _greedy_start(points, costs, members, weights)
        whiten(points, members[:size], weights)
        squared_lengths(points, leverages)

    for iteration in range(_ITERATIONS + 1):
        spent, best = 0.0, -math.inf
        for a in range(actions):
            p[a] = 0.0
            best = max(best, leverages[a] - costs[a])
        for k in range(size):
            p[members[k]] = weights[k]
            spent += weights[k] * costs[members[k]]
        if best - (rank - spent) <= 0.5 * accuracy or iteration == _ITERATIONS:
            return

        level = rank - spent * (1 - margin)
        for a in range(actions):
            gains[a] = leverages[a] - costs[a] * (1 - margin) - level
        size = _admit(gains, leverages, p, members, weights, size, max(rank, size // 2))
        goal = _newton_point(points, gains, members[:size], weights)
        if not _advance(points, costs, gains, members[:size], weights, goal, trial):
            return
        squared_lengths(points, leverages)
        kept = 0
        for k in range(size):
            members[kept], weights[kept] = members[k], trial[k]
            kept += trial[k] > 0
        size = kept


@kernel
def _warm_start(
    points: Floats, costs: Floats, p: Floats, members: Ints, weights: Floats, leverages: Floats
) -> int:
    """Take p's support as the working set, and whiten under it. Returns 0 if p is no good."""
    rank, size, total, spent = len(points), 0, 0.0, 0.0
    for a in range(len(p)):
        members[size], weights[size] = a, p[a]
        size += p[a] * (costs[a] + rank) > _NEGLIGIBLE
    for k in range(size):
        total += weights[k]
        spent += weights[k] * costs[members[k]]
    if not (rank <= size <= rank * (rank + 3) and abs(total - 1) < 1e-3):
        return 0
    for k in range(size):
        weights[k] *= 1 / total
    whitened = points.copy()
    near = math.isfinite(whiten(whitened, members[:size], weights))
    squared_lengths(whitened, leverages)
    for a in range(len(p)):
        target = costs[a] + rank - spent
        near &= leverages[a] <= _NEAR * target
        near &= (p[a] * (costs[a] + rank) <= _NEGLIGIBLE) | (target <= _NEAR * leverages[a])
    if not near:
        return 0
    for i in range(rank):
        for a in range(points.shape[1]):
            points[i, a] = whitened[i, a]
    return size


@kernel
def _greedy_start(points: Floats, costs: Floats, members: Ints, weights: Floats) -> int:
    """Pick r points one by one for their volume over their cost, and weigh them optimally."""
    rank, actions = len(points), len(costs)
    lengths, residuals, chosen = np.empty(actions), np.empty(actions), np.empty(rank)
    squared_lengths(points, lengths)
    squared_lengths(points, residuals)
    along = padded(rank, actions)  # each point's coordinates along the picked directions
    for i in range(rank):
        pick, best = 0, -1.0
        for a in range(actions):
            score = residuals[a] / (costs[a] + 0.5 * rank)
            if score > best and residuals[a] > 1e-10 * lengths[a]:
                pick, best = a, score
        members[i], chosen[i] = pick, costs[pick]
        scale = 1 / math.sqrt(residuals[pick])
        subtract_rows(along, i, points, pick, points, (0, rank), (0, actions), -1.0)
        subtract_rows(along, i, along, pick, along, (0, i), (0, actions), scale)
        for a in range(actions):
            residuals[a] -= along[i, a] ** 2
        residuals[pick] = 0.0
    least = math.inf
    for i in range(rank):
        least = min(least, chosen[i])
    for i in range(rank):
        chosen[i] -= least
    log_barrier(chosen, np.ones(rank, np.bool_), weights)
    return rank


@kernel
def _admit(
    gains: Floats,
    leverages: Floats,
    p: Floats,
    members: Ints,
    weights: Floats,
    size: int,
    most: int,
) -> int:
    """Append the worst violators, at weight 0, and return the working set's new size."""
    end, room = size, min(size + most, len(p))
    for a in range(len(p)):
        if gains[a] > 0 and p[a] == 0:
            score = gains[a] / leverages[a]
            if end == room and score <= weights[end - 1]:
                continue
            end = min(end + 1, room)
            k = end - 1
            while k > size and weights[k - 1] < score:
                members[k], weights[k] = members[k - 1], weights[k - 1]
                k -= 1
            members[k], weights[k] = a, score
    for k in range(size, end):
        weights[k] = 0.0
    return end


@kernel
def _newton_point(points: Floats, gains: Floats, members: Ints, weights: Floats) -> Floats:
    """Descend the quadratic model within the simplex, holding each weight that reaches 0.

    With the Hessian's inverse K = W'W, each constraint takes a term v v' from K, so that nothing
    is factorised twice. The rows of `held` after the first are those v.
    """
    rank, size = len(points), len(members)
    working, hessian, root = padded(rank, size), padded(size, size + 2), padded(size, size)
    for i in range(rank):
        for k in range(size):
            working[i, k] = points[i, np.uintp(members[k])]
    for k in range(size):
        subtract_rows(hessian, k, working, k, working, (0, rank), (k, size), 1.0)
    entries = hessian.reshape(-1)
    for k in range(len(entries)):
        entries[k] *= entries[k]  # (z_j' M^-1 z_k)^2
    for k in range(size):
        hessian[k, k] *= 1 + _RIDGE
        hessian[k, size], hessian[k, size + 1], root[k, k] = gains[members[k]], 1.0, 1.0
    cholesky(hessian, size + 2)
    substitute(hessian, root, True)

    held, now, goal = padded(size + 2, size), np.empty(size), np.empty(size)
    subtract_rows(held, 0, hessian, size, root, (0, size), (0, size), -1.0)  # K gains
    subtract_rows(held, 1, hessian, size + 1, root, (0, size), (0, size), -1.0)  # K 1
    excess, pivot = 0.0, 0.0
    for k in range(size):
        now[k], goal[k] = weights[k], weights[k] + held[0, k]
        excess += held[0, k]
        pivot += held[1, k]
        held[0, k] = 1.0  # from here on, whether the weight is still free
    for row in range(1, size + 1):
        if not pivot > 0:
            break
        blocking, fraction, scale = -1, 1.0, 1 / math.sqrt(pivot)
        for k in range(size):
            held[row, k] *= scale
            goal[k] = (goal[k] - held[row, k] * (excess * scale)) * held[0, k]
        for k in range(size):
            if goal[k] < 0:
                reach = (now[k] + 1e-200) / (now[k] - goal[k])
                if reach <= fraction:
                    blocking, fraction = k, reach
        if blocking < 0:
            return goal
        for k in range(size):
            now[k] = max(now[k] + fraction * (goal[k] - now[k]), 0.0)
        now[blocking], held[0, blocking] = 0.0, 0.0
        subtract_rows(held, row + 1, root, blocking, root, (blocking, size), (0, size), -1.0)
        subtract_rows(held, row + 1, held, blocking, held, (1, row + 1), (0, size), 1.0)
        excess, pivot = goal[blocking], held[row + 1, blocking]
    return now


@kernel
def _advance(
    points: Floats,
    costs: Floats,
    gains: Floats,
    members: Ints,
    weights: Floats,
    goal: Floats,
    trial: Floats,
) -> bool:
    """Backtrack from `goal` to a `trial` that descends, and whiten under it. False if none does."""
    size, slope, total = len(members), 0.0, 0.0
    for k in range(size):
        total += goal[k]
    for k in range(size):
        goal[k] *= 1 / total
        slope += gains[members[k]] * (goal[k] - weights[k])
    step = 1.0
    for _ in range(40):
        spent = 0.0
        for k in range(size):
            trial[k] = (1 - step) * weights[k] + step * goal[k]
            spent += costs[members[k]] * (trial[k] - weights[k])
        factor, log_det, steadiness = factorise(points, members, trial)
        # A short step is safe by self-concordance, and its descent would drown in rounding.
        short = abs(slope) < 1e-2 and abs(spent - log_det) < 1e-2
        if steadiness > 1e-8 and (short or spent - log_det <= -0.1 * step * slope):
            substitute(factor, points, False)
            return steadiness > STEADY or math.isfinite(whiten(points, members, trial))
        step *= 0.5
    return False
