"""The three Pyomo formulations of `PolicyArgmin`."""

from typing import Any

import pyomo.environ as pyo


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


def formulate_margin(states: int, actions: int, dimension: int) -> Any:
    """maximise  margin  subject to  (phi(s, a) - phi(s, pi(s)))' theta >= margin  for rivals a."""
    model, axis = _with_rivals("policy_margin", states, actions, dimension), range(dimension)
    model.theta = pyo.Var(axis, bounds=(-1, 1))
    model.margin = pyo.Var()
    model.argmin_5 = pyo.Constraint(
        model.rival.index_set(),
        rule=lambda m, s, a: (
            sum(m.lead[s, a, i] * m.theta[i] for i in axis) >= m.rival[s, a] * m.margin
        ),
    )
    model.objective = pyo.Objective(expr=-model.margin)
    return model


def formulate_proof(states: int, actions: int, dimension: int) -> Any:
    """The dual: the convex combination of the rivals' leads that has the least 1-norm."""
    model, axis = _with_rivals("policy_margin_dual", states, actions, dimension), range(dimension)
    pairs = model.rival.index_set()
    model.weight = pyo.Var(pairs, domain=pyo.NonNegativeReals)
    model.size = pyo.Var(axis)
    model.convex = pyo.Constraint(expr=pyo.sum_product(model.rival, model.weight) == 1)
    model.absolute = pyo.Constraint(
        axis,
        [-1, 1],
        rule=lambda m, i, sign: (
            sign * sum(m.lead[s, a, i] * m.weight[s, a] for s, a in pairs) <= m.size[i]
        ),
    )
    model.objective = pyo.Objective(expr=pyo.sum_product(model.size))
    return model


def _with_rivals(name: str, *shape: int) -> Any:
    model, sets = pyo.ConcreteModel(name), [range(size) for size in shape]
    model.lead = pyo.Param(*sets, mutable=True, initialize=0.0)
    model.rival = pyo.Param(*sets[:2], mutable=True, initialize=1.0)
    return model
