"""Linear constraints on a distribution p: their data, their prices, and proofs of infeasibility.

As p sums to 1, A p <= b is (A - b) p <= 0. So every constraint is a row of `excess`, and the only
question ever asked of them is for multipliers y, nonnegative on the inequalities. A linear program
proposes y, and what y shows is then checked, so no solver is trusted.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from optmdp.arrays import Bools, Floats, finite_array
from optmdp.errors import InputError

LIMITS = "A_ub", "b_ub", "A_eq", "b_eq"
_ROUNDING = 1e-13  # of a sum of products, relative to its terms


class Rows(NamedTuple):
    """One problem's constraints: excess p <= 0 in the first rows, and = 0 in the others."""

    excess: Floats  # (m, A)
    inequalities: int

    def violations(self, p: Floats) -> Floats:
        over = self.excess @ p
        return np.concatenate([over[: self.inequalities].clip(0), abs(over[self.inequalities :])])

    def on(self, actions: Bools) -> "Rows":
        return Rows(self.excess[:, actions], self.inequalities)

    def join(self, inequalities: Floats) -> "Rows":
        """With more inequalities, which come first."""
        return Rows(np.vstack([inequalities, self.excess]), len(inequalities) + self.inequalities)


@dataclass(frozen=True)
class Limits:
    """The constraints of n problems, inequalities first: (n, m, A) and (n, m)."""

    matrix: Floats
    bounds: Floats
    inequalities: int
    given: dict[str, Floats]

    @classmethod
    def of(cls, shape: tuple[int, ...], *given: Any) -> "Limits":
        """From A_ub, b_ub, A_eq and b_eq, for answers of this shape. A matrix may be sparse."""
        dense = [array.toarray() if hasattr(array, "toarray") else array for array in given]
        arrays = {
            name: finite_array(name, array)
            for name, array in zip(LIMITS, dense, strict=True)
            if array is not None and np.size(np.asarray(array, object))
        }
        (upper, most), (equal, exactly) = (_pair(shape, arrays, kind) for kind in ("ub", "eq"))
        matrix, bounds = np.concatenate([upper, equal], 1), np.concatenate([most, exactly], 1)
        return cls(matrix, bounds, upper.shape[1], arrays)

    def rows(self, problem: int) -> Rows:
        bounds = self.bounds[problem, :, None]
        excess = self.matrix[problem] - bounds
        excess[abs(excess) <= 1e-15 * abs(bounds)] = 0  # as when b is a sum that should be 1
        return Rows(excess, self.inequalities)

    def sizes(self, problem: int, p: Floats) -> Floats:
        """What each constraint's violation is measured against: the size of its terms at p.

        Neither a large coefficient on an unused action nor one common to all makes it larger.
        """
        matrix, bounds = self.matrix[problem], self.bounds[problem]
        common = np.median(matrix, axis=1)
        terms = abs(matrix - common[:, None])
        least = terms.min(axis=1, where=terms > 0, initial=np.inf)
        size = terms @ p + abs(bounds - common) + np.where(least < np.inf, least, 0)
        return np.asarray(size + 1e-300)


def _pair(shape: tuple[int, ...], arrays: dict[str, Floats], kind: str) -> tuple[Floats, Floats]:
    problems, actions = (1, *shape)[-2:]
    matrix, bounds = arrays.get(f"A_{kind}"), arrays.get(f"b_{kind}")
    if matrix is None and bounds is None:
        return np.zeros((problems, 0, actions)), np.zeros((problems, 0))
    if matrix is None or bounds is None:
        raise InputError(f"A_{kind} and b_{kind} go together: give both")
    if matrix.ndim < 2 or matrix.shape[-1] != actions or matrix.shape[:-2] not in ((), shape[:-1]):
        raise InputError(
            f"A_{kind} has shape {matrix.shape}: give (m, {actions}), a row a constraint"
        )
    count, bounds = matrix.shape[-2], np.atleast_1d(bounds)
    if bounds.shape not in ((count,), (*shape[:-1], count)):
        raise InputError(
            f"b_{kind} has shape {bounds.shape}: give ({count},), as A_{kind} has rows"
        )
    return np.broadcast_to(matrix, (problems, count, actions)), np.broadcast_to(
        bounds, (problems, count)
    )


def priced_gap(gradient: Floats, p: Floats, rows: Rows) -> tuple[float, Floats]:
    """The least bound g.p - min_a (g + excess' y)_a that is found, with its multipliers y.

    For convex f with the gradient g at p, any y gives a bound on f(p) - min f under the rows. Least
    squares on the optimality conditions is enough for an exact answer, and much the cheaper.
    """
    centred = gradient - gradient @ p

    def priced(y: Floats) -> tuple[float, Floats]:
        y[: rows.inequalities] = y[: rows.inequalities].clip(0)
        return -float((centred + y @ rows.excess).min()), y

    if not len(rows.excess):
        return priced(np.zeros(0))
    units = (abs(rows.excess) @ p).clip(1e-300)
    slack = -(rows.excess @ p) * (np.arange(len(units)) < rows.inequalities)
    system = np.vstack([(rows.excess * p).T, np.diag(slack)]) / units
    system = np.column_stack([system, np.r_[p, 0 * units]])
    best = priced(np.linalg.lstsq(system, np.r_[-centred * p, 0 * units])[0][:-1] / units)
    if abs(best[0]) > 5e-10 and (lowest := cheapest(centred, rows)):
        best = min(best, priced(lowest[1]), key=lambda found: abs(found[0]))
    return best


def cheapest(costs: Floats, rows: Rows) -> tuple[Floats, Floats] | None:
    """The distribution of least cost that the rows allow, if any, and their multipliers there."""
    units, count = _units(rows), rows.inequalities
    excess = rows.excess / units[:, None]
    equal = np.vstack([excess[count:], np.ones(len(costs))])
    found = _linprog(costs, excess[:count], np.zeros(count), equal, np.eye(len(equal))[-1])
    if not found.success:
        return None
    return found.x, -np.r_[found.ineqlin.marginals, found.eqlin.marginals[:-1]] / units


def least_violation(rows: Rows) -> tuple[Floats, Floats | None]:
    """The distribution that comes nearest to the rows, and a proof if none meets them.

    The proof is a y with (excess' y)_a > 0 for every action a, by more than rounding explains.
    """
    units, count, actions = _units(rows), rows.inequalities, rows.excess.shape[1]
    excess = rows.excess / units[:, None]
    sides = np.vstack([excess, -excess[count:]])
    matrix, total = np.column_stack([sides, -np.ones(len(sides))]), [np.r_[np.ones(actions), 0]]
    found = _linprog(np.r_[np.zeros(actions), 1], matrix, np.zeros(len(sides)), total, [1])
    if not found.success:
        return np.full(actions, 1 / actions), None
    y, opposite = np.split((-found.ineqlin.marginals).clip(0), [len(excess)])
    y[count:] -= opposite
    proved = (y @ excess > _ROUNDING * (abs(y) @ abs(excess))).all()
    return found.x[:-1].clip(0), y / units if proved else None


def excluded(rows: Rows) -> tuple[Bools, Floats]:
    """The actions to which the rows allow no weight, and the proof.

    The proof is a y with excess' y >= 0, up to rounding, and at least 1 at those actions.
    """
    from scipy.sparse import coo_array, eye_array, hstack

    units, (count, actions) = _units(rows), rows.excess.shape
    excess = rows.excess / units[:, None]
    signs = [(0 if i < rows.inequalities else None, None) for i in range(count)]
    costs = np.r_[np.zeros(count), -np.ones(actions)]  # the variables are y and min(excess' y, 1)
    matrix = hstack([coo_array(-excess.T), eye_array(actions).tocoo()])
    found = _linprog(costs, matrix, np.zeros(actions), bounds=[*signs, *[(0, 1)] * actions])
    y = found.x[:count] if found.success else np.zeros(count)
    y[: rows.inequalities] = y[: rows.inequalities].clip(0)
    valid = (y @ excess >= -_ROUNDING * (abs(y) @ abs(excess))).all()
    return valid & (y @ excess > 0.5), y / units


def _units(rows: Rows) -> Floats:
    """A typical entry of each row, by which a linear program gets it scaled."""
    entries = np.where(rows.excess == 0, np.nan, abs(rows.excess))
    entries[np.isnan(entries).all(axis=1)] = 1
    return np.asarray(np.maximum(np.nanmedian(entries, axis=1), 1e-12 * np.nanmax(entries, axis=1)))


def _linprog(*program: Any, **more: Any) -> Any:
    from scipy.optimize import linprog

    tight: Any = dict.fromkeys(
        ["primal_feasibility_tolerance", "dual_feasibility_tolerance"], 1e-10
    )
    return linprog(*program, **more, options=tight)
