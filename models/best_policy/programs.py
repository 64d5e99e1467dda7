"""The occupancy LP, in Pyomo."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyomo.environ as pyo

from optmdp.arrays import Floats
from optmdp.linalg.columns import Columns
from optmdp.linalg.features import Features
from optmdp.linalg.transitions import Transitions
from optmdp.models.contract import Program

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


def _nonzeros(layers: list[Columns]) -> tuple[Pattern, Floats]:
    pattern: list[tuple[int, int, int]] = []
    values = [np.zeros(0)]
    for h, matrix in enumerate(layers):
        rows, columns, entries = matrix.entries()
        pattern += [(h, i, j) for i, j in zip(rows.tolist(), columns.tolist(), strict=True)]
        values.append(entries)
    return tuple(pattern), np.concatenate(values)
