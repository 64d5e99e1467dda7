"""Leverages z' M(p)^-1 z, with M(p) = sum_a p_a z_a z_a', and the Frank-Wolfe gap made of them.

Points are the columns of a padded matrix. Whitening changes their basis so that M(p) = I, after
which a leverage is a squared length. No inverse of M is formed: its condition number is the spread
of the costs.
"""

import math

import numpy as np

from optmdp.arrays import Bools, Floats, Ints
from optmdp.compiled import kernel
from optmdp.models.logdet.kernels.padded_rows import padded, subtract_rows

STEADY = 1e-2  # a pivot below this share of its diagonal entry has lost digits to cancellation
_STRIP = 64  # columns that are carried through a substitution together, to stay in cache


@kernel
def cholesky(matrix: Floats, columns: int) -> float:
    """Overwrite the upper triangle of [M | B] with [U | U^-T B], where U'U = M.

    The diagonal holds 1 / U_ii. Returns the least share of a diagonal entry left in its pivot.
    A pivot lost to rounding is raised, so that U is always invertible.
    """
    steadiness = 1.0
    for i in range(len(matrix)):
        entry = matrix[i, i]
        subtract_rows(matrix, i, matrix, i, matrix, (0, i), (i, columns), 1.0)
        pivot = max(matrix[i, i], 1e-15 * entry, 1e-300)
        steadiness = min(steadiness, pivot / entry if entry > 0 else 0.0)
        scale = 1 / math.sqrt(pivot)
        subtract_rows(matrix, i, matrix, i, matrix, (0, 0), (i, columns), scale)
        matrix[i, i] = scale
    return steadiness


@kernel
def substitute(factor: Floats, rows: Floats, triangular: bool) -> None:
    """Overwrite `rows` with U^-T rows. If they are lower `triangular`, the zeros are skipped."""
    for start in range(0, rows.shape[1], _STRIP):
        first = start if triangular else 0
        for i in range(first, len(rows)):
            stop = min(start + _STRIP, i + 1 if triangular else rows.shape[1])
            subtract_rows(rows, i, factor, i, rows, (first, i), (start, stop), factor[i, i])


@kernel
def factorise(points: Floats, support: Ints, weights: Floats) -> tuple[Floats, float, float]:
    """The Cholesky factor of M, log det M, and the steadiness, for these weights on `support`."""
    rank, size = len(points), len(support)
    roots, factor = padded(size, rank), padded(rank, rank)
    for k in range(size):
        root, action = math.sqrt(weights[k]), np.uintp(support[k])
        for i in range(rank):
            roots[k, i] = root * points[i, action]
    for i in range(rank):
        subtract_rows(factor, i, roots, i, roots, (0, size), (i, rank), -1.0)
    steadiness = cholesky(factor, rank)
    logarithm, product = 0.0, 1.0
    for i in range(rank):
        logarithm, product = _multiply(logarithm, product, factor[i, i])
    return factor, -2 * (logarithm + math.log(product)), steadiness


@kernel
def whiten(points: Floats, support: Ints, weights: Floats) -> float:
    """Whiten `points` in place, and return log det M: minus infinity if M is singular.

    An unsteady pass still improves the basis, so repeating it recovers full accuracy.
    """
    total = 0.0
    for _ in range(8 if len(support) >= len(points) else 0):
        factor, log_det, steadiness = factorise(points, support, weights)
        if not steadiness > 0:
            break
        substitute(factor, points, False)
        total += log_det
        if steadiness > STEADY:
            return total
    return -math.inf


@kernel
def squared_lengths(points: Floats, out: Floats) -> None:
    """Each column's squared length: its leverage, once the points are whitened."""
    for a in range(len(out)):
        out[a] = 0.0
    for i in range(len(points)):
        for a in range(len(out)):
            out[a] += points[i, a] ** 2


@kernel
def frank_wolfe_gaps(
    basis: Floats,
    ranks: Ints,
    available: Bools,
    costs: Floats,
    p: Floats,
    leverages: Floats,
    log_dets: Floats,
    gaps: Floats,
) -> None:
    """Fill in each problem's leverages, log det M(p) and max_a(leverage_a - c_a) - (r - c.p).

    The gap is infinite unless p is a distribution on the available actions with full rank. A
    problem whose `log_dets` entry is already finite keeps that and its leverages.
    """
    actions = costs.shape[1]
    support, weights = np.empty(actions, np.int64), np.empty(actions)
    for s in range(len(costs)):
        size, count, total, spent, valid = 0, 0, 0.0, 0.0, True
        for a in range(actions):
            valid &= (p[s, a] == 0) | ((p[s, a] > 0) & available[s, a])
            support[size], weights[size] = a, p[s, a]
            size += p[s, a] > 0
            count += available[s, a]
            total += p[s, a]
            spent += p[s, a] * costs[s, a]
        if not (valid and abs(total - 1) <= 1e-9 and size >= ranks[s]):
            log_dets[s], gaps[s] = -math.inf, math.inf
            continue
        if ranks[s] == count:  # independent points: M is diagonal in their own basis
            logarithm, product = 0.0, 1.0
            for k in range(size):
                leverages[s, support[k]] = 1 / weights[k]
                logarithm, product = _multiply(logarithm, product, weights[k])
            log_dets[s] = logarithm + math.log(product)
        elif not math.isfinite(log_dets[s]):
            points = padded(ranks[s], actions)
            for i in range(ranks[s]):
                for a in range(actions):
                    points[i, a] = basis[s, i, a]
            log_dets[s] = whiten(points, support[:size], weights)
            squared_lengths(points, leverages[s])
        best = -math.inf
        for a in range(actions):
            if available[s, a]:
                gain = leverages[s, a] * total - costs[s, a]
                best = max(best, gain) if gain == gain else math.inf
        gap = max(best - (ranks[s] - spent / total), 0.0)
        gaps[s] = gap if math.isfinite(log_dets[s]) else math.inf


@kernel
def shift_costs(costs: Floats, available: Bools, least: Floats, limit: float) -> bool:
    """Move each problem's least cost to 0. Stops at a cost past the limit, and returns False."""
    for s in range(len(costs)):
        low = np.inf
        for a in range(costs.shape[1]):
            if not available[s, a]:
                costs[s, a] = 0.0
            elif abs(costs[s, a]) <= limit:
                low = min(low, costs[s, a])
            else:
                return False
        for a in range(costs.shape[1]):
            costs[s, a] -= low * available[s, a]
        least[s] = low
    return True


@kernel
def _multiply(logarithm: float, product: float, factor: float) -> tuple[float, float]:
    """Extend the product exp(logarithm) * product, taking a logarithm only to stay in range."""
    if 1e-100 < product * factor < 1e100:
        return logarithm, product * factor
    return logarithm + math.log(product) + math.log(factor), 1.0
