"""The two Pyomo formulations of `BestPolicy`."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pyomo.environ as pyo

from optmdp.arrays import Floats, Ints
from optmdp.linalg.argmin_margins import leads, least_actions
from optmdp.linalg.columns import Columns
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions
from optmdp.models.contract import Program
from optmdp.models.policy_argmin.model import MARGIN, distinct_actions

Pattern = tuple[tuple[int, int, int], ...]  # (layer, coordinate, column) of each nonzero entry


def formulate_occupancy(
    horizon: int, states: int, actions: int, dimension: int, phi: Pattern, psi: Pattern
) -> Any:
    """The occupancy LP. Flows pass through each layer's mean feature, so no row holds P."""
    model = pyo.ConcreteModel("best_policy")
    layer, step, state, action = range(horizon), range(horizon - 1), range(states), range(actions)
    model.source = pyo.Param(layer, state, mutable=True, initialize=0.0)  # mu_1, and then 0
    model.loss = pyo.Param(layer, state, action, mutable=True, initialize=0.0)
    model.available = pyo.Param(layer, state, action, mutable=True, initialize=1.0)
    model.phi = pyo.Param(range(len(phi)), mutable=True, initialize=0.0)
    model.psi = pyo.Param(range(len(psi)), mutable=True, initialize=0.0)

    most = horizon * states  # no flow is larger, even with a source of 1 at every state
    model.mu = pyo.Var(layer, state, action, bounds=lambda m, *p: (0, most * m.available[p]))
    model.mean = pyo.Var(step, range(dimension))

    into_mean, into_state = defaultdict(list), defaultdict(list)
    for entry, (h, i, pair) in enumerate(phi):
        into_mean[h, i].append(model.phi[entry] * model.mu[h, *divmod(pair, actions)])
    for entry, (h, i, s) in enumerate(psi):
        into_state[h + 1, s].append(model.psi[entry] * model.mean[h, i])

    model.mean_feature = pyo.Constraint(
        step, range(dimension), rule=lambda m, h, i: m.mean[h, i] == sum(into_mean[h, i])
    )
    model.flow = pyo.Constraint(
        layer,
        state,
        rule=lambda m, h, s: (
            sum(m.mu[h, s, a] for a in action) == sum(into_state[h, s], m.source[h, s])
        ),
    )
    model.objective = pyo.Objective(expr=pyo.sum_product(model.loss, model.mu))
    return model


def formulate_in_class(width: int, *shape: Any) -> Any:
    """The occupancy LP, with flow only through each state's argmin of phi' theta_h."""
    model, axis = formulate_occupancy(*shape), range(width)
    layer, state, action = (range(size) for size in shape[:3])
    pairs = model.mu.index_set()
    model.feature = pyo.Param(layer, state, action, axis, mutable=True, initialize=0.0)
    model.least = pyo.Param(layer, state, action, action, mutable=True, initialize=0.0)
    model.big = pyo.Param(layer, state, action, action, mutable=True, initialize=0.0)
    model.theta = pyo.Var(layer, axis, bounds=(-1, 1))
    model.chosen = pyo.Var(pairs, domain=pyo.Binary)

    def beats(m: Any, h: int, s: int, a: int, rival: int) -> Any:
        if a == rival:
            return m.chosen[h, s, a] <= m.available[h, s, a]
        lead = sum(
            (m.feature[h, s, rival, i] - m.feature[h, s, a, i]) * m.theta[h, i] for i in axis
        )
        return lead + m.big[h, s, a, rival] * (1 - m.chosen[h, s, a]) >= m.least[h, s, a, rival]

    model.offset = pyo.Param(mutable=True, initialize=0.0)
    model.objective.expr += model.offset
    model.argmin_5 = pyo.Constraint(pairs, action, rule=beats)
    model.one_action = pyo.Constraint(
        layer, state, rule=lambda m, h, s: sum(m.chosen[h, s, a] for a in action) == 1
    )
    model.follows = pyo.Constraint(pairs, rule=lambda m, *pair: m.mu[pair] <= m.chosen[pair])
    return model


def occupancy_program(
    factors: Features, psi: Transitions, sources: Floats, losses: Floats, unit: float = 0.0
) -> Program:
    """`sources` (H, S) is the mass entering at each state. No `unit` means the largest loss."""
    steps, unit = range(factors.shape[0] - 1), unit or float(abs(losses).max()) or 1.0
    phi_pattern, phi = _nonzeros([Columns.of_pairs(factors, h) for h in steps])
    psi_pattern, mass = _nonzeros([Columns.of_successors(factors, psi, h) for h in steps])
    shape = (*factors.shape, factors.dimension, phi_pattern, psi_pattern)
    parameters: dict[str, Any] = {"phi": phi, "psi": mass, "available": factors.available}
    parameters |= {"source": sources, "loss": losses / unit}
    return Program(formulate_occupancy, shape, parameters, unit=unit)


def class_program(flows: Program, offset: float, states: Features, q: Floats) -> Program:
    """`flows` plus `offset`, in the class of these dense features. `q` suggests a first member."""
    # [h, s, a, rival]: the most that a can lead by. Of equal features only the first is offered.
    reach = np.stack([abs(phi[:, :, None] - phi[:, None]).sum(axis=-1) for phi in states.values])
    offered = distinct_actions(states.values, states.available)
    least = np.where(offered[:, :, None], MARGIN, -reach)
    more = {"feature": states.values, "least": least, "big": reach + least, "available": offered}
    return replace(
        flows,
        formulate=formulate_in_class,
        shape=(states.dimension, *flows.shape),
        parameters={**flows.parameters, **more, "offset": offset / flows.unit},
        start={"chosen": np.eye(states.shape[2])[_good_actions(states, q)]},
    )


def _good_actions(states: Features, q: Floats) -> Ints:
    """Where branch and bound starts: in each layer, the best of Q's fit and some random thetas."""
    fit = states.fit(np.where(states.available, q, 0))
    thetas = np.array([fit, *np.random.default_rng(0).standard_normal((64, *fit.shape))])
    thetas /= abs(thetas).max(axis=-1, keepdims=True) + 1e-300
    actions = least_actions(states, thetas)
    ahead, rounding = leads(states, thetas, actions)
    linear = ((ahead >= MARGIN) | (rounding == np.inf)).all(axis=(2, 3))
    costs = np.take_along_axis(q[None], actions[..., None], axis=-1).sum(axis=(2, 3))
    return np.asarray(actions[np.where(linear, costs, np.inf).argmin(axis=0), np.arange(len(q))])


def _nonzeros(layers: list[Columns]) -> tuple[Pattern, Floats]:
    pattern: list[tuple[int, int, int]] = []
    values = [np.zeros(0)]
    for h, matrix in enumerate(layers):
        rows, columns, entries = matrix.entries()
        pattern += [(h, i, j) for i, j in zip(rows.tolist(), columns.tolist(), strict=True)]
        values.append(entries)
    return tuple(pattern), np.concatenate(values)
