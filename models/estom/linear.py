"""EstOM's linear form: one small LP for each policy and layer."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

from optmdp.arrays import Floats
from optmdp.models.contract import Program, SolveProgram
from optmdp.models.estom.step import TIE_BREAK, Step


def formulate(states: int, functions: int) -> Any:
    """Choose mu_{h+1} so that the witnesses need to move least from their ridge fits.

    A fit misses (8) by sum mu(s') value[s', f] - fit[f]. Closing that costs its square over
    m' Lambda^-1 m in (9), so the LP minimises the largest miss beyond zeta. Among equals it
    takes the mu that moves the least mass from `guess`, the regression's own.
    """
    model = pyo.ConcreteModel("estom")
    state, function = pyo.RangeSet(0, states - 1), pyo.RangeSet(0, functions - 1)
    model.state, model.function = state, function
    model.value = pyo.Param(state, function, mutable=True, initialize=0.0)
    model.fit = pyo.Param(function, mutable=True, initialize=0.0)
    model.guess = pyo.Param(state, mutable=True, initialize=0.0)
    model.real = pyo.Param(state, mutable=True, initialize=1.0)
    model.zeta = pyo.Param(mutable=True, initialize=0.0)

    model.mu = pyo.Var(state, bounds=lambda m, s: (0, m.real[s]))
    model.miss = pyo.Var(function)
    model.beyond = pyo.Var(domain=pyo.NonNegativeReals)
    model.moved = pyo.Var(state, domain=pyo.NonNegativeReals)

    model.distribution_7 = pyo.Constraint(expr=pyo.quicksum(model.mu.values()) == 1)
    model.flow_8 = pyo.Constraint(
        function,
        rule=lambda m, f: (
            pyo.quicksum(m.value[s, f] * m.mu[s] for s in state) - m.miss[f] == m.fit[f]
        ),
    )
    model.excess_9 = pyo.Constraint(
        function, [-1, 1], rule=lambda m, f, sign: sign * m.miss[f] - m.beyond <= m.zeta
    )
    model.tie_break = pyo.Constraint(state, rule=lambda m, s: m.mu[s] - m.moved[s] <= m.guess[s])
    model.objective = pyo.Objective(
        expr=model.beyond + TIE_BREAK * pyo.quicksum(model.moved.values())
    )
    return model


def take(step: Step, solve: SolveProgram) -> tuple[Floats, Floats] | None:
    weights, chosen = step.weights(), []
    guesses = step.distribution(weights)
    # What the data leave unobserved is fitted by the ridge's centre, mu . f, and cancels in (8).
    observed = weights.sum(axis=1)
    fits = step.means(weights)
    for n, values in enumerate(step.functions):
        parameters = {
            "value": values * observed[n],
            "fit": fits[n],
            "guess": guesses[n],
            "real": step.layer.targets,
            "zeta": step.zeta / 2,
        }
        mu = solve(Program(formulate, values.shape, parameters)).values.get("mu")
        if mu is None:
            return None
        chosen.append(mu)
    following = step.distribution(np.array(chosen))
    return following, step.witnesses(following)
