"""EstOM as printed: all layers at once, clip included. Not convex, so for tiny cases only."""

from itertools import product
from typing import Any

import numpy as np
import pyomo.environ as pyo

from optmdp.arrays import Floats
from optmdp.linalg.matrices import full
from optmdp.models.contract import Program
from optmdp.models.estom.step import LayerProgram


def formulate(
    horizon: int,
    states: int,
    actions: int,
    dimension: int,
    functions: int,
    played: tuple[tuple[int, int, int], ...],
) -> Any:
    """Equations (7)-(9). The slack is brought down from the radius to `enough`.

    `played` lists the (layer, state, action) to which the policy gives probability.
    """
    model = pyo.ConcreteModel("estom")
    layer, step, state = range(horizon), range(horizon - 1), range(states)
    action, axis, function = range(actions), range(dimension), range(functions)
    for name, sets in {
        "start": [state],
        "policy": [step, state, action],
        "phi": [step, state, action, axis],
        "value": [step, state, function],  # f(s')
        "gram": [step, axis, axis],
        "moments": [step, axis, function],
        "least": [step, function],  # the minimum in (9), less sum f(s')^2 like the rest of it
        "reach": [],  # the largest phi' xi
        "ball": [],
        "zeta": [],
        "radius": [],
        "enough": [],
    }.items():
        model.add_component(name, pyo.Param(*sets, mutable=True, initialize=0.0))

    model.mu = pyo.Var(layer, state, bounds=(0, 1))
    model.xi = pyo.Var(step, axis, function, bounds=(-model.ball, model.ball))
    model.slack = pyo.Var(bounds=(model.enough, model.radius))

    model.clip = pyo.Var(range(len(played)), function, bounds=(-1, 1))
    model.beyond = pyo.Var(range(len(played)), function, range(2), domain=pyo.NonNegativeReals)
    model.saturated = pyo.Var(model.beyond.index_set(), domain=pyo.Binary)

    # phi' xi may pass its clip at either end, -1 or 1, but only if the clip is at that end.
    model.clipping = pyo.ConstraintList()
    for (p, pair), f in product(enumerate(played), function):
        fit = sum(model.phi[*pair, i] * model.xi[pair[0], i, f] for i in axis)
        model.clipping.add(fit == model.clip[p, f] - model.beyond[p, f, 0] + model.beyond[p, f, 1])
        for end, sign in enumerate([-1, 1]):
            model.clipping.add(model.beyond[p, f, end] <= model.reach * model.saturated[p, f, end])
            model.clipping.add(sign * model.clip[p, f] >= 2 * model.saturated[p, f, end] - 1)

    def flow(m: Any, h: int, f: int, sign: int) -> Any:
        arriving = sum(m.mu[h + 1, s] * m.value[h, s, f] for s in state)
        predicted = sum(
            m.mu[h, s] * m.policy[h, s, a] * m.clip[p, f]
            for p, (own, s, a) in enumerate(played)
            if own == h
        )
        return sign * (arriving - predicted) <= m.zeta

    def excess(m: Any, h: int, f: int) -> Any:
        squares = sum(m.gram[h, i, j] * m.xi[h, i, f] * m.xi[h, j, f] for i in axis for j in axis)
        error = squares - 2 * sum(m.moments[h, i, f] * m.xi[h, i, f] for i in axis)
        return error - m.least[h, f] <= m.slack

    model.first_layer = pyo.Constraint(state, rule=lambda m, s: m.mu[0, s] == m.start[s])
    model.distribution_7 = pyo.Constraint(layer, rule=lambda m, h: sum(m.mu[h, :]) == 1)
    model.flow_8 = pyo.Constraint(step, function, [-1, 1], rule=flow)
    model.excess_9 = pyo.Constraint(step, function, rule=excess)
    model.in_ball = pyo.Constraint(
        step, function, rule=lambda m, h, f: sum(m.xi[h, i, f] ** 2 for i in axis) <= m.ball**2
    )
    model.objective = pyo.Objective(expr=model.slack)
    return model


def program(steps: list[LayerProgram], start: Floats, policy: Floats, radius: float) -> Program:
    """For one policy (H, S, A), and its step out of each layer but the last."""
    layers, pairs = [step.layer for step in steps], np.arange(policy[0].size)
    phi = np.array([layer.phi.dense(pairs) for layer in layers])
    parameters = {
        "start": start,
        "policy": policy[:-1],
        "phi": phi,
        "value": np.array([step.values for step in steps]),
        "gram": full(np.array([layer.gram for layer in layers])),
        "moments": np.array([step.moments for step in steps]),
        "least": -np.array([step.excess(0 * step.moments) for step in steps]),
        "reach": np.linalg.norm(phi, axis=-1).max() * layers[0].ball,
        "ball": layers[0].ball,
        "zeta": steps[0].zeta,
        "radius": radius,
        "enough": min(radius, 1.0),  # the noise in the data is about as large
    }
    played = tuple(map(tuple, np.argwhere(policy[:-1]).tolist()))
    shape = *policy.shape, phi.shape[-1], steps[0].values.shape[-1], played
    return Program(formulate, shape, parameters)
