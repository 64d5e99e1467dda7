"""The Frank-Wolfe gap under linear constraints, by Lagrangian duality.

Take multipliers y for the rows, nonnegative on the inequalities, and a level for sum p = 1. The
reduced costs are s = g + excess' y - level. Then g.p - min_q g.q is at most

    sum_a |s_a| |p_a - bound_a| + sum_i |y_i| |excess_i p|

where bound_a is the lower bound if s_a > 0, and otherwise the upper. That holds for any y, so the
methods that propose y are not trusted. It also covers what p gains by breaking a constraint.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.certificate.leverages import is_distribution
from optmdp.models.logdet.constraints import Limits, Prices
from optmdp.models.logdet.kernels.gram_schmidt import orthogonalise

EXACT = 5e-10  # a gap that meets every accuracy with a name, so no better bound is sought


class Region(NamedTuple):
    """The distributions that n problems allow, as in `Limits`."""

    available: Bools
    lower: Floats
    upper: Floats
    excess: Floats
    equal: Bools

    @classmethod
    def of(cls, limits: Limits, available: Bools, which: slice) -> "Region":
        bounds = limits.lower[which], limits.upper[which]
        return cls(available[which], *bounds, limits.excess[which], limits.equal)


def priced_gaps(gradients: Floats, p: Floats, region: Region) -> tuple[Floats, Prices]:
    """The gaps (n,) at the best multipliers that are found, and those.

    Least squares finds them for an exact answer. A linear program does better for a rough one.
    """
    gaps, prices = np.empty(len(p)), Prices(np.zeros(region.excess.shape[:2]), np.empty(p.shape))
    if len(region.equal):
        _fit_prices(gradients, p, *region, prices.rows)
        _raise_forcing_prices(
            gradients, p, region.available, region.excess, region.equal, prices.rows
        )
    _price(gradients, p, *region, *prices, gaps)
    if len(region.equal) and gaps.max() > EXACT:
        others, cheapest = gaps.copy(), Prices(prices.rows.copy(), prices.weights.copy())
        for s in np.flatnonzero((gaps > EXACT) & np.isfinite(gradients).all(axis=1)).tolist():
            cheapest.rows[s] = _linear_prices(gradients[s] - gradients[s] @ p[s], region, s)
        _price(gradients, p, *region, *cheapest, others)
        better = others < gaps
        for kept, other in zip((gaps, *prices), (others, *cheapest), strict=True):
            kept[better] = other[better]
    return gaps, prices


@kernel
def violations(
    p: Floats, available: Bools, lower: Floats, upper: Floats, excess: Floats, equal: Bools
) -> Floats:
    """The most (n,) by which each p breaks a constraint. Infinite if it is no distribution.

    A row's violation is relative to the size of its terms at p. Its coefficients are measured from
    the likeliest action's, so neither a common offset nor a large one on an unused action counts.
    """
    worst = np.zeros(len(p))
    for s in range(len(p)):
        likeliest = 0
        for a in range(p.shape[1]):
            worst[s] = max(worst[s], lower[s, a] - p[s, a], p[s, a] - upper[s, a])
            likeliest = a if p[s, a] > p[s, likeliest] else likeliest
        for i in range(len(equal)):
            over, size, least = 0.0, abs(excess[s, i, likeliest]), inf
            for a in range(p.shape[1]):
                term = abs(excess[s, i, a] - excess[s, i, likeliest])
                over, size = over + excess[s, i, a] * p[s, a], size + term * p[s, a]
                least = min(least, term if term > 0 else inf)
            size += least if least < inf else 1e-300
            worst[s] = max(worst[s], (abs(over) if equal[i] else over) / size)
        if not is_distribution(p[s], available[s]):
            worst[s] = inf
    return worst


@kernel
def room(p: float, lower: float, upper: float) -> float:
    """How far a weight is from its nearer bound. An upper bound of 1 is none."""
    return max(min(p - lower, upper - p if upper < 1 else inf), 0.0)


@inner_kernel
def _price(
    gradients: Floats,
    p: Floats,
    available: Bools,
    lower: Floats,
    upper: Floats,
    excess: Floats,
    equal: Bools,
    y: Floats,
    reduced: Floats,
    gaps: Floats,
) -> None:
    """Fill in the reduced costs and the gaps for the multipliers y, at the best level."""
    actions = p.shape[1]
    for s in range(len(p)):
        gap = 0.0
        for a in range(actions):
            reduced[s, a] = gradients[s, a]
        for i in range(len(equal)):
            y[s, i], over = y[s, i] if equal[i] or y[s, i] > 0 else 0.0, 0.0
            for a in range(actions):
                reduced[s, a] += y[s, i] * excess[s, i, a]
                over += excess[s, i, a] * p[s, a]
            gap += abs(y[s, i] * over)
        level = _level(reduced[s], available[s], lower[s], upper[s])
        for a in range(actions):
            reduced[s, a] = slope = reduced[s, a] - level if available[s, a] else 0.0
            gap += abs(slope * (p[s, a] - (lower[s, a] if slope > 0 else upper[s, a])))
        gaps[s] = gap if gap == gap else inf


@inner_kernel
def _level(costs: Floats, available: Bools, lower: Floats, upper: Floats) -> float:
    """The cost at which the mass runs out, if actions are filled to their caps cheapest first."""
    low, high, mass = inf, -inf, 1.0
    for a in range(len(costs)):
        if available[a]:
            low, high, mass = min(low, costs[a]), max(high, costs[a]), mass - lower[a]
    pivot = low  # with no caps, the cheapest action takes it all
    while pivot < high:
        below, above, room = low, high, 0.0
        for a in range(len(costs)):
            if available[a] and costs[a] <= pivot:
                below, room = max(below, costs[a]), room + upper[a] - lower[a]
            elif available[a]:
                above = min(above, costs[a])
        low, high = (low, below) if room >= mass else (above, high)
        pivot = (low + high) / 2
    return low


@kernel
def _fit_prices(
    gradients: Floats,
    p: Floats,
    available: Bools,
    lower: Floats,
    upper: Floats,
    excess: Floats,
    equal: Bools,
    y: Floats,
) -> None:
    """Minimise the sum of the squares of the gap's terms, with p_a's nearer bound (Dikin, 1967).

    That makes g orthogonal to the rows and to 1. Extra columns record each row's multiple.
    """
    count, actions = excess.shape[1:]
    rows, weights = np.empty((count + 2, actions + count)), np.empty((1, actions + count))
    squares = np.empty((2, count + 2))
    for s in range(len(p)):
        rows[:] = 0.0
        for a in range(actions):
            if available[s, a]:
                rows[0, a], rows[-1, a] = 1.0, gradients[s, a]
            weights[0, a] = room(p[s, a], lower[s, a], upper[s, a]) ** 2
        for i in range(count):
            over, size = 0.0, 0.0
            for a in range(actions):
                rows[i + 1, a] = excess[s, i, a] * available[s, a]
                over, size = over + excess[s, i, a] * p[s, a], size + abs(excess[s, i, a]) * p[s, a]
            # The second term keeps y small where constraints repeat one another.
            rows[i + 1, actions + i], weights[0, actions + i] = 1.0, over**2 + (1e-13 * size) ** 2
        orthogonalise(rows, weights, squares)
        for i in range(count):
            y[s, i] = rows[-1, actions + i]


@kernel
def _raise_forcing_prices(
    gradients: Floats, p: Floats, available: Bools, excess: Floats, equal: Bools, y: Floats
) -> None:
    """A row whose entries have one sign, such as p_a + p_b <= 0, forces their weights to be 0.

    Its multiplier then costs nothing, and p does not determine it. So it is raised until none of
    those actions is cheaper than the mean reduced cost.
    """
    count, actions = excess.shape[1:]
    reduced = np.empty(actions)
    for s in range(len(p)):
        mean = 0.0
        for a in range(actions):
            reduced[a] = gradients[s, a]
            for i in range(count):
                reduced[a] += y[s, i] * excess[s, i, a]
            mean += p[s, a] * reduced[a]
        for i in range(count):
            for sign in range(1, -2 * equal[i], -2):  # an equation is both inequalities
                rise, forcing = 0.0, True
                for a in range(actions):
                    entry = sign * excess[s, i, a] * available[s, a]
                    forcing &= entry >= 0
                    rise = max(rise, (mean - reduced[a]) / entry) if entry > 0 else rise
                y[s, i] += sign * rise if forcing else 0.0


def _linear_prices(costs: Floats, region: Region, s: int) -> Floats:
    """The rows' multipliers at problem s's distribution of least cost, or zeros without one."""
    real, equal = region.available[s], region.equal
    rows = region.excess[s][:, real]
    units = np.array([np.median(abs(row[row != 0])) if row.any() else 1 for row in rows])
    rows, y = rows / units[:, None], np.zeros(len(equal))
    common = np.median(rows, axis=1)  # as p sums to 1, taking it off leaves a sparse row sparse
    rows = rows - common[:, None]
    found = linear_program(
        costs[real],
        rows[~equal],
        -common[~equal],
        np.vstack([rows[equal], np.ones(real.sum())]),
        np.r_[-common[equal], 1],
        bounds=np.column_stack([region.lower[s], region.upper[s]])[real],
    )
    if found.success:
        y[~equal], y[equal] = -found.ineqlin.marginals, -found.eqlin.marginals[:-1]
    return np.asarray(y / units)


def linear_program(*program: Any, **settings: Any) -> Any:
    """SciPy's `linprog`, at its tightest tolerances."""
    from scipy.optimize import linprog

    tight: Any = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    return linprog(*program, **settings, options=tight)
