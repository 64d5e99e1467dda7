"""The two linear programs of `PolicyArgmin`, and how each is restated around an answer."""

from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

from optmdp.arrays import Floats, Ints
from optmdp.linalg.argmin_margins import TIE
from optmdp.linalg.features import Features
from optmdp.models.contract import Outcome, Program, SolveProgram
from optmdp.models.policy_argmin.certificate import audit, margin_gap, margin_unit, recover_proof


def formulate_argmin(states: int, actions: int) -> Any:
    """(5): minimise  sum pi(a | s) score(s, a),  where score(s, a) is phi(s, a)' theta."""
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
    model, rival, axis = pyo.ConcreteModel("policy_margin"), range(rivals), range(dimension)
    model.difference = pyo.Param(rival, axis, mutable=True, initialize=0.0)
    model.scale = pyo.Param(rival, mutable=True, initialize=1.0)  # what multiplies each row
    model.limit = pyo.Param(axis, mutable=True, initialize=1.0)  # on |theta|, scaled
    model.theta = pyo.Var(axis, bounds=lambda m, i: (-m.limit[i], m.limit[i]))
    model.margin = pyo.Var()

    def argmin_5(m: Any, r: int) -> Any:
        return m.scale[r] * (sum(m.difference[r, i] * m.theta[i] for i in axis) - m.margin) >= 0

    model.argmin_5 = pyo.Constraint(rival, rule=argmin_5)
    model.objective = pyo.Objective(expr=-model.margin)
    return model


def find_actions(states: Features, theta: Floats, solve: SolveProgram) -> Ints | None:
    """The actions (H, S) of a theta (H, d)."""
    available = states.available

    def program(around: Ints | None) -> Program:
        """Scores are measured from the last answer's, in units of the most there is to gain."""
        scores = _leads(states, theta, available.argmax(axis=-1) if around is None else around)
        gain = -scores.min(axis=-1, keepdims=True)
        scores = np.divide(np.minimum(scores, gain), gain, np.sign(scores), where=gain > 0)
        shape = gain.size, scores.shape[-1]
        return Program(formulate_argmin, shape, {"score": scores, "available": available})

    def read(outcome: Outcome, around: Ints | None) -> Ints:
        """The first action that ties with the solver's."""
        policy = np.where(available, outcome.values["policy"].reshape(states.shape), -1)
        return np.asarray((_leads(states, theta, policy.argmax(axis=-1)) == 0).argmax(axis=-1))

    return solve.refine(program, read, lambda table: audit(states, theta[None], table[None])[0])


def find_theta(rows: Floats, solve: SolveProgram) -> Floats | None:
    """The theta in [-1, 1]^d that most exceeds 0 on all of `rows`, (R, d)."""
    smallest = np.where(rows != 0, abs(rows), abs(rows).max(axis=0)).min(axis=0)

    def program(around: Floats | None) -> Program:
        """The margin is in units of a bound on it, and large columns are scaled down to that."""
        unit = float(abs(rows).sum(axis=1).min())
        unit = unit if around is None else margin_unit(rows, recover_proof(rows, around))
        limits = np.maximum(smallest / unit, 1)
        scaled = rows / limits / unit
        # A row's coefficients run from the margin's 1 to its largest, and are centred on 1.
        scales = abs(scaled).max(axis=1).clip(1) ** -0.5
        parameters = {"difference": scaled, "scale": scales, "limit": limits}
        return Program(formulate_margin, rows.shape, parameters, unit=unit)

    def read(outcome: Outcome, around: Floats | None) -> Floats:
        """The solver's theta, or 0 if that has the larger margin."""
        theta = (outcome.values["theta"] / program(around).parameters["limit"]).clip(-1, 1)
        return theta if (rows @ theta).min() > 0 else np.zeros(len(theta))

    return solve.refine(program, read, partial(margin_gap, rows))


def _leads(states: Features, theta: Floats, actions: Ints) -> Floats:
    """(phi(s, a) - phi(s, pi(s)))' theta, (H, S, A): 0 within rounding, inf if a is missing."""
    h, s = np.indices(actions.shape)[..., None]
    chosen = h, s, actions[..., None]
    thetas = theta[h[..., None], states.offsets[..., None] + np.arange(states.width)]
    phi, own = states.values, states.values[chosen]
    shared = (phi == own) & (thetas == thetas[chosen])  # these terms cancel exactly
    theirs, mine = phi * thetas * ~shared, own * thetas[chosen] * ~shared
    leads, rounding = (theirs - mine).sum(axis=-1), TIE * (abs(theirs) + abs(mine)).sum(axis=-1)
    return np.where(states.available, leads * (abs(leads) > rounding), np.inf)
