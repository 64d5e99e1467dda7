"""A logdet program under linear constraints: a primal-dual Newton method on a working set.

The unknowns are x = (p, slack) >= 0 with J x = (1, 0): the simplex and the constraints' rows. The
points outside the working set are priced with the multipliers, and the most attractive join it.
"""

from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from optmdp.arrays import Bools, Floats
from optmdp.models.logdet.conditioning import cost_margin
from optmdp.models.logdet.constraints import Rows, excluded, least_violation
from optmdp.models.logdet.program import LogdetProgram

_ITERATIONS = 80
_ROUNDS = 30
_FEW = 150  # points, for which a working set saves nothing
_ROUGH = 1e-2  # the accuracy to which a working set is solved until it stops growing


def impose_limits(model: LogdetProgram, p: Floats, accuracy: float) -> None:
    """Replace each minimiser in p (n, A) that breaks its constraints with one that meets them."""
    accuracy = min(accuracy, 1e-9)  # the last digits cost little, and make the prices exact
    for s, real in enumerate(model.span.available):
        rows = model.rows(s).on(real)
        if rows.violations(p[s, real]).any():
            points = model.span.coordinates(s)[:, real]
            costs = model.costs[s, real] * (1 - cost_margin(accuracy, len(points)))
            with np.errstate(all="ignore"):  # on impossible constraints the iterates diverge
                p[s, real] = _minimise(points, costs, rows, p[s, real], accuracy)


def _minimise(points: Floats, costs: Floats, rows: Rows, free: Floats, accuracy: float) -> Floats:
    """From the minimiser `free` without the constraints."""
    solve = partial(_on_working_sets, points, costs, rows, free, accuracy)
    p, converged = solve(np.ones(len(costs), bool), float(np.median(costs)))
    if not converged and least_violation(rows)[1] is None:
        # The method needs an interior, which weights that must be 0 take away. It also needs to
        # start on the scale of the prices, which may be that of the dearest point.
        allowed = ~excluded(rows)[0]
        p = solve(allowed, costs.max())[0] if allowed.any() else p
    return p


def _on_working_sets(
    points: Floats,
    costs: Floats,
    rows: Rows,
    free: Floats,
    accuracy: float,
    allowed: Bools,
    price: float,
) -> tuple[Floats, bool]:
    working, goal = allowed.copy(), accuracy
    if allowed.sum() > max(_FEW, 4 * len(rows.excess)):
        working, goal = allowed & ((free > 0) | _extremes(rows, 2 * len(points))), _ROUGH
    p, widened = free, False
    for _ in range(_ROUNDS):
        found = _interior_point(points[:, working], costs[working], rows.on(working), goal, price)
        if found is None:
            if (working == allowed).all():
                break
            nearest, proof = least_violation(rows)
            if proof is not None:
                break
            working, widened = allowed & (widened | working | (nearest > 0)), True
            continue
        p = np.zeros(len(costs))
        p[working], prices = found
        slopes = costs - (_whiten(points, p) ** 2).sum(axis=0) + prices @ rows.excess
        gains = np.where(allowed & ~working, slopes @ p - slopes, -np.inf)
        wanted = np.count_nonzero(gains > goal / 2)
        if not wanted and goal == accuracy:
            return p, True
        if goal > accuracy and not widened:
            working &= slopes - slopes @ p < 0.1 * len(points)
        goal = accuracy if wanted <= len(points) else goal
        joining = min(max(4 * len(points), working.sum() // 2), wanted + len(points))
        working[np.argsort(-gains)[:joining]] = True
        working &= allowed
    return p, False


def _extremes(rows: Rows, count: int) -> Bools:
    """The points that do most to meet each constraint."""
    sides = np.vstack([rows.excess, -rows.excess[rows.inequalities :]])
    chosen = np.zeros(sides.shape[1], bool)
    chosen[np.argsort(sides, axis=1)[:, :count]] = True
    return chosen


def _whiten(points: Floats, p: Floats) -> Floats:
    """The points in a basis where M(p) = I, or NaN if there is none."""
    if not len(points):
        return points
    factor, singular = dpotrf((points * p) @ points.T, lower=True)
    return np.asarray(np.nan * points if singular else dtrtrs(factor, points, lower=True)[0])


def _interior_point(
    points: Floats, costs: Floats, rows: Rows, accuracy: float, price: float
) -> tuple[Floats, Floats] | None:
    """The weights and the rows' multipliers, by Mehrotra's method. None if it does not converge.

    `price` is a guess at the size of the multipliers.
    """
    (rank, size), count = points.shape, rows.inequalities
    level = max(rank, 1) + price
    p = 1 / ((costs + level) * _dearness(rows))
    p /= p.sum()
    units = (abs(rows.excess) @ p).clip(1e-300)
    matrix = np.zeros((1 + len(units), size + count))
    matrix[0, :size], matrix[1:, :size] = 1, rows.excess / units[:, None]
    matrix[1 : 1 + count, size:] = np.eye(count)
    x, y, best, least = np.r_[p, np.ones(count)], np.zeros(len(matrix)), None, np.inf
    z, gradient, diagonal = level / len(x) / x, np.zeros(len(x)), np.diag_indices(size)
    for _ in range(_ITERATIONS):
        points = _whiten(points, x[:size])
        hessian = points.T @ points
        gradient[:size] = costs - hessian.diagonal()
        slopes, residual = gradient + y @ matrix, matrix @ x
        residual[0] -= 1
        gap = abs(x @ slopes) - min(slopes.min(), 0) + abs(y) @ abs(residual)
        error = max(gap / accuracy, abs(residual).max() / min(1e-3 * accuracy, 1e-9))
        if error < least:
            best, least = (x[:size] / x[:size].sum(), y[1:] / units), error
        if not 0.1 < error < 1e40 or x @ z < 1e-9 * accuracy:
            break

        # With L L' = H + diag(z / x), eliminate x, which leaves one equation for each row.
        hessian *= hessian
        hessian[diagonal] = hessian[diagonal] * (1 + 1e-13) + z[:size] / x[:size]
        factor, singular = dpotrf(hessian.T, lower=True, overwrite_a=True, clean=False)
        if singular:
            break
        newton = _Newton(factor, np.sqrt(x[size:] / z[size:]), matrix, residual)
        dx, _ = newton.step(-slopes)
        dz = -z - z / x * dx
        length, mean = min(_reach(x, dx), _reach(z, dz), 1), x @ z / len(x)
        centring = ((x + length * dx) @ (z + length * dz) / (x @ z)) ** 3
        target = (max(centring * mean, 1e-2 * accuracy / len(x)) - length * dx * dz) / x
        dx, dy = newton.step(target - slopes)
        dz = target - z - z / x * dx
        keep = 1 - min(max(mean, 1e-4), 0.02)
        primal, dual = min(keep * _reach(x, dx), 1), min(keep * _reach(z, dz), 1)
        x, y, z = x + primal * dx, y + dual * dy, z + dual * dz
    return best if least < 1e6 else None


class _Newton:
    """Solves K dx + J' dy = side and J dx = -residual, given a root of K."""

    def __init__(self, factor: Floats, spreads: Floats, matrix: Floats, residual: Floats) -> None:
        self._factor, self._spreads, self._residual = factor, spreads, residual
        self._rows = self._divide(matrix.T, 0)
        normal = self._rows.T @ self._rows
        ridge = 1e-14 * normal.diagonal() + 1e-300  # constraints may repeat one another
        self._root = dpotrf(normal + np.diag(ridge), lower=True)[0]

    def step(self, side: Floats) -> tuple[Floats, Floats]:
        free, dy = self._divide(side[:, None], 0)[:, 0], np.zeros(len(self._root))
        for _ in range(2):  # the second pass removes the first's rounding error and its ridge
            half = dtrtrs(self._root, free @ self._rows + self._residual, lower=True)[0]
            change = dtrtrs(self._root, half, lower=True, trans=1)[0]
            free, dy = free - self._rows @ change, dy + change
        return self._divide(free[:, None], 1)[:, 0], dy

    def _divide(self, columns: Floats, transposed: int) -> Floats:
        size = len(self._factor)
        top = dtrtrs(self._factor, columns[:size], lower=True, trans=transposed)[0]
        return np.concatenate([top, self._spreads[:, None] * columns[size:]])


def _dearness(rows: Rows) -> Floats:
    """At least 1 for each point, and large where one coefficient dwarfs the rest of its row."""
    sizes = abs(rows.excess)
    typical = np.sort(sizes, axis=1)[:, sizes.shape[1] // 2, None]
    ratios = sizes / np.where(typical > 0, 1e3 * typical, np.inf)
    return np.asarray(ratios.max(axis=0, initial=1.0))


def _reach(x: Floats, change: Floats) -> float:
    return 1 / max(float((-change / x).max()), 1e-9)
