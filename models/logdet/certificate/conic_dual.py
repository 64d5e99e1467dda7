"""The certificate of a variant that is not compiled: one with kinks, cones or curved constraints.

Put the tangent of log det at p in place of log det. That lowers the objective and widens the
constraints, since both were convex in a concave log det. CVXPY states what is left as

    minimise  c.x  subject to  b - A x in the cone K.

Every y in K's dual cone has c.x >= -b.y + (c + A'y).x at each feasible x. Clarabel proposes y, and
its cone and its residual c + A'y are checked here. All that is taken on trust is the size of the
minimiser, at which that residual is charged: 1 more than Clarabel's own x, entry by entry.
"""

import warnings
from collections.abc import Sequence
from math import inf
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.sparse import issparse

from optmdp.arrays import Bools, Floats
from optmdp.models.logdet.constraints import Rows
from optmdp.models.logdet.variants.variant import Variant

_TOLERANCES = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], 1e-11)
_FAR = 1e4  # the size of x up to which a proof of infeasibility is checked


class Relaxation(NamedTuple):
    """One problem, with the value and the gradient of log det M at its answer p."""

    variant: Variant
    costs: Floats
    available: Bools
    given: Sequence[Rows]
    p: Floats
    log_det: float
    leverages: Floats

    @np.errstate(all="ignore")
    def at_answer(self) -> tuple[float, float]:
        """The objective, and the worst violation of the variant's constraints, by CVXPY.

        Its domain counts as one, since CVXPY gives 1 / x a finite value below 0.
        """
        arguments = map(cp.Constant, (self.p, self.log_det, 1.0 * self.available))
        regulariser, constraints = self.variant.stated(*arguments)
        violations = [
            np.max(constraint.violation()) for constraint in constraints + regulariser.domain
        ]
        return self.costs @ self.p + np.ravel(regulariser.value)[0], np.max([0.0, *violations])

    def lower_bound(self) -> tuple[float, list[Floats]]:
        """A bound on the least value, infinite if nothing is feasible, and the `given` prices."""
        problem, prices = self._problem(), [np.zeros(len(rows.bounds)) for rows in self.given]
        if not all(
            np.isfinite(x.value).all() for x in problem.constants() if not issparse(x.value)
        ):
            return -inf, prices  # M(p) is singular, so log det has no tangent
        linear = {"use_quad_obj": False}
        data, chain, inverse = problem.get_problem_data("CLARABEL", solver_opts=linear)
        found = chain.solve_via_data(problem, data, solver_opts=dict(_TOLERANCES))
        (x, y), (matrix, b, c) = map(np.array, (found.x, found.z)), (data[key] for key in "Abc")
        if not (np.isfinite(y).all() and _in_dual_cone(y, data["dims"])):
            return -inf, prices
        if b @ y + _FAR * abs(y @ matrix).sum() < 0:  # Farkas's lemma
            return inf, prices
        if str(found.status) not in ("Solved", "AlmostSolved"):  # CVXPY would unpack no other
            return -inf, prices
        with warnings.catch_warnings(action="ignore"):  # of an inaccuracy, which the bound measures
            problem.unpack_results(found, chain, inverse)
        constant = problem.solution.opt_val - c @ x
        prices = [np.ravel(limit.dual_value) for limit in problem.constraints[: len(prices)]]
        return constant - b @ y - abs(c + y @ matrix) @ (1 + abs(x)), prices

    def _problem(self) -> Any:
        """In variables of order 1, as the conic backends have them."""
        actions = len(self.p)
        scale = self.available * (self.p + 1 / (actions * (1 + self.costs)))
        q = cp.multiply(scale, cp.Variable(actions, nonneg=True))
        tangent = self.log_det + self.leverages @ (q - self.p)
        regulariser, constraints = self.variant.stated(
            q, tangent, cp.Constant(1.0 * self.available)
        )
        sides = [(rows.sparse(actions) @ q - rows.bounds, rows.equal) for rows in self.given]
        limits = [side == 0 if equal else side <= 0 for side, equal in sides]
        objective = cp.Minimize(self.costs @ q + regulariser)
        return cp.Problem(objective, [*limits, cp.sum(q) == 1, *constraints])


@np.errstate(all="ignore")
def _in_dual_cone(y: Floats, cones: Any) -> bool:
    """Up to rounding. The cones are in Clarabel's order. The first three are self-dual."""
    start, margins = cones.zero, []

    def following(size: int) -> Floats:
        nonlocal start
        start += size
        return y[start - size : start]

    margins += list(following(cones.nonneg))
    for size in cones.soc:
        part = following(size)
        margins.append(part[0] - np.linalg.norm(part[1:]))
    for order in cones.psd:
        matrix = np.zeros((order, order))
        matrix[np.tril_indices(order)] = following(order * (order + 1) // 2)
        margins.append(np.linalg.eigvalsh(matrix / np.sqrt(2 - np.eye(order)))[0])
    for u, v, w in following(3 * cones.exp).reshape(-1, 3):
        margins += [-u, w, v - u - u * np.log(w / -u)]
    for shares in [*([share, 1 - share] for share in cones.p3d), *cones.pnd]:
        part = following(len(shares) + 1)
        margins.append(np.prod((part[:-1] / shares) ** shares) - abs(part[-1]))
    return bool(start == len(y) and np.min([0.0, *margins]) >= -1e-13 * abs(y).max())
