"""A logdet program whose regulariser or constraints a user has changed, as its certificate sees it.

A convex function lies above each of its tangents. So the tangents at any one point give a linear
program whose minimum is a lower bound on the variant's.
"""

from collections.abc import Callable
from math import nan
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from optmdp.arrays import Bools, Floats
from optmdp.errors import InputError


class Variant:
    """One problem's regulariser and constraints, as functions of its available actions' weights.

    `log_det` gives log det M(p) and its gradient, the leverages.
    """

    def __init__(
        self, kind: Any, available: Bools, log_det: Callable[[Floats], tuple[float, Floats]]
    ) -> None:
        self._name, self._available, self._log_det_at = kind.__name__, available, log_det
        self._p, self._log_det = cp.Variable(len(available), nonneg=True), cp.Variable()
        self._regulariser = kind.regulariser(self._p, self._log_det)
        if not isinstance(self._regulariser, cp.Expression):
            self._regulariser = cp.Constant(self._regulariser)
        self._sides = []  # each is at most 0
        for constraint in kind.constraints(self._p, cp.Constant(available * 1.0)):
            if not isinstance(constraint, Inequality | Equality):
                raise InputError(f"{self._name} has a cone: write constraints with <=, >= or ==")
            self._sides.append(constraint.expr)
            if isinstance(constraint, Equality):
                self._sides.append(-constraint.expr)
        if not all(part.is_convex() for part in [self._regulariser, *self._sides]):
            raise InputError(f"{self._name} is not convex by CVXPY's rules: restate its changes")

    def regulariser(self, p: Floats) -> tuple[float, Floats]:
        """Its value and its gradient."""
        (value,), (gradient,) = self._linearise(self._regulariser, p)
        return value, gradient

    def tangents(self, p: Floats) -> Floats:
        """Rows (m, A) with rows x <= 0 for every distribution x that meets the constraints."""
        parts = [self._linearise(side, p) for side in self._sides]
        rows = [slopes + (values - slopes @ p)[:, None] for values, slopes in parts]
        return np.vstack([np.zeros((0, len(p))), *rows])

    def _linearise(self, expression: Any, p: Floats) -> tuple[Floats, Floats]:
        """Values (m,) and the Jacobian (m, A), which is NaN where there is none."""
        variables = {variable.id for variable in expression.variables()}
        if variables - {self._p.id, self._log_det.id}:
            raise InputError(f"{self._name} adds a variable: state its changes in p alone")
        whole = np.full(len(self._available), 1e-300)
        whole[self._available] = np.maximum(p, 1e-300)
        self._p.value = whole
        if self._log_det.id in variables:
            log_det, leverages = self._log_det_at(p)
            if not np.isfinite(log_det):
                return np.full(expression.size, nan), np.full((expression.size, len(p)), nan)
            self._log_det.value = log_det
        jacobian = np.zeros((expression.size, len(p)))
        for variable, part in expression.grad.items():
            dense = part.toarray().T if hasattr(part, "toarray") else nan if part is None else part
            if variable is self._p:
                jacobian += np.broadcast_to(dense, (len(jacobian), len(whole)))[:, self._available]
            else:
                jacobian += dense * leverages
        return np.ravel(expression.value, order="F"), jacobian
