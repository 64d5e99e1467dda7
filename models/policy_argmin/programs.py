"""The three Pyomo formulations of `PolicyArgmin`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from optmdp.arrays import Floats
from optmdp.models.contract import Program, SolveProgram


def formulate_argmin(states: int, actions: int) -> Any:
    """minimise  sum pi(a | s) score(s, a)  over a distribution for each state."""
    model, state, action = pyo.ConcreteModel("policy_argmin"), range(states), range(actions)
    model.score = pyo.Param(state, action, mutable=True, initialize=0.0)
    model.available = pyo.Param(state, action, mutable=True, initialize=1.0)
    model.policy = pyo.Var(state, action, bounds=lambda m, s, a: (0, m.available[s, a]))
    model.one_action = pyo.Constraint(
        state, rule=lambda m, s: sum(m.policy[s, a] for a in action) == 1
    )
    model.objective = pyo.Objective(expr=pyo.sum_product(model.score, model.policy))
    return model


def formulate_margin(rivals: int, dimension: int) -> Any:
    """maximise  margin  subject to  (phi(s, a) - phi(s, pi(s)))' theta >= margin  for rivals a."""
    model, axis = _with_rivals("policy_margin", rivals, dimension), range(dimension)
    model.theta = pyo.Var(axis, bounds=lambda m, i: (-m.limit[i], m.limit[i]))
    model.margin = pyo.Var()
    model.argmin_5 = pyo.Constraint(
        range(rivals), rule=lambda m, r: sum(m.lead[r, i] * m.theta[i] for i in axis) >= m.margin
    )
    model.objective = pyo.Objective(expr=-model.margin)
    return model


def formulate_proof(rivals: int, dimension: int) -> Any:
    """The dual: the convex combination of the rivals' leads that has the least 1-norm."""
    model, axis = _with_rivals("policy_margin_dual", rivals, dimension), range(dimension)
    model.weight = pyo.Var(range(rivals), domain=pyo.NonNegativeReals)
    model.size = pyo.Var(axis, domain=pyo.NonNegativeReals)
    model.convex = pyo.Constraint(expr=sum(model.weight.values()) == 1)
    model.absolute = pyo.Constraint(
        axis,
        [-1, 1],
        rule=lambda m, i, sign: (
            sign * sum(m.lead[r, i] * m.weight[r] for r in range(rivals)) <= m.size[i]
        ),
    )
    model.objective = pyo.Objective(expr=pyo.sum_product(model.limit, model.size))
    return model


def widest_margin(
    rows: Floats, solve: SolveProgram, gap: Callable[[Floats, Floats], float], accuracy: float
) -> tuple[Floats, Floats] | None:
    """The theta that most exceeds 0 on all of `rows` (R, d), and weights on them that prove it.

    A solver sees only numbers near its unit. That is first the shortest row, which no margin
    passes, and then smaller ones, in case the large columns contradict each other.
    """
    thetas, proofs = [np.zeros(rows.shape[1])], []
    for unit in abs(rows).sum(axis=1).min() * 1e-4 ** np.arange(4):
        limits = np.maximum(np.where(rows != 0, abs(rows), np.inf).min(axis=0) / unit, 1)
        limits[np.isinf(limits)] = 1
        parameters = {"lead": rows / limits / unit, "limit": limits}
        primal, dual = (
            solve(Program(formulate, rows.shape, parameters, unit=float(unit))).values
            for formulate in (formulate_margin, formulate_proof)
        )
        thetas += [(primal["theta"] / limits).clip(-1, 1)] if primal else []
        proofs += [dual["weight"].clip(0)] if dual else []
        if not proofs:
            return None
        theta = max(thetas, key=lambda one: (rows @ one).min())
        proof = min(proofs, key=partial(gap, theta))
        if gap(theta, proof) <= accuracy:
            break
    return theta, proof


def _with_rivals(name: str, rivals: int, dimension: int) -> Any:
    model = pyo.ConcreteModel(name)
    model.lead = pyo.Param(range(rivals), range(dimension), mutable=True, initialize=0.0)
    model.limit = pyo.Param(range(dimension), mutable=True, initialize=1.0)  # on |theta|, scaled
    return model
