"""The certificate of a logdet program whose regulariser or constraints a user has changed.

For convex f and constraints g <= 0 with Jacobian J at p, and for any multipliers m >= 0,

    f(p) - min f  <=  v.p - min_a v_a - m.g(p),    where v = grad f(p) + J'm.

This is the Frank-Wolfe gap of the Lagrangian. A linear program proposes m, but the bound holds for
whatever it proposes, so no solver is trusted.
"""

from math import inf, nan
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality
from scipy.optimize import linprog

from optmdp.arrays import Bools, Floats
from optmdp.errors import InputError
from optmdp.models.logdet.program import LogdetProgram

VIOLATION_WEIGHT = 100  # so that even `low` accuracy keeps a constraint to within 1e-4


def measure_variant(
    variant: type[LogdetProgram],
    costs: Floats,
    available: Bools,
    answer: Floats,
    log_det_value: float,
    leverages: Floats,
) -> tuple[float, float]:
    """One problem's gap and value at `answer`, where the leverages are log det's gradient."""
    p, log_det = cp.Variable(len(costs), nonneg=True), cp.Variable()
    p.value, log_det.value = np.maximum(answer, 1e-300), log_det_value

    def linearise(expression: Any) -> tuple[Floats, Floats]:
        """Values (m,) and the Jacobian (m, A), which is NaN where there is none."""
        if {variable.id for variable in expression.variables()} - {p.id, log_det.id}:
            raise InputError(f"{variant.__name__} adds a variable: state its changes in p alone")
        jacobian = np.zeros((expression.size, len(costs)))
        for variable, part in expression.grad.items():
            dense = part.toarray().T if hasattr(part, "toarray") else nan if part is None else part
            jacobian += dense * (1 if variable is p else leverages)
        return np.ravel(expression.value, order="F"), jacobian[:, available]

    (regulariser,), (slope,) = linearise(variant.regulariser(p, log_det) + cp.Constant(0))
    sides = []
    for constraint in variant.constraints(p, cp.Constant(available * 1.0)):
        if not isinstance(constraint, Inequality | Equality):
            raise InputError(f"{variant.__name__} has a cone: write constraints with <=, >= or ==")
        sides += [constraint.expr, -constraint.expr][: 1 + isinstance(constraint, Equality)]
    linear = [linearise(side) for side in sides or [cp.Constant(0)]]
    excess, jacobian = (np.concatenate(parts) for parts in zip(*linear, strict=True))

    x, gradient = answer[available], costs[available] + slope
    value = float(costs @ answer + regulariser)
    if not all(np.isfinite(part).all() for part in (gradient, jacobian, excess)):
        return inf, value
    multipliers = np.zeros(len(excess))
    if sides:
        best = linprog(gradient, jacobian, jacobian @ x - excess, np.ones((1, len(x))), [1.0])
        if best.success:
            multipliers = np.maximum(-best.ineqlin.marginals, 0)
    v = gradient + multipliers @ jacobian
    return max(v @ x - v.min() - multipliers @ excess, VIOLATION_WEIGHT * excess.max(), 0.0), value
